//! The crate's error type.

use std::io;
use std::path::PathBuf;

use veilray_model::ModelError;
use veilray_protocol::ErrorCode;

/// Why a file could not be read or written.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("cannot read {path}: {error}")]
    Read { path: PathBuf, error: io::Error },
    #[error(
        "{path} has at least {length} bytes, and is larger than any file of its kind ({max_bytes} bytes)"
    )]
    TooLarge { path: PathBuf, length: u64, max_bytes: usize },
    #[error("cannot write {path}: {error}")]
    Write { path: PathBuf, error: io::Error },
    #[error("{path} exists, and is never overwritten")]
    AlreadyExists { path: PathBuf },
    #[error("{directory} holds no .{extensions} file")]
    NoMatchingFile { directory: PathBuf, extensions: String },
    #[error("{path}: {error}")]
    InvalidModel { path: PathBuf, error: ModelError },
    #[error("{path}: {error}")]
    InvalidModelName { path: PathBuf, error: veilray_protocol::Error },
    #[error("{name} is neither a file nor a bundled model ({bundled_names})")]
    UnknownModel { name: PathBuf, bundled_names: String },
}

impl Error {
    /// A stable name for programs to match on.
    pub fn code(&self) -> ErrorCode {
        match self {
            Self::Read { .. } => ErrorCode::UnreadableFile,
            Self::TooLarge { .. } | Self::Write { .. } | Self::NoMatchingFile { .. } => ErrorCode::Failed,
            Self::AlreadyExists { .. } => ErrorCode::FileExists,
            Self::InvalidModel { .. } => ErrorCode::InvalidModel,
            Self::InvalidModelName { error, .. } => error.code(),
            Self::UnknownModel { .. } => ErrorCode::UnknownModel,
        }
    }
}
