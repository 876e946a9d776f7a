//! A batch's gradient, logits and intermediate activations.

use burn::tensor::{Device, Tensor};
use veilray_model::Network;

use super::forward::{BatchNormMode, TensorNetwork, concatenate_inputs};
use super::loss::{LabelledInput, LossFunction};
use super::tensor::read_values;
use crate::batch_norm::ChannelStatistics;
use crate::parameters::Parameters;

/// The validation loss clamps each margin to this. Otherwise one outlier of a polynomial network would select the epoch.
const MAX_VALIDATION_MARGIN: f32 = 10.0;

pub(crate) struct BatchGradient {
    pub loss: f64,
    /// A flat vector over the [`Parameters`].
    pub gradient: Vec<f32>,
    /// One entry per layer.
    pub statistics: Vec<ChannelStatistics>,
}

pub(crate) struct InferenceResult {
    pub mean_loss: f64,
    /// One row per example.
    pub logits: Vec<Vec<f64>>,
}

/// Runs a forward and a backward pass, with batch norms in training mode.
pub(crate) fn compute_batch_gradient(
    network: &Network,
    parameters: &Parameters,
    batch: &[LabelledInput],
    loss_function: &LossFunction,
) -> BatchGradient {
    let device = Device::flex().autodiff();
    let tensor_network = TensorNetwork::new(network, parameters, &device, true);
    let mut statistics = vec![ChannelStatistics::default(); parameters.layers.len()];
    let mode = BatchNormMode::Training(&mut statistics);
    let logits = tensor_network.compute_logits(concatenate_inputs(batch), mode, |_, _, output| output);
    let loss = loss_function.compute_training_loss(logits, batch, &device);
    let gradients = loss.backward();
    let leaves = tensor_network.layers.into_iter().flat_map(|layer| [layer.weights, layer.bias]).flatten();
    let leaf_gradients: Vec<_> = leaves
        .map(|leaf| read_values(leaf.grad(&gradients).expect("the loss depends on every layer")))
        .collect();
    BatchGradient { loss: read_values(loss)[0].into(), gradient: leaf_gradients.concat(), statistics }
}

/// Computes the validation loss and the logits, with frozen batch norms.
pub(crate) fn run_inference(
    network: &Network,
    parameters: &Parameters,
    batch: &[LabelledInput],
    loss_function: &LossFunction,
) -> InferenceResult {
    let device = Device::flex();
    let tensor_network = TensorNetwork::new(network, parameters, &device, false);
    let logits =
        tensor_network
            .compute_logits(concatenate_inputs(batch), BatchNormMode::Frozen, |_, _, output| output);
    let logit_rows = read_values(logits.clone())
        .chunks(network.output_count())
        .map(|row| row.iter().copied().map(f64::from).collect())
        .collect();
    let margins = if loss_function.is_multi_label { logits } else { logits.clone() - logits.max_dim(1) };
    let margins = margins.clamp(-MAX_VALIDATION_MARGIN, MAX_VALIDATION_MARGIN);
    let loss = loss_function.compute_cross_entropy(margins, batch, &device);
    InferenceResult { mean_loss: read_values(loss)[0].into(), logits: logit_rows }
}

/// Returns the value at `value_index` for each of `inputs`. Value 0 is the input, and value `i + 1` is layer `i`'s output.
pub(crate) fn compute_activations(
    network: &Network,
    parameters: &Parameters,
    inputs: &[Vec<f32>],
    value_index: usize,
) -> Vec<Vec<f32>> {
    if value_index == 0 {
        return inputs.into();
    }
    let device = Device::flex();
    let mut activations = Vec::new();
    let capture_output = |layer_index: usize, _, output: Tensor<4>| {
        if layer_index + 1 == value_index {
            activations = read_values(output.clone());
        }
        output
    };
    let tensor_network = TensorNetwork::new(network, parameters, &device, false);
    tensor_network.compute_logits(inputs.concat(), BatchNormMode::Frozen, capture_output);
    activations.chunks(network.shapes()[value_index].element_count()).map(Vec::from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_support::{Fixture, create_loss, parse_all_layers_config};

    #[test]
    fn gradient_matches_finite_differences_in_every_layer() {
        const STEP_SIZE: f32 = 2e-3;
        let Fixture { network, parameters, batch } = Fixture::new(&parse_all_layers_config());
        for loss_function in [create_loss(false), create_loss(true)] {
            let gradient = compute_batch_gradient(&network, &parameters, &batch, &loss_function).gradient;
            let mut flat_index = 0;
            for (index, layer) in parameters.layers.iter().enumerate() {
                if layer.weights.is_empty() {
                    continue;
                }
                let compute_loss = |offset: f32| {
                    let mut perturbed = parameters.clone();
                    perturbed.layers[index].weights[0] += offset;
                    compute_batch_gradient(&network, &perturbed, &batch, &loss_function).loss
                };
                let expected =
                    (compute_loss(STEP_SIZE) - compute_loss(-STEP_SIZE)) / f64::from(2.0 * STEP_SIZE);
                let actual = f64::from(gradient[flat_index]);
                assert!(
                    (expected - actual).abs() < 1e-3 + 0.02 * actual.abs(),
                    "layer {index}: {actual} != {expected}"
                );
                flat_index += layer.weights.len() + layer.bias.len();
            }
        }
    }
}
