use veilray_model::{Activation, Shape};

use crate::limits::{MAX_PRODUCT_COUNT, MAX_WEIGHT_BYTES};

/// Why a valid network cannot run on encrypted data. A `layer` field reads as `layer 3 (name)`.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[allow(missing_docs)]
pub enum CompileError {
    #[error("a verdict-only model has at most {max_class_count} classes or {max_finding_count} findings")]
    TooManyVerdicts { max_class_count: usize, max_finding_count: usize },
    #[error(
        "{layer} is a {activation:?}, which cannot run on encrypted data; \
         retrain with a polynomial activation, or approximate it on sample images"
    )]
    NotPolynomial { layer: String, activation: Activation },
    #[error(
        "the network is too deep from {layer} on: it needs {required_levels} levels and the largest parameter set has \
         {available_levels}; remove activations or lower their degree (with the layers before it, one of degree 2 \
         takes 2 levels, degree 3 takes 3, and degrees 4 to 7 take 4)"
    )]
    TooDeep { layer: String, required_levels: usize, available_levels: usize },
    #[error(
        "{layer} is too large: fused with the affine layers before it, it exceeds {} million products; \
         use fewer channels, or a larger stride earlier", MAX_PRODUCT_COUNT / 1_000_000
    )]
    TooLarge { layer: String },
    #[error(
        "the encoded weights are too large: they take {bytes} bytes, mostly for {layer}, and the limit is \
         {MAX_WEIGHT_BYTES}; use fewer channels, or a larger stride earlier"
    )]
    WeightsTooLarge { layer: String, bytes: usize },
    #[error("{layer} is too large: its {output_count} outputs and the check slots exceed {slot_count} slots")]
    TooManyOutputs { layer: String, output_count: usize, slot_count: usize },
    #[error(
        "the expected logit error is {error:.1e}, mostly from {layer}, and the limit is {max_error:.1e}; make the \
         logits smaller, put batch norm before each activation, and calibrate the scales on sample images"
    )]
    Imprecise { layer: String, error: f64, max_error: f64 },
    #[error(
        "{layer} has weights too large for the magnitude of its output ({reason}); add batch norm or weight decay"
    )]
    Unencodable { layer: String, reason: veilray_ckks::Error },
    #[error("{layer} reads only padding; check its kernel, dilation and padding against its {input} input")]
    EmptyReceptiveField { layer: String, input: Shape },
    #[error("clients would reject this network's manifest: {0}; use fewer activations or a smaller input")]
    ManifestRejected(#[from] veilray_protocol::Error),
}
