//! Failures to convert an ONNX file, or one of its nodes, to layers.

use veilray_model::ModelError;

/// The limit on an ONNX file, not counting its external data.
pub(crate) const MAX_FILE_BYTES: u64 = 500_000_000;

/// Why an ONNX file cannot be converted to a network.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[allow(missing_docs)]
pub enum ParseError {
    #[error("this is not an ONNX file, or it is damaged or cut off; make it with torch.onnx.export")]
    Corrupt,
    #[error("the network is too large: the limit is {} MB", MAX_FILE_BYTES / 1_000_000)]
    TooLarge,
    #[error("the network {reason}")]
    UnsupportedGraph { reason: String },
    #[error("the network does not specify its input's height and width")]
    MissingInputSize,
    #[error("the network was exported for another input size than {height}x{width}")]
    InputSizeMismatch { height: usize, width: usize },
    #[error("the tensor {name:?} {reason}")]
    InvalidTensor { name: String, reason: String },
    #[error("layer {name:?} ({}) {reason}", operator.escape_debug())]
    InvalidNode { name: String, operator: String, reason: String },
    #[error(
        "layer {name:?} ({operator}) is not a polynomial; retrain with one, or with ReLU, sigmoid, tanh, GELU or SiLU \
         and approximate that on sample images"
    )]
    UnsupportedActivation { name: String, operator: String },
    #[error(transparent)]
    InvalidLayer(#[from] ModelError),
}

/// Why a node cannot be converted, without the node's name and operator.
pub(crate) enum NodeError {
    /// A predicate whose subject is the node, such as "has no value".
    Invalid(String),
    UnsupportedActivation,
    InvalidLayer(ModelError),
}

impl<T: Into<String>> From<T> for NodeError {
    fn from(reason: T) -> Self {
        Self::Invalid(reason.into())
    }
}

impl NodeError {
    pub fn into_parse_error(self, name: &str, operator: &str) -> ParseError {
        match self {
            Self::Invalid(reason) => {
                ParseError::InvalidNode { name: name.into(), operator: operator.into(), reason }
            }
            Self::UnsupportedActivation => {
                ParseError::UnsupportedActivation { name: name.into(), operator: operator.into() }
            }
            Self::InvalidLayer(error) => error.into(),
        }
    }
}
