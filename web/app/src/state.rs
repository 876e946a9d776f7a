//! The page's state.

use veilray_client::Prediction;
use veilray_protocol::{ErrorCode, ModelName, ModelSummary, Problem};
use web_sys::Blob;
use yew::NodeRef;

use crate::connection::Connection;
use crate::host::Task;
use crate::images::{Bitmap, FileListing, SelectedImage};
use crate::model_selection::ModelSelection;
use crate::timeline::Timeline;

#[derive(Default)]
pub struct PageState {
    pub models: ModelSelection,
    pub connection: Connection,
    pub listing: FileListing,
    pub selected_image: Option<SelectedImage>,
    pub job: Option<Job>,
    pub last_operation: Operation,
    /// Why `last_operation` failed.
    pub failure: Option<Problem>,
    /// The models whose evaluation keys the server has received.
    pub models_with_uploaded_keys: Vec<ModelName>,
    /// The heading of the newest section.
    pub focus_target: NodeRef,
    /// Whether `focus_target` takes the focus after the next render.
    pub needs_focus: bool,
    /// Generates the selected model's keys in the background.
    pub key_generation_task: Option<Task>,
    /// While the sample is open, the age that replaces the file's.
    pub sample_age: Option<f64>,
    pub is_loading_sample: bool,
    pub is_tick_scheduled: bool,
}

/// A fallible operation. "Try again" repeats only the one that started last.
#[derive(Default)]
pub enum Operation {
    #[default]
    LoadSample,
    OpenFiles(Vec<(String, Blob)>),
    Preview,
    Send,
    /// Never repeated: a server can make it fail for one diagnosis, and would infer that from the retry.
    Decrypt,
}

/// The action that the page offers after a failure.
#[derive(Clone, Copy, PartialEq)]
pub enum Recovery {
    Retry,
    /// A file that was read and rejected will be rejected again.
    ChooseOtherFile,
    /// The answer was rejected. The user has the same options as after a result.
    StartAgain,
}

/// The classification of one image.
pub struct Job {
    pub model: ModelSummary,
    pub timeline: Timeline,
    /// The query's first bytes, as an image.
    pub ciphertext: Option<Bitmap>,
    pub status: JobStatus,
}

pub enum JobStatus {
    Running(#[expect(dead_code, reason = "dropping it cancels the job")] Task),
    Done(Box<Prediction>),
}

impl PageState {
    /// Returns the failure to show, if any.
    pub fn get_failure(&self) -> Option<(&Problem, Recovery)> {
        match (&self.failure, &self.connection.failure) {
            _ if self.job.is_some() => None,
            (Some(problem), _) if matches!(self.last_operation, Operation::Decrypt) => {
                Some((problem, Recovery::StartAgain))
            }
            (_, Some(problem)) => Some((problem, Recovery::Retry)),
            (Some(problem), None) => {
                let is_transient = matches!(
                    problem.code,
                    ErrorCode::Network | ErrorCode::WorkerStopped | ErrorCode::UnreadableFile
                );
                let can_retry = is_transient || !matches!(self.last_operation, Operation::OpenFiles(_));
                Some((problem, if can_retry { Recovery::Retry } else { Recovery::ChooseOtherFile }))
            }
            (None, None) => None,
        }
    }

    /// Returns the number of bytes that classifying an image with `model` would upload.
    pub fn get_upload_bytes(&self, model: &ModelSummary) -> usize {
        let key_bytes =
            if self.models_with_uploaded_keys.contains(&model.name) { 0 } else { model.key_bytes };
        model.query_bytes.saturating_add(key_bytes)
    }
}
