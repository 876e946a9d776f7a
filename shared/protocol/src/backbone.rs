//! A public feature extractor that a client runs in plaintext, so that only a small head runs encrypted.

use serde::{Deserialize, Serialize};

use crate::Digest;

/// Frozen layers between an image and a model's input.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Backbone {
    /// Which network.
    pub kind: BackboneKind,
    /// The hash of its weights. A head gives nonsense on any others.
    #[cfg_attr(feature = "openapi", schema(value_type = Vec<u8>))]
    #[serde(rename = "weights")]
    pub weights_digest: Digest,
}

/// The networks that a client can run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum BackboneKind {
    Resnet50,
    Vgg16,
}

impl BackboneKind {
    /// The smallest input side, in pixels: both networks downsample by a factor of 32.
    pub const MIN_INPUT_SIDE: usize = 32;

    /// The number of output channels of its last convolution.
    pub fn get_feature_count(self) -> usize {
        match self {
            Self::Resnet50 => 2048,
            Self::Vgg16 => 512,
        }
    }

    /// The architecture's name, as JSON spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Resnet50 => "resnet50",
            Self::Vgg16 => "vgg16",
        }
    }
}
