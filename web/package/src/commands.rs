//! The worker's commands and events. Each is the JSON of a `WorkerMessage`.
//!
//! JavaScript spells a variant in camelCase, and a field in snake_case.

use serde::{Deserialize, Serialize};
use veilray_client::{ImageInput, Progress};
use veilray_imaging::{DicomMetadata, Image, ImageTransform, Orientation};
use veilray_protocol::{ModelMetadata, ModelName, Problem};

/// A command. It is sent with a handle, which identifies one client, one batch or one key.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[allow(missing_docs)]
pub enum Command {
    /// Returns the server's model list.
    ListModels,
    /// Attaches the manifest of `model`.
    FetchManifest { model: ModelName },
    /// Generates the keys for `model` before its first query. Uploads nothing.
    PregenerateKeys { model: ModelName },
    /// Emits an event for each image in the attached blobs, whose paths are `paths`.
    ListImages { paths: Vec<String> },
    /// Returns a [`Preview`] of the attached image.
    Preview { model: Option<ModelName>, options: ImageOptions },
    /// Returns the attached image's prediction. Without `model`, the patient's age selects it.
    Classify { model: Option<ModelName>, options: ImageOptions },
    /// Starts a batch under the keys of `client_handle`, and fetches every manifest that it may use.
    OpenBatch { client_handle: u32, model: Option<ModelName>, disable_cohorts: bool },
    /// Adds the attached image to the batch.
    PushImage { options: ImageOptions },
    /// Adds an entry that has already failed to the batch.
    PushFailure(Problem),
    /// Returns the batch's next outcome, if one is ready. With `flush`, no input waits for a cohort to fill.
    NextOutcome { flush: bool },
    /// Generates a secret key for the attached manifest, and returns its id.
    GenerateKeys,
    /// Parses the attached key file, and returns its id.
    LoadKeys,
    /// Attaches each evaluation key.
    ExportEvaluationKeys,
    /// Attaches the public key file.
    ExportPublicKey,
    /// Attaches the secret key file.
    ExportSecretKey,
    /// Attaches the query for the attached image, and returns the query's digest and the patient's age.
    Encrypt { options: ImageOptions },
    /// Returns the digest of the query that the attached answer names, and its prediction. An optional second
    /// attachment is the expected query.
    Decrypt,
    /// Destroys the handle's client, batch or key.
    Close,
}

/// How to decode and preprocess the blob that is attached to a command.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ImageOptions {
    /// The [`ImageEntry::id`]. The worker caches the last decoded image that has one.
    pub id: Option<u64>,
    /// The width and the height, if the blob holds raw RGBA pixels and not a file.
    pub raw_dimensions: Option<[u32; 2]>,
    /// The rotation, inversion and crop.
    pub transform: ImageTransform,
    /// The patient's age in years.
    pub age: Option<f64>,
    /// Whether `age` applies even if the file states another.
    pub override_age: bool,
}

impl ImageOptions {
    /// Applies these options to `image`.
    pub fn to_input(self, image: &Image) -> ImageInput<'_> {
        ImageInput { image, transform: self.transform, age: self.age, override_age: self.override_age }
    }
}

/// An event that a running command emits.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[allow(missing_docs)]
pub enum Event {
    Progress(Progress),
    /// Attaches the first bytes of the query that is being sent, as `side` by `side` RGBA pixels.
    QuerySent {
        side: usize,
    },
    /// Identifies the model that answered. It differs from the model list's entry if the server has replaced it.
    ModelResolved {
        plan_digest: String,
        metadata: Box<ModelMetadata>,
    },
    /// Attaches the image's thumbnail, as RGBA pixels, and then its file.
    ImageFound(ImageEntry),
    /// The file `name` could not be decoded.
    FileFailed {
        name: String,
        problem: Problem,
    },
}

/// An image among the user's files.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct ImageEntry {
    /// Random and not sequential, since a page may outlive a worker.
    pub id: u64,
    pub name: String,
    pub metadata: DicomMetadata,
    pub thumbnail_width: usize,
}

/// An image before it is sent. Attaches RGBA pixels: the uncropped image and, if a model is named, its input.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Preview {
    /// The width of each attachment.
    pub widths: Vec<usize>,
    /// Why input validation rejects the image.
    pub rejection: Option<Problem>,
    /// The correction for a misoriented image. It is already applied to the attached model input.
    pub correction: Option<Orientation>,
}
