use std::path::{Path, PathBuf};

use veilray_protocol::ErrorCode;
use veilray_sdk::files::escape_path;

/// A failure to list or load a data set.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("cannot read {}: {reason}", escape_path(path))]
    ReadFile { path: PathBuf, reason: String },
    #[error("{name}: {error}")]
    Image { name: String, error: veilray_imaging::Error },
    #[error("{}: {reason}", escape_path(path))]
    InvalidData { path: PathBuf, reason: String },
    #[error(
        "{}: no header has both an image column and a label column; name them \"image\" and \"label\"",
        escape_path(path)
    )]
    MissingColumns { path: PathBuf },
    #[error(
        "{}: row {row_number}: there is no image {image_name:?} under {}",
        escape_path(path),
        escape_path(image_directory)
    )]
    ImageNotFound { path: PathBuf, row_number: u64, image_name: String, image_directory: PathBuf },
    #[error(
        "{}: class {class:?} ({image_count} image(s)) looks like another spelling of {expected:?}; correct it",
        escape_path(path)
    )]
    MisspelledClass { path: PathBuf, class: String, image_count: usize, expected: String },
    #[error(
        "{}: class {class:?} ({image_count} image(s)) is too rare to train on; correct it",
        escape_path(path)
    )]
    RareClass { path: PathBuf, class: String, image_count: usize },
    #[error("{}: the pattern {pattern} finds no patient id in {relative_path}", escape_path(directory))]
    PatientIdNotFound { directory: PathBuf, pattern: String, relative_path: String },
    #[error("{}: an .npz file has no file names for a patient pattern to match", escape_path(path))]
    PatientPatternUnsupported { path: PathBuf },
    #[error(transparent)]
    Backbone(#[from] veilray_backbone::Error),
    #[error(transparent)]
    Sdk(veilray_sdk::Error),
}

impl Error {
    /// The stable code for programs to match on.
    pub fn code(&self) -> ErrorCode {
        match self {
            Self::ReadFile { .. } => ErrorCode::UnreadableFile,
            Self::Image { error, .. } => error.code(),
            Self::InvalidData { .. }
            | Self::MissingColumns { .. }
            | Self::ImageNotFound { .. }
            | Self::MisspelledClass { .. }
            | Self::RareClass { .. }
            | Self::PatientIdNotFound { .. }
            | Self::PatientPatternUnsupported { .. } => ErrorCode::InvalidData,
            Self::Backbone(error) => error.code(),
            Self::Sdk(error) => error.code(),
        }
    }

    /// Constructs [`Self::ReadFile`].
    pub fn read_file(path: &Path, reason: impl ToString) -> Self {
        Self::ReadFile { path: path.into(), reason: reason.to_string() }
    }

    /// Constructs [`Self::InvalidData`].
    pub fn invalid_data(path: &Path, reason: impl ToString) -> Self {
        Self::InvalidData { path: path.into(), reason: reason.to_string() }
    }

    /// Converts a failure to read the image file at `path`, adding the path if `error` lacks it.
    pub(crate) fn from_image_file_error(path: &Path, error: veilray_sdk::Error) -> Self {
        match error {
            veilray_sdk::Error::Client(veilray_client::Error::Image(error)) => {
                Self::Image { name: escape_path(path), error }
            }
            error => Self::Sdk(error),
        }
    }
}
