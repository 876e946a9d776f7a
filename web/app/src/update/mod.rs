//! The page's update function, which routes each message to its handler.

mod classification;
mod context;
mod failures;
mod files;
mod models;
mod preview;

pub use context::UpdateContext;
pub use models::start_connection;
use veilray_package::{Event, WorkerMessage};
use veilray_protocol::{ErrorCode, Problem};

use crate::images::Bitmap;
use crate::message::Message;
use crate::patient_age::PatientAge;
use crate::state::{Job, JobStatus, Operation, PageState};

pub fn update_state(state: &mut PageState, context: &UpdateContext, message: Message) {
    if let Err(problem) = handle_message(state, context, message) {
        failures::fail_operation(state, context, problem);
    }
    let is_sending = matches!(state.job, Some(Job { status: JobStatus::Running(_), .. }));
    if state.connection.needs_manifests() && !is_sending {
        let on_end = context.dispatch.reform(Message::ManifestLoaded);
        state.connection.load_manifests(&context.host, state.models.list_selectable_models(), on_end);
    }
}

/// An error is the failure of `state.last_operation`.
fn handle_message(state: &mut PageState, context: &UpdateContext, message: Message) -> Result<(), Problem> {
    match message {
        Message::SetToken(token) => {
            context.host.set_token(&token);
            retry_operation(state, context);
        }
        Message::SetAgeText(text) => {
            state.models.age.set_typed_text(text);
            preview::invalidate_result(state, context);
        }
        Message::UseTypedAge => {
            state.models.age.use_typed_age();
            state.needs_focus = true;
            preview::invalidate_result(state, context);
        }
        Message::UseFileAge => {
            state.models.age.use_file_age();
            state.needs_focus = true;
            preview::invalidate_result(state, context);
        }
        Message::SelectModel(model) => {
            models::set_preferred_model(state, model);
            preview::invalidate_result(state, context);
        }
        Message::LoadSample => files::load_sample(state, context),
        Message::OpenFiles(files) => files::open_files(state, context, files),
        Message::CancelListing => {
            state.listing.task = None;
            state.needs_focus = true;
        }
        Message::SelectImage(id) => preview::select_image(state, context, id),
        Message::SetTransform(transform) => preview::set_transform(state, context, transform),
        Message::Send => classification::start_job(state, context),
        Message::CancelJob => {
            state.job = None;
            state.needs_focus = true;
        }
        Message::Retry => retry_operation(state, context),
        Message::Reset => {
            files::close_files(state);
            state.models.age = PatientAge::default();
            models::set_preferred_model(state, None);
            state.needs_focus = true;
        }
        Message::ModelsListed(result) => models::handle_model_list(state, context, result),
        Message::ManifestLoaded(result) => models::handle_manifest(state, context, result),
        Message::ModuleFailed => {
            let problem = Problem::new(ErrorCode::Network, "a part of this page did not load");
            failures::fail_connection(state, context, problem);
        }
        Message::SampleLoaded(file) => files::handle_sample(state, context, file)?,
        Message::WorkerEvent((event, message)) => handle_event(state, context, event, &message),
        Message::ImagesListed(result) => files::finish_listing(state, context, result)?,
        Message::PreviewRendered(result) => preview::handle_preview(state, context, result)?,
        Message::Classified(result) => classification::finish_job(state, context, result?.0),
        Message::Tick => classification::update_timer(state, context),
    }
    Ok(())
}

fn handle_event(state: &mut PageState, context: &UpdateContext, event: Event, message: &WorkerMessage) {
    match (event, &mut state.job) {
        (Event::ImageFound(entry), _) => files::add_image(state, entry, message),
        (Event::FileFailed { name, problem }, _) => state.listing.failures.push((name, problem)),
        (Event::Progress(progress), _) => classification::handle_progress(state, context, progress),
        (Event::QuerySent { side }, Some(job)) => {
            job.ciphertext = Some(Bitmap { width: side, bytes: message.get_attachment(0) });
        }
        // Only the model list has test metrics, and they do not describe a plan that has since changed.
        (Event::ModelResolved { plan_digest, metadata }, Some(job))
            if plan_digest != job.model.plan_digest =>
        {
            job.model.metadata = *metadata;
            job.model.metadata.card.test_metrics.clear();
        }
        _ => {}
    }
}

/// Reconnects if the connection has failed, and repeats `state.last_operation` if it has failed.
fn retry_operation(state: &mut PageState, context: &UpdateContext) {
    state.needs_focus = true;
    if state.connection.failure.take().is_some() {
        models::restart_connection(state, context);
    }
    if state.failure.is_none() {
        return;
    }
    match &mut state.last_operation {
        Operation::LoadSample => context.dispatch.emit(Message::LoadSample),
        Operation::OpenFiles(files) => {
            let files = std::mem::take(files);
            files::open_files(state, context, files);
        }
        Operation::Preview => preview::invalidate_result(state, context),
        Operation::Send => classification::start_job(state, context),
        Operation::Decrypt => {}
    }
}
