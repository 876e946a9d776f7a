//! Each step's byte count and duration.

use yew::prelude::*;

use super::callbacks::create_listener;
use crate::formatting::{format_duration, format_megabytes};
use crate::message::{Dispatch, Message};
use crate::timeline::{EVALUATE_STEP, KEY_UPLOAD_STEP, STEP_COUNT, Timeline, UploadProgress};

const STEP_TITLES: [&str; STEP_COUNT] = [
    "Reading the picture",
    "Sending the keys that let the server compute",
    "Encrypting, on this device",
    "Sending it, while the server computes",
    "Decrypting, on this device",
];

pub fn render_section(timeline: &Timeline, heading_ref: NodeRef, dispatch: &Dispatch) -> Html {
    html! {
        <section class="card working">
            <h2 ref={heading_ref} tabindex="-1">{ "Working" }</h2>
            { render_steps(timeline) }
            <p class={if timeline.is_backing_off { "warning" } else { "unseen" }} role="status">
                { if timeline.is_backing_off { Some(&"The server is busy or out of reach. Trying again…") } else { STEP_TITLES.get(timeline.current_step) }.copied() }
            </p>
            <button class="button" onclick={create_listener(dispatch, || Message::CancelJob)}>{ "Cancel" }</button>
        </section>
    }
}

pub fn render_steps(timeline: &Timeline) -> Html {
    let render_step = |index: usize| {
        let size_text = match (index, timeline.key_upload) {
            (KEY_UPLOAD_STEP, Some(UploadProgress { sent_bytes, total_bytes })) => {
                format!("{} of {}, ", format_megabytes(sent_bytes), format_megabytes(total_bytes))
            }
            (KEY_UPLOAD_STEP, None) => "already there, ".into(),
            (EVALUATE_STEP, _) => format_megabytes(timeline.query_bytes) + ", ",
            _ => String::new(),
        };
        html! {
            <li class={classes!((index < timeline.current_step).then_some("done"))} aria-current={(index == timeline.current_step).then_some("step")}>
                { STEP_TITLES[index] }
                if index <= timeline.current_step {
                    <small>{ size_text }{ format_duration(timeline.durations_ms[index]) }</small>
                }
                if let (KEY_UPLOAD_STEP, KEY_UPLOAD_STEP, Some(UploadProgress { sent_bytes, total_bytes })) = (index, timeline.current_step, timeline.key_upload) {
                    <progress value={sent_bytes.to_string()} max={total_bytes.to_string()} aria-label="Keys sent" />
                }
            </li>
        }
    };
    html! { <ol class="steps">{ for (0..STEP_COUNT).map(render_step) }</ol> }
}
