//! The client's errors. The page shows their messages to patients, so they are in plain words.

use veilray_protocol::{ErrorCode, Problem};

/// Why there is no result.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error(transparent)]
    Image(#[from] veilray_imaging::Error),
    #[error(transparent)]
    Protocol(#[from] veilray_protocol::Error),
    #[error(transparent)]
    Encryption(#[from] veilray_ckks::Error),
    #[error("a result is only for {population}, and this patient is aged {}", *age as u32)]
    OutsidePopulation { age: f64, population: String },
    #[error("a result is only for {population}, and the file does not state the patient's age; give the age")]
    AgeRequired { population: String },
    #[error(
        "the age given is {given_years}, and the file states {file_years}; check that it is the right patient's \
         file, then leave the age out or override the file's"
    )]
    AgeMismatch { given_years: u32, file_years: u32 },
    #[error("no model on offer states its patients' ages, so an age cannot choose one; name the model")]
    NoModelWithAges,
    /// `logits` are the rounded outputs, for measuring a model. A verdict-only answer has none.
    #[error(
        "the model's output is far outside the range that it was validated on, so there is no result: the image is \
         unlike those that it knows, as it may be with a bright object on it or an unusual exposure"
    )]
    OutOfRange { logits: Vec<f64> },
    #[error("this model needs a backbone, which only the command line runs")]
    NeedsBackbone,
    #[error("this is a public key, which can only encrypt; use the secret key")]
    SecretKeyRequired,
    #[error("the model takes {expected} input values, not {actual}")]
    InputLengthMismatch { expected: usize, actual: usize },
    #[error(
        "the answer failed its check, so there is no result: the image is far outside the model's range, \
         or the answer was not made for this key"
    )]
    CheckFailed,
    #[error(
        "the answer for this image's batch of {image_count} failed its check, so none of them has a result: \
         an image in it is far outside the model's range; run them singly"
    )]
    BatchCheckFailed { image_count: usize },
    #[cfg(not(target_arch = "wasm32"))]
    #[error(
        "an answer failed its check, so there is no result: values outgrew their range, or the server is at fault"
    )]
    RegressionCheckFailed,
    #[cfg(not(target_arch = "wasm32"))]
    #[error("the server dropped the table, as it does when it restarts or is short of memory; start again")]
    TableEvicted,
    #[error("a query holds 1 to {max_size} images, not {actual}")]
    InvalidBatchSize { max_size: usize, actual: usize },
    #[error("the server's model changed after this image was prepared; try it again")]
    ModelChanged,
    #[error("the part that makes this model's keys did not load; try again")]
    TfheKeyGeneratorUnavailable,
    #[error("the server could not be reached: {reason}")]
    Network { reason: String },
    #[error("the server rejected the request: {0}")]
    Server(Problem),
    #[error("the reply (HTTP {status}) is not from a Veilray server; check the address")]
    UnexpectedResponse { status: u16 },
    #[error(
        "the server redirected the request (HTTP {status}), and redirects are not followed; use its final address"
    )]
    Redirected { status: u16 },
}

impl Error {
    /// The stable code for programs to match on.
    pub fn code(&self) -> ErrorCode {
        match self {
            Self::Image(error) => error.code(),
            Self::Protocol(error) => error.code(),
            Self::Encryption(_) | Self::InputLengthMismatch { .. } | Self::InvalidBatchSize { .. } => {
                ErrorCode::EncryptionFailed
            }
            Self::OutsidePopulation { .. } => ErrorCode::OutsidePopulation,
            Self::AgeRequired { .. } => ErrorCode::AgeRequired,
            Self::AgeMismatch { .. } => ErrorCode::AgeMismatch,
            Self::NoModelWithAges => ErrorCode::UnknownModel,
            Self::OutOfRange { .. } => ErrorCode::OutOfRange,
            Self::NeedsBackbone => ErrorCode::NeedsBackbone,
            Self::SecretKeyRequired => ErrorCode::WrongKey,
            Self::CheckFailed => ErrorCode::CheckFailed,
            #[cfg(not(target_arch = "wasm32"))]
            Self::RegressionCheckFailed => ErrorCode::CheckFailed,
            #[cfg(not(target_arch = "wasm32"))]
            Self::TableEvicted => ErrorCode::UnknownKey,
            Self::BatchCheckFailed { .. } => ErrorCode::BatchFailed,
            Self::ModelChanged => ErrorCode::ModelMismatch,
            Self::Network { .. } | Self::TfheKeyGeneratorUnavailable => ErrorCode::Network,
            Self::Server(problem) => problem.code.clone(),
            Self::UnexpectedResponse { .. } | Self::Redirected { .. } => ErrorCode::UnexpectedReply,
        }
    }

    /// Whether the server reported an error that a fresh manifest and fresh keys would resolve.
    pub(crate) fn requires_key_upload(&self) -> bool {
        let Self::Server(problem) = self else { return false };
        matches!(problem.code, ErrorCode::UnknownKey | ErrorCode::IncompleteKeys | ErrorCode::ModelMismatch)
    }

    /// Converts an error in a message from the server, so that a version mismatch names the side to upgrade.
    pub(crate) fn from_server_message(error: veilray_protocol::Error) -> Self {
        match error {
            veilray_protocol::Error::UnsupportedVersion { version, .. } => {
                veilray_protocol::Error::UnsupportedServerVersion { version }.into()
            }
            error => error.into(),
        }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self::new(error.code(), &error)
    }
}
