//! The errors of parsing and validation.

use crate::{ErrorCode, FORMAT_VERSION, MessageKind};

/// Why a message, a manifest or an identifier was rejected.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("this is not a Veilray {expected}")]
    WrongMessageKind { expected: MessageKind },
    #[error(
        "the {kind} has format version {version}, and its reader has {}; upgrade the {}",
        kind.get_latest_version(),
        if *version > FORMAT_VERSION { "reader" } else { "program that made it" }
    )]
    UnsupportedVersion { kind: MessageKind, version: u8 },
    #[error(
        "the server uses format version {version}, and this client {FORMAT_VERSION}; upgrade {}",
        if *version > FORMAT_VERSION { "this client" } else { "the server" }
    )]
    UnsupportedServerVersion { version: u8 },
    #[error("the {kind} was cut off or altered (its checksum is wrong); send it again")]
    ChecksumMismatch { kind: MessageKind },
    #[error("the {kind} is malformed: {reason}")]
    Malformed { kind: MessageKind, reason: &'static str },
    #[error("the {kind} is malformed: it has {actual} {unit}; expected {expected}")]
    LengthMismatch { kind: MessageKind, unit: &'static str, expected: usize, actual: usize },
    #[error("the {kind} is malformed: {entry} {index} is invalid for this model")]
    InvalidEntry { kind: MessageKind, entry: &'static str, index: usize },
    #[error("the parameter set {name:?} is not one that this build trusts; upgrade, or use another server")]
    UnknownParameterSet { name: String },
    #[error("the model needs {required} {quantity}, and the limit is {limit}")]
    LimitExceeded { quantity: &'static str, required: usize, limit: usize },
    #[error("the {kind} was made for another model, or another version of it; fetch the manifest again")]
    ModelMismatch { kind: MessageKind },
    #[error("the {kind} was made under another key")]
    KeyMismatch { kind: MessageKind },
    #[error("the answer belongs to another query")]
    QueryMismatch,
    #[error("{reason}")]
    InvalidMetadata { reason: String },
    #[error(
        "the server's models set apart patients aged {min_age} to {max_age}, so using one could reveal the age; \
         its operator must offer age groups of at least {min_years} years"
    )]
    AgeBandsTooNarrow { min_age: u16, max_age: u16, min_years: u16 },
    #[error("a key id is 32 hexadecimal digits")]
    InvalidKeyId,
    #[error("a model's name is 1 to 64 letters, digits, '-', '_' or '.', and starts with a letter or digit")]
    InvalidModelName,
}

impl Error {
    /// The stable code for programs to match on.
    pub fn code(&self) -> ErrorCode {
        match self {
            Self::WrongMessageKind { .. }
            | Self::Malformed { .. }
            | Self::LengthMismatch { .. }
            | Self::InvalidEntry { .. } => ErrorCode::MalformedMessage,
            Self::UnsupportedVersion { .. } | Self::UnsupportedServerVersion { .. } => {
                ErrorCode::VersionMismatch
            }
            Self::ChecksumMismatch { .. } => ErrorCode::DamagedMessage,
            Self::UnknownParameterSet { .. } => ErrorCode::UnknownParameterSet,
            Self::LimitExceeded { .. } => ErrorCode::DemandTooLarge,
            Self::ModelMismatch { .. } => ErrorCode::ModelMismatch,
            Self::KeyMismatch { .. } => ErrorCode::WrongKey,
            Self::QueryMismatch => ErrorCode::WrongAnswer,
            Self::InvalidMetadata { .. } => ErrorCode::InvalidModel,
            Self::AgeBandsTooNarrow { .. } => ErrorCode::AgeBandsTooNarrow,
            Self::InvalidKeyId => ErrorCode::InvalidKeyId,
            Self::InvalidModelName => ErrorCode::InvalidModelName,
        }
    }
}

pub(crate) fn check_length(
    kind: MessageKind,
    unit: &'static str,
    expected: usize,
    actual: usize,
) -> Result<(), Error> {
    if actual == expected { Ok(()) } else { Err(Error::LengthMismatch { kind, unit, expected, actual }) }
}

pub(crate) fn check_limit(quantity: &'static str, required: usize, limit: usize) -> Result<(), Error> {
    if required <= limit { Ok(()) } else { Err(Error::LimitExceeded { quantity, required, limit }) }
}

/// Returns [`Error::InvalidMetadata`], with a formatted reason, unless the condition holds.
macro_rules! ensure_metadata {
    ($condition:expr, $($reason:tt)+) => {
        let is_valid: bool = $condition;
        if !is_valid {
            return Err($crate::Error::InvalidMetadata { reason: format!($($reason)+) });
        }
    };
}
pub(crate) use ensure_metadata;
