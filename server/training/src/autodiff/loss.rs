//! Class-weighted cross-entropy.

use burn::tensor::activation::{log_sigmoid, log_softmax};
use burn::tensor::{Device, Tensor};

use super::tensor::create_tensor;

/// A model input, and its target probability for each class.
pub(crate) struct LabelledInput {
    pub input: Vec<f32>,
    pub targets: Vec<f32>,
}

/// Binary cross-entropy for each label if `is_multi_label`, and softmax cross-entropy otherwise.
pub(crate) struct LossFunction {
    pub is_multi_label: bool,
    pub class_weights: Vec<f32>,
    /// The weight of the mean squared logit in the training loss.
    pub logit_penalty: f32,
}

impl LossFunction {
    pub(super) fn compute_training_loss(
        &self,
        logits: Tensor<2>,
        batch: &[LabelledInput],
        device: &Device,
    ) -> Tensor<1> {
        logits.clone().square().mean() * self.logit_penalty
            + self.compute_cross_entropy(logits, batch, device)
    }

    pub(super) fn compute_cross_entropy(
        &self,
        logits: Tensor<2>,
        batch: &[LabelledInput],
        device: &Device,
    ) -> Tensor<1> {
        let [batch_size, class_count] = logits.dims();
        let create_weights = |get_weight: &dyn Fn(usize, f32) -> f32| {
            let targets = batch.iter().flat_map(|example| example.targets.iter().enumerate());
            let weights = targets.map(|(class, &target)| get_weight(class, target)).collect();
            create_tensor(weights, [batch_size, class_count], device)
        };
        let positive_weights = create_weights(&|class, target| self.class_weights[class] * target);
        let log_likelihood = if self.is_multi_label {
            let negative_weights = create_weights(&|_, target| 1.0 - target);
            (log_sigmoid(logits.clone()) * positive_weights + log_sigmoid(-logits) * negative_weights).mean()
        } else {
            (log_softmax(logits, 1) * positive_weights).mean() * class_count as f32
        };
        -log_likelihood
    }
}

/// Returns inverse-frequency class weights, raised to `exponent`.
///
/// With an `exponent` of 1, `class_counts` of 75 and 25 give 2/3 and 2. If `is_multi_label`, a weight is the ratio of
/// that label's negatives to its positives, like PyTorch's `pos_weight`.
pub(crate) fn compute_class_weights(
    class_counts: &[f32],
    example_count: f32,
    is_multi_label: bool,
    exponent: f32,
) -> Vec<f32> {
    let compute_weight = |class_count: f32| {
        let reference_count = if is_multi_label {
            (example_count - class_count).max(1.0)
        } else {
            example_count / class_counts.len() as f32
        };
        (reference_count / class_count).powf(exponent)
    };
    class_counts.iter().map(|count| compute_weight(count.max(1.0))).collect()
}
