//! The kinds of binary message, and their format versions.

use std::fmt;

/// The format version of the model list, and the first version of every message.
pub const FORMAT_VERSION: u8 = 1;
/// The version of an answer that states its accepted logit range, and of a query that requests such an answer.
pub(crate) const LOGIT_RANGE_VERSION: u8 = 2;

/// The type of a binary message. The discriminant is the kind byte of its header.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum MessageKind {
    Manifest = 1,
    EvaluationKey = 2,
    Query = 3,
    Answer = 4,
    SecretKey = 5,
    PublicKey = 6,
}

impl MessageKind {
    /// The newest version of this message that this build reads.
    pub fn get_latest_version(self) -> u8 {
        if matches!(self, Self::Query | Self::Answer) { LOGIT_RANGE_VERSION } else { FORMAT_VERSION }
    }
}

impl fmt::Display for MessageKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Manifest => "manifest",
            Self::EvaluationKey => "evaluation key",
            Self::Query => "query",
            Self::Answer => "answer",
            Self::SecretKey => "secret key",
            Self::PublicKey => "public key",
        })
    }
}
