//! Limits on the networks and the model files that this build accepts.

/// The version of the model file that this build writes. It reads every earlier one.
pub const MODEL_FORMAT_VERSION: u64 = 2;
/// The maximum number of layers in a network.
pub const MAX_LAYER_COUNT: usize = 512;
/// The maximum number of elements in one layer's output.
pub const MAX_ELEMENT_COUNT: usize = 1 << 21;
/// The maximum degree of a polynomial activation.
pub const MAX_DEGREE: usize = 7;
/// The maximum number of products in one layer's plaintext pass. The compiler's limit is lower.
pub(crate) const MAX_PLAINTEXT_PRODUCT_COUNT: usize = 1 << 30;
