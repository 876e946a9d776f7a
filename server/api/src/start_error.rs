//! Errors that prevent a server from starting.

use std::path::PathBuf;

use veilray_engine::CompileError;
use veilray_protocol::ModelName;

/// Why a server cannot start.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum StartError {
    #[error(
        "these models need a memory cap of {required_mb} MB or more, with {key_set_mb} MB for one client's keys"
    )]
    Memory { required_mb: usize, key_set_mb: usize },
    #[error("cannot serve the model {name}: {error}")]
    Model { name: ModelName, error: CompileError },
    #[error("cannot start threads: {0}")]
    Threads(#[from] rayon::ThreadPoolBuildError),
    #[error("cannot use {path} for TLS: {reason}")]
    Tls { path: PathBuf, reason: String },
}
