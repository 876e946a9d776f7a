//! The crate's error type.

use std::path::PathBuf;

use veilray_protocol::ErrorCode;
use veilray_sdk::files::escape_path;

use crate::table_error::TableError;

/// A failure to fit or apply a logistic regression.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("{}: {error}", escape_path(path))]
    InvalidTable { path: PathBuf, error: TableError },
    #[error("{label:?} has too few usable rows ({row_count}) both to fit and to test")]
    TooFewRows { label: String, row_count: usize },
    #[error("{}: a head needs two classes or more, and one class for each image", escape_path(path))]
    InvalidHeadClasses { path: PathBuf },
    #[error("{}: a head takes images, and not a table", escape_path(path))]
    NotATableModel { path: PathBuf },
    #[error("{imputed_count} of {image_count} images have no result, which is too many to fit on")]
    TooManyImputedImages { imputed_count: usize, image_count: usize },
    #[error("this head was fitted on another model than {name}, or on another version of it")]
    BaseModelMismatch { name: String },
    #[error(transparent)]
    Dataset(#[from] veilray_datasets::Error),
    #[error(transparent)]
    Client(#[from] veilray_client::Error),
    #[error(transparent)]
    Sdk(#[from] veilray_sdk::Error),
}

impl Error {
    /// The stable code for programs to match on.
    pub fn code(&self) -> ErrorCode {
        match self {
            Self::InvalidTable { .. }
            | Self::TooFewRows { .. }
            | Self::InvalidHeadClasses { .. }
            | Self::NotATableModel { .. } => ErrorCode::InvalidData,
            Self::TooManyImputedImages { .. } => ErrorCode::CheckFailed,
            Self::BaseModelMismatch { .. } => ErrorCode::ModelMismatch,
            Self::Dataset(error) => error.code(),
            Self::Client(error) => error.code(),
            Self::Sdk(error) => error.code(),
        }
    }
}
