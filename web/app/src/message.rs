//! The inputs to the page's update function: the user's actions, and the results of tasks.

use veilray_client::Prediction;
use veilray_imaging::ImageTransform;
use veilray_package::{Event, Preview, WorkerMessage};
use veilray_protocol::{ModelName, ModelSummary};
use web_sys::Blob;
use yew::Callback;

use crate::host::CommandResult;

/// Sends a message to the page.
pub type Dispatch = Callback<Message>;

pub enum Message {
    // The user's actions.
    SetToken(String),
    SetAgeText(String),
    UseTypedAge,
    UseFileAge,
    SelectModel(Option<ModelName>),
    LoadSample,
    /// Each file, with its path.
    OpenFiles(Vec<(String, Blob)>),
    CancelListing,
    /// The id of an `ImageEntry`.
    SelectImage(u64),
    SetTransform(ImageTransform),
    Send,
    CancelJob,
    Retry,
    Reset,

    // The results of tasks.
    ModelsListed(CommandResult<Vec<ModelSummary>>),
    ManifestLoaded(CommandResult<()>),
    ModuleFailed,
    /// `None` if the download failed.
    SampleLoaded(Option<Blob>),
    WorkerEvent((Event, WorkerMessage)),
    ImagesListed(CommandResult<()>),
    PreviewRendered(CommandResult<Preview>),
    Classified(CommandResult<Box<Prediction>>),
    Tick,
}
