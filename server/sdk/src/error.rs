//! The crate's error type.

use std::path::PathBuf;

use veilray_engine::{CompileError, EvaluateError};
use veilray_model::ModelError;
use veilray_protocol::{Digest, ErrorCode, ModelName, Problem};

use veilray_backbone::escape_path;

/// Why there is no result. [`Error::code`] is stable; the variants and messages may change.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error(transparent)]
    Client(#[from] veilray_client::Error),
    #[error(transparent)]
    Storage(#[from] veilray_storage::Error),
    #[error(transparent)]
    Model(#[from] ModelError),
    #[error(transparent)]
    Compile(#[from] CompileError),
    #[error(transparent)]
    Evaluate(#[from] EvaluateError),
    #[error(transparent)]
    Backbone(#[from] veilray_backbone::Error),
    /// An input was fit to send, and its query gave no result.
    #[error(transparent)]
    Query(#[from] Problem),
    #[error("cannot read {}: {reason}", escape_path(path))]
    ReadFile { path: PathBuf, reason: String },
    #[error("it holds no image; use a DICOM, PNG, JPEG, TIFF, BMP or WebP file")]
    NoImages,
    #[error("the server's URL {url:?} does not start with http:// or https://")]
    InvalidUrl { url: String },
    #[error("cannot read a certificate from the PEM text: {reason}")]
    InvalidCertificate { reason: String },
    #[error("this model can take no head: {error}")]
    NoFeatures { error: ModelError },
    #[error("the server gives this model's scores, and a verdict-only model was asked for")]
    NotVerdictOnly,
    #[error(
        "the server's model {name} has the digest {served}, and the file has {expected}; serve this file, or give \
         only the name to use the server's model"
    )]
    DigestMismatch { name: ModelName, served: Digest, expected: Digest },
    #[error("the model was trained on other weights than this backbone's")]
    BackboneMismatch,
    #[error("this model needs a backbone's weights, and there is no cache directory to download them to")]
    NoCacheDirectory,
    #[error("cannot get timm/{name}: {reason}")]
    DownloadFailed { name: &'static str, reason: String },
    #[error("{} is not an index of queries: line {line_number} is damaged ({reason})", escape_path(path))]
    DamagedIndex { path: PathBuf, line_number: usize, reason: String },
    #[error("cannot write the index {}: {error}", escape_path(path))]
    WriteIndex { path: PathBuf, error: std::io::Error },
    #[error("the index of image names, {}, would lie among the queries", escape_path(path))]
    ExposedIndex { path: PathBuf },
    #[error("this is the answer to the query {query_name}, under another query's name; rename it")]
    MisnamedAnswer { query_name: String },
}

impl Error {
    /// A stable name for programs to match on.
    pub fn code(&self) -> ErrorCode {
        match self {
            Self::Client(error) => error.code(),
            Self::Storage(error) => error.code(),
            Self::Evaluate(error) => error.code(),
            Self::Backbone(error) => error.code(),
            Self::Query(problem) => problem.code.clone(),
            Self::Model(_) | Self::NoFeatures { .. } | Self::BackboneMismatch => ErrorCode::InvalidModel,
            Self::Compile(_) => ErrorCode::CannotCompile,
            Self::ReadFile { .. } => ErrorCode::UnreadableFile,
            Self::NoImages => ErrorCode::NotAnImage,
            Self::DigestMismatch { .. } => ErrorCode::ModelMismatch,
            Self::DownloadFailed { .. } => ErrorCode::DownloadFailed,
            Self::MisnamedAnswer { .. } => ErrorCode::WrongAnswer,
            Self::InvalidUrl { .. }
            | Self::InvalidCertificate { .. }
            | Self::NotVerdictOnly
            | Self::NoCacheDirectory
            | Self::DamagedIndex { .. }
            | Self::WriteIndex { .. }
            | Self::ExposedIndex { .. } => ErrorCode::Failed,
        }
    }
}

impl From<veilray_imaging::Error> for Error {
    fn from(error: veilray_imaging::Error) -> Self {
        Self::Client(error.into())
    }
}

impl From<veilray_protocol::Error> for Error {
    fn from(error: veilray_protocol::Error) -> Self {
        Self::Client(error.into())
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self::new(error.code(), &error)
    }
}
