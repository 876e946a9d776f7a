//! Limits on the size of a plan.

/// The maximum number of matrix entries in one stage, after its layers are fused.
pub const MAX_PRODUCT_COUNT: usize = 40_000_000;
/// The maximum memory for a model's encoded weights.
pub const MAX_WEIGHT_BYTES: usize = 4_000_000_000;
