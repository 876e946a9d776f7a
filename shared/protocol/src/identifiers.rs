//! The identifiers that appear in URLs.

use std::borrow::Borrow;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Error;

const MAX_MODEL_NAME_BYTES: usize = 64;
/// Occurs only in names that the protocol derives, and never in a model's own.
const RESERVED_SEPARATOR: char = '~';

/// Identifies one upload of evaluation keys. The client samples it at random, so no one else can guess it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct KeyId(pub [u8; 16]);

impl fmt::Display for KeyId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl FromStr for KeyId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        hex::FromHex::from_hex(text).map(Self).map_err(|_| Error::InvalidKeyId)
    }
}

/// A model's name, which is safe in a URL as it stands.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ModelName(String);

impl ModelName {
    /// The name of the model's cohort plan: `{name}~cohort`.
    pub fn to_cohort_name(&self) -> Self {
        Self::new_reserved(&self.0, "cohort")
    }

    /// The name of the model without its last layer: `{name}~features`.
    pub fn to_features_name(&self) -> Self {
        Self::new_reserved(&self.0, "features")
    }

    /// Whether this is a derived name: a cohort plan's, a feature extractor's or a regression job's.
    pub fn is_reserved(&self) -> bool {
        self.0.contains(RESERVED_SEPARATOR)
    }

    pub(crate) fn new_reserved(prefix: &str, suffix: &str) -> Self {
        Self(format!("{prefix}{RESERVED_SEPARATOR}{suffix}"))
    }
}

impl TryFrom<String> for ModelName {
    type Error = Error;

    fn try_from(name: String) -> Result<Self, Error> {
        let is_valid = name.len() <= MAX_MODEL_NAME_BYTES
            && name.bytes().next().is_some_and(|byte| byte.is_ascii_alphanumeric())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.'));
        is_valid.then_some(Self(name)).ok_or(Error::InvalidModelName)
    }
}

impl FromStr for ModelName {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        name.to_owned().try_into()
    }
}

impl Borrow<str> for ModelName {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for ModelName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}
