//! The errors of weights files and of the feature cache.

use std::ffi::OsStr;
use std::io;
use std::path::PathBuf;

use veilray_protocol::ErrorCode;

/// Why weights could not be loaded, or features cached.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("cannot read {}: {reason}", escape_path(path))]
    ReadFile { path: PathBuf, reason: io::Error },
    #[error("{}: not {network_name}'s safetensors file: {reason}", escape_path(path))]
    InvalidWeights { path: PathBuf, network_name: String, reason: String },
    #[error("{}: cannot cache features: {reason}", escape_path(directory))]
    WriteCache { directory: PathBuf, reason: io::Error },
}

impl Error {
    /// The stable error code, for programs to match on.
    pub fn code(&self) -> ErrorCode {
        match self {
            Self::ReadFile { .. } => ErrorCode::UnreadableFile,
            Self::InvalidWeights { .. } | Self::WriteCache { .. } => ErrorCode::InvalidData,
        }
    }
}

/// Formats a path for a message or a report, as [`veilray_imaging::escape_file_name`] does.
pub fn escape_path(path: impl AsRef<OsStr>) -> String {
    veilray_imaging::escape_file_name(path.as_ref().as_encoded_bytes())
}
