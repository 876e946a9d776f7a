//! A network's forward pass on Burn tensors.

use burn::tensor::activation::relu;
use burn::tensor::module::{avg_pool2d, batch_norm_train, conv2d};
use burn::tensor::ops::{AvgPoolOptions, ConvOptions};
use burn::tensor::{Device, Tensor};
use veilray_model::{Activation, Network, Op, Shape, WindowAxis};

use super::loss::LabelledInput;
use super::tensor::{create_tensor, read_values};
use crate::batch_norm::{BATCH_NORM_EPSILON, ChannelStatistics};
use crate::parameters::{LayerParameters, Parameters};

/// One layer's parameters as flat tensors, or `None` where the layer has none.
#[derive(Clone)]
pub(super) struct LayerTensors {
    pub weights: Option<Tensor<1>>,
    pub bias: Option<Tensor<1>>,
}

/// A network with its parameters on a device.
pub(super) struct TensorNetwork<'a> {
    network: &'a Network,
    device: &'a Device,
    pub layers: Vec<LayerTensors>,
}

/// How the forward pass evaluates `Op::Scale` layers.
pub(super) enum BatchNormMode<'a> {
    /// Normalises by the batch's statistics, and stores them at each layer's index.
    Training(&'a mut [ChannelStatistics]),
    /// Applies each channel's gain and bias only.
    Frozen,
}

impl<'a> TensorNetwork<'a> {
    pub fn new(
        network: &'a Network,
        parameters: &Parameters,
        device: &'a Device,
        requires_grad: bool,
    ) -> Self {
        let create_leaf = |values: &[f32]| {
            let leaf = (!values.is_empty()).then(|| create_tensor(values.into(), [values.len()], device))?;
            Some(if requires_grad { leaf.require_grad() } else { leaf })
        };
        let create_layer = |layer: &LayerParameters| LayerTensors {
            weights: create_leaf(&layer.weights),
            bias: create_leaf(&layer.bias),
        };
        Self { network, device, layers: parameters.layers.iter().map(create_layer).collect() }
    }

    /// Returns the logits of `inputs`, which holds a batch of model inputs end to end.
    ///
    /// `forward_hook` takes each layer's index, input and output, and returns the tensor that replaces that output.
    pub fn compute_logits(
        &self,
        inputs: Vec<f32>,
        mut batch_norm_mode: BatchNormMode,
        mut forward_hook: impl FnMut(usize, Tensor<4>, Tensor<4>) -> Tensor<4>,
    ) -> Tensor<2> {
        let shapes = self.network.shapes();
        let batch_size = inputs.len() / shapes[0].element_count();
        let mut values = vec![create_tensor(inputs, get_nchw_dimensions(batch_size, shapes[0]), self.device)];
        for (index, layer) in self.network.layers().iter().enumerate() {
            let input = values[layer.inputs[0]].clone();
            let input_shape = shapes[layer.inputs[0]];
            let output_dimensions = get_nchw_dimensions(batch_size, shapes[index + 1]);
            let channel_count = layer.bias.len();
            let LayerTensors { weights, bias } = self.layers[index].clone();
            let output = match (&layer.op, weights, bias) {
                (&Op::Convolution { ref window, groups }, Some(weights), bias) => {
                    let kernel_dimensions = get_kernel_dimensions(window, groups, input_shape, channel_count);
                    conv2d(
                        input,
                        weights.reshape(kernel_dimensions),
                        bias,
                        create_conv_options(window, groups),
                    )
                }
                (Op::Dense, Some(weights), Some(bias)) => {
                    let fan_in = input_shape.element_count();
                    let product = input
                        .reshape([batch_size, fan_in])
                        .matmul(weights.reshape([channel_count, fan_in]).transpose());
                    (product + bias.reshape([1, channel_count])).reshape(output_dimensions)
                }
                (Op::Scale, Some(gain), Some(bias)) => match &mut batch_norm_mode {
                    BatchNormMode::Training(statistics) => {
                        let normalised = batch_norm_train(input, gain, bias, BATCH_NORM_EPSILON.into());
                        statistics[index] = ChannelStatistics {
                            means: read_values(normalised.mean),
                            variances: read_values(normalised.variance),
                        };
                        normalised.output
                    }
                    BatchNormMode::Frozen => {
                        input * gain.reshape([1, channel_count, 1, 1])
                            + bias.reshape([1, channel_count, 1, 1])
                    }
                },
                (Op::AveragePool { window, .. }, ..) => {
                    let options = AvgPoolOptions::new(window.map(|axis| axis.kernel.into()))
                        .with_stride(window.map(|axis| axis.stride.into()))
                        .with_padding(window.map(|axis| axis.padding[0].into()));
                    avg_pool2d(input, options)
                }
                (Op::Flatten, ..) => input.reshape(output_dimensions),
                (Op::Add, ..) => input + values[layer.inputs[1]].clone(),
                (Op::Polynomial { coefficients }, ..) => evaluate_polynomial(input, coefficients),
                (Op::Function { function: Activation::Relu }, ..) => relu(input),
                (op, ..) => unreachable!("neither an architecture nor a teacher contains {op:?}"),
            };
            values.push(forward_hook(index, values[layer.inputs[0]].clone(), output));
        }
        values.swap_remove(self.layers.len()).reshape([batch_size, self.network.output_count()])
    }
}

pub(super) fn concatenate_inputs(batch: &[LabelledInput]) -> Vec<f32> {
    batch.iter().map(|example| &example.input[..]).collect::<Vec<_>>().concat()
}

pub(super) fn get_nchw_dimensions(batch_size: usize, shape: Shape) -> [usize; 4] {
    [batch_size, shape.channels, shape.height, shape.width]
}

pub(super) fn get_kernel_dimensions(
    window: &[WindowAxis; 2],
    group_count: usize,
    input_shape: Shape,
    output_channel_count: usize,
) -> [usize; 4] {
    let [height, width] = window.map(|axis| axis.kernel.into());
    [output_channel_count, input_shape.channels / group_count, height, width]
}

pub(super) fn create_conv_options(window: &[WindowAxis; 2], group_count: usize) -> ConvOptions<2> {
    let stride = window.map(|axis| axis.stride.into());
    let padding = window.map(|axis| axis.padding[0].into());
    let dilation = window.map(|axis| axis.dilation.into());
    ConvOptions::new(stride, padding, dilation, group_count)
}

/// Horner's rule, skipping the addition of each zero coefficient.
fn evaluate_polynomial(input: Tensor<4>, coefficients: &[f64]) -> Tensor<4> {
    let add_constant = |sum: Tensor<4>, constant: f64| if constant == 0.0 { sum } else { sum + constant };
    match coefficients {
        [] => input * 0.0,
        &[constant] => add_constant(input * 0.0, constant),
        &[constant, linear] => add_constant(input * linear, constant),
        [constant, higher_coefficients @ ..] => {
            add_constant(evaluate_polynomial(input.clone(), higher_coefficients) * input, *constant)
        }
    }
}
