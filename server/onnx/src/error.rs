//! The crate's error type.

use std::path::PathBuf;

use veilray_engine::CompileError;
use veilray_model::ModelError;
use veilray_protocol::ErrorCode;
use veilray_sdk::files::escape_path;

use crate::approximation::VALIDATION_STRIDE;
use crate::parse_error::ParseError;

/// A failure to import a network.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("cannot read {}: {reason}", escape_path(path))]
    ReadFile { path: PathBuf, reason: String },
    #[error(
        "{}: there are {sample_count} image(s); approximation needs {VALIDATION_STRIDE} at least, and is more reliable \
         with hundreds",
        escape_path(path)
    )]
    TooFewSamples { path: PathBuf, sample_count: usize },
    #[error(
        "an encrypted test query had a logit error of {logit_error:.3}; keep activations and logits small (batch norm \
         helps), or calibrate on real sample images"
    )]
    EncryptedCheckFailed { logit_error: f64 },
    #[error(transparent)]
    Parse(#[from] ParseError),
    #[error(transparent)]
    Dataset(#[from] veilray_datasets::Error),
    #[error(transparent)]
    Model(#[from] ModelError),
    #[error(transparent)]
    Compile(#[from] CompileError),
    #[error(transparent)]
    Sdk(#[from] veilray_sdk::Error),
}

impl Error {
    /// The stable code for programs to match on.
    pub fn code(&self) -> ErrorCode {
        match self {
            Self::ReadFile { .. } => ErrorCode::UnreadableFile,
            Self::TooFewSamples { .. } => ErrorCode::InvalidData,
            Self::Parse(_) | Self::Model(_) => ErrorCode::InvalidModel,
            Self::Compile(_) | Self::EncryptedCheckFailed { .. } => ErrorCode::CannotCompile,
            Self::Dataset(error) => error.code(),
            Self::Sdk(error) => error.code(),
        }
    }
}
