use std::path::PathBuf;

use veilray_engine::{CompileError, EvaluateError};
use veilray_protocol::ErrorCode;
use veilray_sdk::files::escape_path;

/// A failure to evaluate or benchmark a model.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error(
        "{}: column {column:?} has {group_count} values, and the limit is {max_count}",
        escape_path(path)
    )]
    TooManyGroups { path: PathBuf, column: String, group_count: usize, max_count: usize },
    #[error(transparent)]
    Dataset(#[from] veilray_datasets::Error),
    #[error(transparent)]
    Sdk(#[from] veilray_sdk::Error),
    #[error(transparent)]
    Client(#[from] veilray_client::Error),
    #[error(transparent)]
    Compile(#[from] CompileError),
    #[error(transparent)]
    Evaluate(#[from] EvaluateError),
}

impl Error {
    /// The stable code for programs to match on.
    pub fn code(&self) -> ErrorCode {
        match self {
            Self::TooManyGroups { .. } => ErrorCode::InvalidData,
            Self::Dataset(error) => error.code(),
            Self::Sdk(error) => error.code(),
            Self::Client(error) => error.code(),
            Self::Compile(_) => ErrorCode::CannotCompile,
            Self::Evaluate(error) => error.code(),
        }
    }
}
