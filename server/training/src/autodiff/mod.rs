//! Forward and backward passes. This is the only module that depends on Burn.

mod forward;
mod loss;
mod passes;
mod per_example;
mod tensor;

pub(crate) use loss::{LabelledInput, LossFunction, compute_class_weights};
pub(crate) use passes::{
    BatchGradient, InferenceResult, compute_activations, compute_batch_gradient, run_inference,
};
pub(crate) use per_example::compute_per_example_gradients;
