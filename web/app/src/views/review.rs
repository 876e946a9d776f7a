//! The picture before it is sent: what the model gets, beside what the server gets.

use yew::prelude::*;

use super::canvas::Canvas;
use super::cropper::Cropper;
use super::{Sender, age, notices, on};
use crate::page::{Message, Page, Recovery};
use crate::patient_age::AgeStatus;
use crate::state::{Chosen, Seen};
use crate::words::{capitalised, describe_age_and_model, megabytes};

pub fn view(page: &Page, chosen: &Chosen, focus: NodeRef, send: &Sender) -> Html {
    let ciphertext = page.job.as_ref().and_then(|job| job.ciphertext.clone());
    html! {
        <section class="card review" aria-busy={chosen.looking.is_some().to_string()}>
            <h2 ref={focus} tabindex="-1">{ "Check the picture" }</h2>
            <p class="note">{ &chosen.candidate.found.name }</p>
            if let Some(seen) = &chosen.seen {
                if let Some(input) = &seen.input {
                    <div class="pair">
                        <figure class="input">
                            <Canvas pixels={input.clone()} label="The model's picture" />
                            <figcaption>
                                <strong>{ if seen.mend.is_some() { "Set right, the model would get" } else { "The model gets" } }</strong>
                                { format!("{} by {} pixels, encrypted", input.width, input.height()) }
                            </figcaption>
                        </figure>
                        <figure class="ciphertext">
                            if let Some(pixels) = ciphertext {
                                <Canvas {pixels} label="Noise, with no trace of the X-ray" />
                            } else if let Some((_, Recovery::StartAgain)) = page.get_failure() {
                                <p class="blank">{ "It was sent, encrypted" }</p>
                            } else {
                                <p class="blank">{ "Shown once you send it" }</p>
                            }
                            <figcaption><strong>{ "The server gets" }</strong>{ "Its real bytes, as shades" }</figcaption>
                        </figure>
                    </div>
                }
                <details class="adjust" open={seen.input.is_none()}>
                    <summary>{ "Crop or turn it" }</summary>
                    <Cropper pixels={seen.whole.clone()} framing={chosen.framing} on_change={send.reform(Message::Frame)} />
                </details>
                { next_step(page, chosen, seen, send) }
            } else if chosen.looking.is_some() {
                <p role="status">{ "Looking at it, on this device…" }</p>
            }
        </section>
    }
}

fn next_step(page: &Page, chosen: &Chosen, seen: &Seen, send: &Sender) -> Html {
    let waiting = chosen.looking.is_some();
    let age_status = page.offer.age.get_status();
    match (page.offer.chosen(), &seen.refusal, seen.mend) {
        _ if !page.connection.has_model_list || page.job.is_some() || page.get_failure().is_some() => {
            Html::default()
        }
        _ if let AgeStatus::Mismatch { typed_age, file_age } = age_status => {
            age::render_mismatch(typed_age, file_age, send)
        }
        _ if let AgeStatus::Invalid(_) = age_status => {
            html! { <p class="warning" role="status">{ "Correct the patient's age above, to go on." }</p> }
        }
        (None, ..) if age_status == AgeStatus::Missing => {
            html! { <p class="warning" role="status">{ "Enter the patient's age above, to go on." }</p> }
        }
        (None, ..) => {
            html! { <p class="warning">{ "There is no model for this age, so nothing will be sent." }</p> }
        }
        (_, Some(problem), Some(mend)) => {
            let mended = chosen.framing.then(mend);
            let button = html! {
                <button class="button primary" disabled={waiting} onclick={on(send, move || Message::Frame(mended))}>{ "Use it set right" }</button>
            };
            notices::refusal(
                &problem.code,
                &format!("It looks {}", mend.fault()),
                "Nothing has been sent. It is shown set right above.",
                button,
            )
        }
        (_, Some(problem), None) => {
            let why = format!("{}. Nothing has been sent.", capitalised(&problem.message));
            notices::refusal(&problem.code, "This picture cannot be checked", &why, Html::default())
        }
        (Some(model), None, _) => html! {
            <div class="actions send">
                <p class="subject">
                    { describe_age_and_model(page.offer.age.get_years(), &model.name.to_string(), &model.description.card.population()) }
                </p>
                <button class="button primary" disabled={!chosen.is_ready()} onclick={on(send, || Message::Send)}>{ "Encrypt and send" }</button>
                <span class="note" role="status">{ format!("Uploads {}. Nothing goes before you press it.", megabytes(page.upload_bytes(model))) }</span>
            </div>
        },
    }
}
