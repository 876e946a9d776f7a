//! Selects and transforms an image, and keeps its preview current. Nothing here sends a request.

use veilray_imaging::ImageTransform;
use veilray_package::{Command, Preview};
use veilray_protocol::Problem;
use yew::Callback;

use super::context::UpdateContext;
use crate::host::CommandResult;
use crate::images::{Bitmap, PreviewState, SelectedImage};
use crate::message::Message;
use crate::state::{Operation, PageState};

pub fn select_image(state: &mut PageState, context: &UpdateContext, id: u64) {
    let Some(image) = state.listing.images.iter().find(|image| image.entry.id == id).cloned() else { return };
    state.models.age.replace_image(state.sample_age.or(image.entry.metadata.age));
    state.selected_image = Some(SelectedImage {
        image,
        transform: ImageTransform::default(),
        preview_task: None,
        preview: None,
    });
    state.needs_focus = true;
    invalidate_result(state, context);
}

pub fn set_transform(state: &mut PageState, context: &UpdateContext, transform: ImageTransform) {
    state.needs_focus = false;
    if let Some(selected) = &mut state.selected_image {
        // Accepting the correction removes the button that has the focus.
        let correction = selected.preview.as_ref().and_then(|preview| preview.correction);
        state.needs_focus =
            correction.is_some_and(|correction| selected.transform.then(correction) == transform);
        selected.transform = transform;
    }
    invalidate_result(state, context);
}

/// Discards any job or failure, and restarts the preview. Call it whenever the age, the model or the image changes.
pub fn invalidate_result(state: &mut PageState, context: &UpdateContext) {
    state.job = None;
    state.failure = None;
    start_preview(state, context);
}

/// Previews the image and generates the keys. It names no model whose manifest the worker might have to request.
pub fn start_preview(state: &mut PageState, context: &UpdateContext) {
    let host = &context.host;
    let model = state
        .models
        .get_selected_model()
        .filter(|_| state.connection.has_manifests())
        .map(|model| model.name.clone());
    if let Some(selected) = &mut state.selected_image {
        let command =
            Command::Preview { model: model.clone(), options: selected.to_options(&state.models.age) };
        let files = vec![selected.image.file.clone()];
        let on_end = context.dispatch.reform(Message::PreviewRendered);
        state.last_operation = Operation::Preview;
        selected.preview_task = Some(host.start_command(&command, files, Callback::noop(), on_end));
    }
    if let Some(model) = model {
        // A failure is ignored: it recurs on Send, which reports it.
        let command = Command::PregenerateKeys { model };
        state.key_generation_task =
            Some(host.start_command::<()>(&command, Vec::new(), Callback::noop(), Callback::noop()));
    }
}

pub fn handle_preview(
    state: &mut PageState,
    context: &UpdateContext,
    result: CommandResult<Preview>,
) -> Result<(), Problem> {
    let Some(selected) = &mut state.selected_image else { return Ok(()) };
    selected.preview_task = None;
    selected.preview = None;
    let (Preview { widths, rejection, correction }, message) = result?;
    let get_bitmap =
        |index: usize| widths.get(index).map(|&width| Bitmap { width, bytes: message.get_attachment(index) });
    if let Some(problem) = &rejection {
        context.host.emit("error", problem);
    }
    selected.preview = get_bitmap(0).map(|uncropped_image| PreviewState {
        uncropped_image,
        model_input: get_bitmap(1),
        rejection,
        correction,
    });
    Ok(())
}
