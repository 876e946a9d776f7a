//! Rejections and failures. Each includes the advice on urgent care.

use veilray_protocol::{ErrorCode, Problem};
use web_sys::HtmlInputElement;
use yew::prelude::*;

use super::callbacks::{create_filtered_listener, create_listener};
use crate::formatting::capitalise;
use crate::message::{Dispatch, Message};
use crate::state::Recovery;

pub fn render_rejection(code: &ErrorCode, title: &str, explanation: &str, action: Html) -> Html {
    html! {
        <div class="refusal" role="alert" data-code={code.as_str().to_owned()}>
            <h3>{ title }</h3>
            <p>{ explanation }</p>
            { action }
            { render_urgent_advice() }
        </div>
    }
}

pub fn render_failure(
    problem: &Problem,
    recovery: Recovery,
    heading_ref: NodeRef,
    dispatch: &Dispatch,
) -> Html {
    let input_ref = NodeRef::default();
    let submitted_input_ref = input_ref.clone();
    let on_submit = create_filtered_listener(dispatch, move |event: SubmitEvent| {
        event.prevent_default();
        Some(Message::SetToken(submitted_input_ref.cast::<HtmlInputElement>()?.value()))
    });
    html! {
        <section class="card failure" role="alert" data-code={problem.code.as_str().to_owned()}>
            <h2 ref={heading_ref} tabindex="-1">{ "There is no result" }</h2>
            if matches!(problem.code, ErrorCode::Unauthorized) {
                <p>{ "This server needs an access token. Whoever sent you here can give you one." }</p>
                <form class="actions" onsubmit={on_submit}>
                    <label class="field">{ "Access token" }<input ref={input_ref} type="password" autocomplete="off" pattern=" *[!-~]+ *" title="Plain letters, digits and signs only" required=true /></label>
                    <button class="button primary">{ "Go on" }</button>
                </form>
            } else if recovery == Recovery::StartAgain {
                <p>{ explain_rejected_answer(&problem.code) }</p>
                <p>
                    <strong>{ "This says nothing about whether the person is ill. " }</strong>
                    { "Ask a doctor to read the X-ray, and do not send it again." }
                </p>
                <button class="button" onclick={create_listener(dispatch, || Message::Reset)}>{ "Start again" }</button>
            } else {
                <p>{ capitalise(&problem.message) }{ "." }</p>
                if recovery == Recovery::Retry {
                    <button class="button primary" onclick={create_listener(dispatch, || Message::Retry)}>{ "Try again" }</button>
                }
            }
            { render_urgent_advice() }
        </section>
    }
}

fn explain_rejected_answer(code: &ErrorCode) -> &'static str {
    match code {
        ErrorCode::OutOfRange => {
            "The model cannot judge this X-ray: its answer is far outside what it gave for the X-rays that it was \
             checked on. A bright object in the picture, or a very dark or pale picture, can cause this."
        }
        _ => "The server's answer was damaged, or did not pass this device's check, so it cannot be trusted.",
    }
}

pub fn render_urgent_advice() -> Html {
    html! { <p class="urgent">{ "If someone has trouble breathing, seek urgent care now, whatever this page says." }</p> }
}
