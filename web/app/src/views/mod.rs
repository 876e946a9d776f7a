//! Renders the page's state. No view ever states that a patient is healthy.

mod about;
mod age;
mod callbacks;
mod canvas;
mod cropper;
mod file_picker;
mod notices;
mod patient;
mod progress;
mod result;
mod review;

use yew::prelude::*;

use crate::message::Dispatch;
use crate::state::{Job, JobStatus, PageState};

pub fn render_page(state: &PageState, dispatch: &Dispatch) -> Html {
    let failure = state.get_failure();
    // The newest section's heading takes the focus.
    let get_heading_ref =
        |is_newest: bool| if is_newest { state.focus_target.clone() } else { NodeRef::default() };
    html! {
        <div class="scan">
            <p class="warning lead">
                <strong>{ "Research software, not a medical device." }</strong>{ " Do not base care on it." }
            </p>
            { patient::render_section(state, get_heading_ref(state.selected_image.is_none() && failure.is_none()), dispatch) }
            { file_picker::render_section(state, dispatch) }
            if let Some(selected) = &state.selected_image {
                { review::render_section(state, selected, get_heading_ref(state.job.is_none() && failure.is_none()), dispatch) }
            }
            if let Some(Job { timeline, status: JobStatus::Running(_), .. }) = &state.job {
                { progress::render_section(timeline, get_heading_ref(true), dispatch) }
            }
            if let Some(Job { model, timeline, status: JobStatus::Done(prediction), .. }) = &state.job {
                { result::render_section(prediction, model, timeline, get_heading_ref(true), dispatch) }
            }
            if let Some((problem, recovery)) = failure {
                { notices::render_failure(problem, recovery, get_heading_ref(true), dispatch) }
            }
            { about::render_section() }
        </div>
    }
}
