//! Opens the user's files or the sample, and lists their images.

use veilray_package::{Command, ImageEntry, WorkerMessage};
use veilray_protocol::{ErrorCode, Problem};
use web_sys::Blob;

use super::context::UpdateContext;
use super::preview::select_image;
use crate::host::CommandResult;
use crate::images::{Bitmap, FileListing, ListedImage};
use crate::message::Message;
use crate::state::{Operation, PageState};

/// In years. The sample is an average of children aged 1 to 5.
const SAMPLE_AGE: f64 = 3.0;

/// Discards the files, and all state that derives from them.
pub fn close_files(state: &mut PageState) {
    state.listing = FileListing::default();
    state.selected_image = None;
    state.job = None;
    state.sample_age = None;
    state.is_loading_sample = false;
    state.last_operation = Operation::default();
    state.failure = None;
    state.models.age.replace_image(None);
}

pub fn load_sample(state: &mut PageState, context: &UpdateContext) {
    close_files(state);
    state.last_operation = Operation::LoadSample;
    state.is_loading_sample = true;
    let host = context.host.clone();
    context.spawn_future(async move { Some(Message::SampleLoaded(host.get_sample_image().await.ok())) });
}

/// Opens the sample `file`, unless the user has opened other files or reset the page since requesting it.
pub fn handle_sample(
    state: &mut PageState,
    context: &UpdateContext,
    file: Option<Blob>,
) -> Result<(), Problem> {
    if state.is_loading_sample {
        let file = file.ok_or_else(|| Problem::new(ErrorCode::Network, "the sample could not be fetched"))?;
        open_files(state, context, vec![("The sample, which is no one's X-ray".into(), file)]);
        state.sample_age = Some(SAMPLE_AGE);
    }
    Ok(())
}

/// Starts listing the images in `files`, each of which is a path and a blob.
pub fn open_files(state: &mut PageState, context: &UpdateContext, files: Vec<(String, Blob)>) {
    close_files(state);
    state.last_operation = Operation::OpenFiles(files.clone());
    let (paths, blobs) = files.into_iter().unzip();
    let on_event = context.dispatch.reform(Message::WorkerEvent);
    let on_end = context.dispatch.reform(Message::ImagesListed);
    state.listing.task =
        Some(context.host.start_command(&Command::ListImages { paths }, blobs, on_event, on_end));
}

/// Inserts `entry` in order of projection. Its thumbnail and its file are attached to `message`.
pub fn add_image(state: &mut PageState, entry: ImageEntry, message: &WorkerMessage) {
    let thumbnail = Bitmap { width: entry.thumbnail_width, bytes: message.get_attachment(0) };
    let images = &mut state.listing.images;
    let index = images.partition_point(|other| other.entry.metadata.projection <= entry.metadata.projection);
    images.insert(index, ListedImage { entry, thumbnail, file: message.get_attachment(1) });
}

/// Selects the image if there is exactly one, and fails if there is none.
pub fn finish_listing(
    state: &mut PageState,
    context: &UpdateContext,
    result: CommandResult<()>,
) -> Result<(), Problem> {
    state.listing.task = None;
    result?;
    let is_only_file = |name: &str| matches!(&state.last_operation, Operation::OpenFiles(files) if files.len() == 1 && files[0].0 == name);
    match (&state.listing.images[..], &state.listing.failures[..]) {
        ([image], []) if state.selected_image.is_none() => select_image(state, context, image.entry.id),
        ([], [(name, _)]) if is_only_file(name) => return Err(state.listing.failures.remove(0).1),
        ([], [.., (_, problem)]) if matches!(problem.code, ErrorCode::Network) => return Err(problem.clone()),
        ([], _) => {
            return Err(Problem::new(
                ErrorCode::NotAnImage,
                "no picture that can be read was among those files",
            ));
        }
        _ => {}
    }
    Ok(())
}
