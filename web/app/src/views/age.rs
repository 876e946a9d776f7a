//! The age field, and the choice between two ages that contradict each other.

use veilray_protocol::ErrorCode;
use web_sys::HtmlInputElement;
use yew::prelude::*;

use super::callbacks::create_listener;
use super::notices;
use crate::age_text::{AgeError, format_age};
use crate::message::{Dispatch, Message};
use crate::patient_age::{AgeStatus, PatientAge};

/// A text field, since a number field drops the characters that it does not accept and follows the mouse wheel.
pub fn render_field(age: &PatientAge, dispatch: &Dispatch) -> Html {
    let on_input = dispatch.reform(|event: InputEvent| {
        Message::SetAgeText(event.target_unchecked_into::<HtmlInputElement>().value())
    });
    let is_invalid = matches!(age.get_status(), AgeStatus::Invalid(_));
    html! { <>
        <label class="field">
            { "Age in years and months, when it was taken" }
            <input name="age" type="text" value={age.get_field_text()} autocomplete="off" spellcheck="false"
                aria-invalid={is_invalid.to_string()} aria-describedby="age-note" oninput={on_input} />
        </label>
        <p id="age-note" class={if is_invalid { "warning" } else { "note" }} role="status">
            { describe_status(age.get_status()) }
        </p>
    </> }
}

pub fn render_mismatch(typed_age: f64, file_age: f64, dispatch: &Dispatch) -> Html {
    let explanation = format!(
        "You typed {}, and the file gives {}. It may be someone else's X-ray. Nothing has been sent.",
        format_age(typed_age),
        format_age(file_age),
    );
    let buttons = html! {
        <div class="actions">
            <button class="button" onclick={create_listener(dispatch, || Message::UseTypedAge)}>
                { format!("Use {}, as typed", format_age(typed_age)) }
            </button>
            <button class="button" onclick={create_listener(dispatch, || Message::UseFileAge)}>
                { format!("Use {}, from the file", format_age(file_age)) }
            </button>
        </div>
    };
    notices::render_rejection(&ErrorCode::AgeMismatch, "Which age is right?", &explanation, buttons)
}

fn describe_status(status: AgeStatus) -> String {
    match status {
        AgeStatus::Missing => "Such as 40, 18 months or 3y 6m. It picks the model, and is not sent. \
            A hospital's DICOM file may fill it in."
            .into(),
        AgeStatus::Invalid(AgeError::Syntax) => {
            "This cannot be read as an age. Write it like 40, 18 months or 3y 6m.".into()
        }
        AgeStatus::Invalid(AgeError::MonthsOutOfRange) => {
            "After the years, the months go from 0 to 11.".into()
        }
        AgeStatus::Invalid(AgeError::YearsOutOfRange) => "Enter an age under 120 years, not a date.".into(),
        AgeStatus::Mismatch { file_age, .. } => {
            format!("The file gives another age: {}. Choose the right one below.", format_age(file_age))
        }
        AgeStatus::Typed(years) => {
            format!("Read as {}. It picks the model, and is not sent.", format_age(years))
        }
        AgeStatus::FromFile(years) => {
            format!("The age of {} came with the file. Change it if it is wrong.", format_age(years))
        }
    }
}
