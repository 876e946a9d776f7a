//! Per-example gradients from one backward pass over a batch (Goodfellow, 2015, as in Opacus's gradient samplers).
//!
//! A zero tensor is added to each linear layer's output, so its gradient is that output's gradient for each example.
//! With the layer's input, that gives the example's parameter gradient: for a dense layer with input `x` and output
//! gradient `g`, it is the outer product `g x^T` for the weights, and `g` for the bias.

use burn::tensor::module::conv2d_weight_backward;
use burn::tensor::{Device, Tensor};
use veilray_model::{Network, Op};

use super::forward::{
    BatchNormMode, TensorNetwork, concatenate_inputs, create_conv_options, get_kernel_dimensions,
    get_nchw_dimensions,
};
use super::loss::{LabelledInput, LossFunction};
use super::tensor::{create_tensor, read_values};
use crate::parameters::Parameters;

/// One linear layer's inputs and output gradients, for the whole batch.
struct LayerCapture {
    layer_index: usize,
    inputs: Vec<f32>,
    output_gradients: Vec<f32>,
}

/// Returns each example's flat gradient over the convolutions and dense layers only.
///
/// Batch norms are frozen, so no example affects another's gradient.
pub(crate) fn compute_per_example_gradients<'a>(
    network: &'a Network,
    parameters: &Parameters,
    batch: &[LabelledInput],
    loss_function: &LossFunction,
) -> impl Iterator<Item = Vec<f32>> + use<'a> {
    let device = Device::flex().autodiff();
    let mut probes = Vec::new();
    let attach_probe = |layer_index: usize, input: Tensor<4>, output: Tensor<4>| {
        if !network.layers()[layer_index].has_weight_matrix() {
            return output;
        }
        let probe = Tensor::zeros(output.dims(), &device).require_grad();
        probes.push((layer_index, input, probe.clone()));
        output + probe
    };
    let tensor_network = TensorNetwork::new(network, parameters, &device, false);
    let logits =
        tensor_network.compute_logits(concatenate_inputs(batch), BatchNormMode::Frozen, attach_probe);
    let total_loss = loss_function.compute_training_loss(logits, batch, &device) * batch.len() as f32;
    let gradients = total_loss.backward();
    let captures: Vec<_> = probes
        .into_iter()
        .map(|(layer_index, input, probe)| LayerCapture {
            layer_index,
            inputs: read_values(input),
            output_gradients: read_values(probe.grad(&gradients).expect("the loss depends on every layer")),
        })
        .collect();
    let max_gradient_length = parameters.count_values();
    (0..batch.len()).map(move |example_index| {
        let mut gradient = Vec::with_capacity(max_gradient_length);
        for capture in &captures {
            capture.append_gradient(network, example_index, &mut gradient);
        }
        gradient
    })
}

impl LayerCapture {
    fn append_gradient(&self, network: &Network, example_index: usize, gradient: &mut Vec<f32>) {
        let layer = &network.layers()[self.layer_index];
        let input_shape = network.shapes()[layer.inputs[0]];
        let output_shape = network.shapes()[self.layer_index + 1];
        let input_length = input_shape.element_count();
        let output_length = output_shape.element_count();
        let input = &self.inputs[example_index * input_length..][..input_length];
        let output_gradient = &self.output_gradients[example_index * output_length..][..output_length];
        if let Op::Convolution { ref window, groups } = layer.op {
            let device = Device::flex();
            gradient.extend(read_values(conv2d_weight_backward(
                create_tensor(input.into(), get_nchw_dimensions(1, input_shape), &device),
                Tensor::zeros(get_kernel_dimensions(window, groups, input_shape, layer.bias.len()), &device),
                create_tensor(output_gradient.into(), get_nchw_dimensions(1, output_shape), &device),
                create_conv_options(window, groups),
            )));
        } else {
            for row_gradient in output_gradient {
                gradient.extend(input.iter().map(|value| row_gradient * value));
            }
        }
        let channels = output_gradient.chunks(output_length / layer.bias.len());
        gradient.extend(channels.map(|channel| channel.iter().sum::<f32>()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::autodiff::compute_batch_gradient;
    use crate::test_support::{ALL_LAYERS_TOML, Fixture, create_loss, parse_all_layers_config};

    #[test]
    fn per_example_gradients_match_batches_of_one() {
        // `compute_batch_gradient` runs batch norms in training mode, so the network must have none.
        let config = toml::from_str(&ALL_LAYERS_TOML.replace(r#"{ kind = "norm" },"#, "")).unwrap();
        let Fixture { network, parameters, batch } = Fixture::new(&config);
        for loss_function in [create_loss(false), LossFunction { logit_penalty: 0.1, ..create_loss(true) }] {
            let gradients: Vec<_> =
                compute_per_example_gradients(&network, &parameters, &batch, &loss_function).collect();
            assert_eq!(gradients.len(), batch.len());
            for (index, actual) in gradients.into_iter().enumerate() {
                let expected =
                    compute_batch_gradient(&network, &parameters, &batch[index..=index], &loss_function)
                        .gradient;
                assert_eq!(actual.len(), expected.len());
                for (actual, expected) in actual.into_iter().zip(expected) {
                    assert!((actual - expected).abs() <= 1e-6 + 1e-4 * expected.abs(), "example {index}");
                }
            }
        }
    }

    #[test]
    fn overflow_in_one_example_changes_no_other_gradient() {
        let Fixture { network, parameters, mut batch } = Fixture::new(&parse_all_layers_config());
        let compute_gradients = |batch: &[LabelledInput]| -> Vec<_> {
            compute_per_example_gradients(&network, &parameters, batch, &create_loss(false)).collect()
        };
        let original_gradients = compute_gradients(&batch);
        batch[0].input.fill(f32::MAX);
        let gradients = compute_gradients(&batch);
        assert_ne!(gradients[0], original_gradients[0]);
        assert_eq!(gradients[1..], original_gradients[1..]);
    }
}
