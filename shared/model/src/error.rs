//! The errors of networks and model files.

use crate::limits::{MAX_LAYER_COUNT, MODEL_FORMAT_VERSION};

/// Why a network or a model file is invalid. A `layer` field reads as `layer 3 (name)`.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[allow(missing_docs)]
pub enum ModelError {
    #[error("this is not a Veilray model, or it is corrupt ({reason}); train or import it again")]
    Corrupt { reason: String },
    #[error(
        "this model has format {version}, and this build reads formats 1 to {MODEL_FORMAT_VERSION}; upgrade Veilray"
    )]
    UnsupportedVersion { version: u64 },
    #[error("the network has {layer_count} layers; expected 1 to {MAX_LAYER_COUNT}")]
    InvalidLayerCount { layer_count: usize },
    #[error("{layer} {reason}")]
    InvalidLayer { layer: String, reason: String },
    #[error("{layer} has weights that are not finite; training diverged, so lower the learning rate")]
    NonFiniteWeights { layer: String },
    #[error(
        "{layer} overflows on typical inputs; check the preprocessing, or add batch norm before activations"
    )]
    Overflow { layer: String },
    #[error(transparent)]
    InvalidMetadata(#[from] veilray_protocol::Error),
}

impl ModelError {
    pub(crate) fn from_corruption(reason: impl ToString) -> Self {
        Self::Corrupt { reason: reason.to_string() }
    }
}
