//! Runs the job that encrypts, sends and decrypts the selected image.

use std::time::Duration;

use veilray_client::{Prediction, Progress};
use veilray_package::Command;

use super::context::UpdateContext;
use crate::message::Message;
use crate::state::{Job, JobStatus, Operation, PageState};
use crate::timeline::Timeline;

/// How often the running step's duration is redrawn.
const TICK_INTERVAL: Duration = Duration::from_millis(200);

pub fn start_job(state: &mut PageState, context: &UpdateContext) {
    let Some(selected) = &state.selected_image else { return };
    let Some(model) = state.models.get_selected_model().cloned() else { return };
    let command = Command::Classify {
        model: Some(model.name.clone()),
        options: selected.to_options(&state.models.age),
    };
    let on_event = context.dispatch.reform(Message::WorkerEvent);
    let on_end = context.dispatch.reform(Message::Classified);
    let task = context.host.start_command(&command, vec![selected.image.file.clone()], on_event, on_end);
    state.job =
        Some(Job { model, timeline: Timeline::start(), ciphertext: None, status: JobStatus::Running(task) });
    state.failure = None;
    state.key_generation_task = None;
    state.last_operation = Operation::Send;
    state.needs_focus = true;
    state.models.age.bind_to_image();
    // The worker drops a manifest when the server reports that it has evicted the keys.
    state.connection.invalidate_manifests();
    if !state.is_tick_scheduled {
        update_timer(state, context);
    }
}

/// Updates the running step's duration, and schedules the next tick while the job runs.
pub fn update_timer(state: &mut PageState, context: &UpdateContext) {
    state.is_tick_scheduled = false;
    if let Some(Job { timeline, status: JobStatus::Running(_), .. }) = &mut state.job {
        timeline.tick();
        state.is_tick_scheduled = true;
        context.spawn_future(async {
            yew::platform::time::sleep(TICK_INTERVAL).await;
            Some(Message::Tick)
        });
    }
}

pub fn handle_progress(state: &mut PageState, context: &UpdateContext, progress: Progress) {
    let Some(job) = &mut state.job else { return };
    context.host.emit("progress", &progress);
    job.timeline.record_progress(progress);
    if matches!(progress, Progress::Evaluating { .. })
        && !state.models_with_uploaded_keys.contains(&job.model.name)
    {
        state.models_with_uploaded_keys.push(job.model.name.clone());
    }
}

pub fn finish_job(state: &mut PageState, context: &UpdateContext, prediction: Box<Prediction>) {
    let Some(job) = &mut state.job else { return };
    context.host.emit("result", &prediction);
    job.timeline.finish();
    job.status = JobStatus::Done(prediction);
    state.needs_focus = true;
}
