//! Loads the model list, the manifests and the optional modules. No request here depends on the age or the file.

use veilray_package::Command;
use veilray_protocol::{ErrorCode, ModelName, ModelSummary, Problem};
use yew::Callback;

use super::context::UpdateContext;
use super::failures::fail_connection;
use super::preview::start_preview;
use crate::host::{CommandResult, await_result};
use crate::message::Message;
use crate::state::PageState;

pub fn start_connection(state: &PageState, context: &UpdateContext) {
    let model_list = context.host.model_list();
    context.spawn_future(async { Some(Message::ModelsListed(await_result(model_list).await)) });
    preload_modules(state, context);
}

/// Repeats the requests that have failed.
pub fn restart_connection(state: &mut PageState, context: &UpdateContext) {
    context.host.retry_failed_modules();
    preload_modules(state, context);
    state.connection.invalidate_manifests();
    if !state.connection.has_model_list {
        let on_end = context.dispatch.reform(Message::ModelsListed);
        state.connection.list_task =
            Some(context.host.start_command(&Command::ListModels, Vec::new(), Callback::noop(), on_end));
    }
}

pub fn handle_model_list(
    state: &mut PageState,
    context: &UpdateContext,
    result: CommandResult<Vec<ModelSummary>>,
) {
    if let Err(problem) = result.and_then(|(models, _)| set_models(state, context, models)) {
        fail_connection(state, context, problem);
    }
}

pub fn handle_manifest(state: &mut PageState, context: &UpdateContext, result: CommandResult<()>) {
    let on_end = context.dispatch.reform(Message::ManifestLoaded);
    if let Err(problem) = state.connection.continue_loading(&context.host, result, on_end) {
        fail_connection(state, context, problem);
    } else if state.connection.has_manifests() && state.job.is_none() && state.failure.is_none() {
        start_preview(state, context);
    }
}

pub fn set_preferred_model(state: &mut PageState, model: Option<ModelName>) {
    let previous_models = state.models.list_selectable_models();
    state.models.preferred_model = model;
    if state.models.list_selectable_models() != previous_models {
        state.connection.invalidate_manifests();
    }
}

fn set_models(
    state: &mut PageState,
    context: &UpdateContext,
    mut models: Vec<ModelSummary>,
) -> Result<(), Problem> {
    let required_name = context.host.model();
    models.retain(|model| required_name.as_ref().is_none_or(|name| *name == model.name.to_string()));
    if models.is_empty() {
        return Err(Problem::new(
            ErrorCode::UnknownModel,
            "this server does not have the model that this page asks for",
        ));
    }
    state.models.set_models(models);
    state.connection.has_model_list = true;
    preload_modules(state, context);
    Ok(())
}

/// Downloads every module that some file or some age could need.
fn preload_modules(state: &PageState, context: &UpdateContext) {
    let comparison = state.models.has_verdict_only_model().then_some("comparison");
    for name in ["decoders", "sample"].into_iter().chain(comparison) {
        let host = context.host.clone();
        context
            .spawn_future(async move { host.load_module(name).await.err().map(|_| Message::ModuleFailed) });
    }
}
