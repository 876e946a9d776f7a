//! The crate's error types.

use std::io;
use std::path::PathBuf;

use veilray_engine::{CompileError, EvaluateError};
use veilray_model::ModelError;
use veilray_protocol::{ErrorCode, PrivacyUnit};
use veilray_sdk::files::escape_path;

/// Why training, an audit or a privacy sweep failed.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("cannot read {}: {error}", escape_path(path))]
    ReadFile { path: PathBuf, error: io::Error },
    #[error("{}: {reason}", escape_path(path))]
    InvalidConfig { path: PathBuf, reason: String },
    #[error("layer {layer_number} of the architecture: no mark before it is named {name:?}")]
    UnknownLayerLabel { layer_number: usize, name: String },
    #[error("layer {layer_number} of the architecture has {weight_count} weights; the limit is {limit}")]
    TooManyWeights { layer_number: usize, weight_count: usize, limit: usize },
    #[error(
        "{}: a single-label task needs at least 2 classes and exactly 1 class per image; there are {class_count} \
         classes, and {invalid_image_count} images with another number",
        escape_path(path)
    )]
    NotSingleLabel { path: PathBuf, class_count: usize, invalid_image_count: usize },
    #[error("{}: class {label:?} has too few patients both to train and to validate", escape_path(path))]
    ClassNotInTrainingSplit { path: PathBuf, label: String },
    #[error(
        "{}: the data has too few patients both to train and to validate: the split has {training_image_count} \
         training images and {validation_image_count} validation images",
        escape_path(path)
    )]
    SplitTooSmall { path: PathBuf, training_image_count: usize, validation_image_count: usize },
    #[error(
        "{}: a check for chest X-rays needs at least {min_image_count} images; there are {image_count}",
        escape_path(path)
    )]
    TooFewImagesForDetector { path: PathBuf, image_count: usize, min_image_count: usize },
    #[error(
        "{}: an audit needs images that the model was trained on, and a test split that it was not; there are \
         {member_count} members and {non_member_count} non-members",
        escape_path(path)
    )]
    EmptyAuditGroup { path: PathBuf, member_count: usize, non_member_count: usize },
    #[error("training diverged in epoch {epoch}; lower `rate`, or put a `norm` layer before each activation")]
    Diverged { epoch: usize },
    #[error("{}: cannot write the checkpoint: {error}", escape_path(path))]
    WriteCheckpoint { path: PathBuf, error: io::Error },
    #[error(
        "{}: this checkpoint is of other data or settings; repeat those, or remove it",
        escape_path(path)
    )]
    CheckpointMismatch { path: PathBuf },
    #[error("{}: this checkpoint is corrupt, or from another version; remove it", escape_path(path))]
    InvalidCheckpoint { path: PathBuf },
    #[error(transparent)]
    Privacy(#[from] PrivacyError),
    #[error(transparent)]
    Dataset(#[from] veilray_datasets::Error),
    #[error(transparent)]
    Backbone(#[from] veilray_backbone::Error),
    #[error(transparent)]
    Evaluation(#[from] veilray_evaluation::Error),
    #[error(transparent)]
    Model(#[from] ModelError),
    #[error(transparent)]
    Compile(#[from] CompileError),
    #[error(transparent)]
    Evaluate(#[from] EvaluateError),
    #[error(transparent)]
    Client(#[from] veilray_client::Error),
}

/// Why the requested differential privacy guarantee cannot be given.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum PrivacyError {
    #[error(
        "epsilon is {epsilon}; it must be above 0 and at most {max_epsilon}: no training can meet 0, and more than \
         {max_epsilon} gives no meaningful guarantee"
    )]
    InvalidEpsilon { epsilon: f64, max_epsilon: f64 },
    #[error("delta is {delta:e}; it must be below 1, and at least {min_delta:e}")]
    InvalidDelta { delta: f64, min_delta: f64 },
    #[error(
        "delta {delta:e} is too large for {unit_count} {name}s: publishing one {name} at random would meet it; keep \
         it well under {limit:.1e}",
        name = unit.as_str(),
        limit = 1.0 / *unit_count as f64
    )]
    DeltaTooLarge { delta: f64, unit: PrivacyUnit, unit_count: usize },
    #[error(
        "epsilon {epsilon} cannot be met in {step_count} steps: the noise multiplier would exceed \
         {max_noise_multiplier}"
    )]
    UnattainableEpsilon { epsilon: f64, step_count: u32, max_noise_multiplier: f64 },
    #[error("cross-validation and distillation each access the data outside the privacy budget")]
    UnaccountedDataAccess,
    #[error(
        "private training needs a list of labels: a list that is read from the data would reveal whether anyone in \
         it has a rare label"
    )]
    LabelsRequired,
    #[error("{label:?} cannot be a label: in a multi-label task it is the absence of the others")]
    NoFindingLabel { label: String },
    #[error("{missing_count} of {image_count} images have no patient id, such as {example_name}")]
    MissingPatientIds { missing_count: usize, image_count: usize, example_name: String },
    #[error(
        "the patient ids {first_id:?} and {second_id:?} differ only in case or Unicode form, and would count as two \
         patients"
    )]
    AmbiguousPatientIds { first_id: String, second_id: String },
    #[error("all {image_count} images have the same patient id, {patient_id:?}")]
    SinglePatientId { image_count: usize, patient_id: String },
    #[error(
        "a check for chest X-rays needs about {min_unit_count} patients or images to train on at this epsilon"
    )]
    TooFewUnitsForDetector { min_unit_count: usize },
}

impl Error {
    /// The stable code for programs to match on.
    pub fn code(&self) -> ErrorCode {
        match self {
            Self::ReadFile { .. } => ErrorCode::UnreadableFile,
            Self::InvalidConfig { .. }
            | Self::NotSingleLabel { .. }
            | Self::ClassNotInTrainingSplit { .. }
            | Self::SplitTooSmall { .. }
            | Self::TooFewImagesForDetector { .. }
            | Self::EmptyAuditGroup { .. }
            | Self::WriteCheckpoint { .. }
            | Self::CheckpointMismatch { .. }
            | Self::InvalidCheckpoint { .. } => ErrorCode::InvalidData,
            Self::UnknownLayerLabel { .. } | Self::TooManyWeights { .. } | Self::Model(_) => {
                ErrorCode::InvalidModel
            }
            Self::Diverged { .. } => ErrorCode::Diverged,
            Self::Privacy(_) => ErrorCode::PrivacyRefused,
            Self::Compile(_) => ErrorCode::CannotCompile,
            Self::Dataset(error) => error.code(),
            Self::Backbone(error) => error.code(),
            Self::Evaluation(error) => error.code(),
            Self::Evaluate(error) => error.code(),
            Self::Client(error) => error.code(),
        }
    }
}
