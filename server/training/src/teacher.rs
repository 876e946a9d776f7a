//! The teacher for knowledge distillation: a ResNet-18 (He et al., 2016), which is too deep to evaluate encrypted.

use std::path::Path;

use veilray_backbone::WeightsFile;
use veilray_model::{Activation, Layer, Network, Op, WindowAxis};
use veilray_protocol::InputSpec;

use crate::architecture::create_average_pool;
use crate::error::Error;

/// Loads timm's or torchvision's weights, and adds a zero-initialised output layer.
///
/// Average pooling replaces the stem's max pooling, and fine-tuning compensates.
pub(crate) fn load_resnet18(
    path: &Path,
    input_spec: &InputSpec,
    output_count: usize,
) -> Result<Network, Error> {
    Ok(WeightsFile::read_network(path, "ResNet-18", |weights_file| {
        ResNetBuilder { weights_file, network: Network::new(input_spec.into()) }.build_network(output_count)
    })?)
}

/// Each `add_*` method takes the index of its input value, and returns that of its output.
struct ResNetBuilder<'a> {
    weights_file: &'a mut WeightsFile,
    network: Network,
}

impl ResNetBuilder<'_> {
    fn build_network(mut self, output_count: usize) -> Result<Network, String> {
        let mut value = self.add_conv_batch_norm(0, "conv1", "bn1", WindowAxis::new(7, 2, 3))?;
        value = self.add_relu(value)?;
        value = self.add_layer(create_average_pool(value, [WindowAxis::new(3, 2, 1); 2]))?;
        for stage in 1..=4 {
            value =
                self.add_basic_block(value, &format!("layer{stage}.0"), if stage == 1 { 1 } else { 2 })?;
            value = self.add_basic_block(value, &format!("layer{stage}.1"), 1)?;
        }
        let shape = self.network.shapes()[value];
        value = self.add_layer(create_average_pool(value, [WindowAxis::new(shape.width as u16, 1, 0); 2]))?;
        let output_layer = Layer::new("dense", &[value], Op::Dense)
            .with_weights(vec![0.0; shape.channels * output_count], vec![0.0; output_count]);
        self.add_layer(output_layer)?;
        Ok(self.network)
    }

    fn add_basic_block(&mut self, input: usize, prefix: &str, stride: u16) -> Result<usize, String> {
        let add_convolution = |builder: &mut Self, input, conv_name: &str, norm_name: &str, axis| {
            builder.add_conv_batch_norm(
                input,
                &format!("{prefix}.{conv_name}"),
                &format!("{prefix}.{norm_name}"),
                axis,
            )
        };
        let mut residual = add_convolution(self, input, "conv1", "bn1", WindowAxis::new(3, stride, 1))?;
        residual = self.add_relu(residual)?;
        residual = add_convolution(self, residual, "conv2", "bn2", WindowAxis::new(3, 1, 1))?;
        let shortcut = match stride {
            1 => input,
            _ => add_convolution(self, input, "downsample.0", "downsample.1", WindowAxis::new(1, stride, 0))?,
        };
        let sum = self.add_layer(Layer::new("add", &[residual, shortcut], Op::Add))?;
        self.add_relu(sum)
    }

    fn add_conv_batch_norm(
        &mut self,
        input: usize,
        conv_name: &str,
        norm_name: &str,
        axis: WindowAxis,
    ) -> Result<usize, String> {
        let mut weights = self.weights_file.read_tensor(&format!("{conv_name}.weight"))?;
        let gains = self.weights_file.read_tensor(&format!("{norm_name}.weight"))?;
        let offsets = self.weights_file.read_tensor(&format!("{norm_name}.bias"))?;
        if self.network.shapes()[input].channels == 1 {
            weights = sum_rgb_kernels(&weights, usize::from(axis.kernel).pow(2));
        }
        let convolution = Layer::new(conv_name, &[input], Op::Convolution { window: [axis; 2], groups: 1 });
        let value = self.add_layer(convolution.with_weights(weights, vec![0.0; gains.len()]))?;
        self.add_layer(Layer::new(norm_name, &[value], Op::Scale).with_weights(gains, offsets))
    }

    fn add_relu(&mut self, input: usize) -> Result<usize, String> {
        self.add_layer(Layer::new("relu", &[input], Op::Function { function: Activation::Relu }))
    }

    fn add_layer(&mut self, layer: Layer) -> Result<usize, String> {
        self.network.push(layer).map_err(|error| error.to_string())
    }
}

/// Returns the kernels for a greyscale input, which is equivalent to an RGB input with three equal channels.
fn sum_rgb_kernels(weights: &[f32], tap_count: usize) -> Vec<f32> {
    weights
        .chunks_exact(3 * tap_count)
        .flat_map(|kernel| {
            (0..tap_count).map(move |tap| kernel[tap..].iter().step_by(tap_count).sum::<f32>())
        })
        .collect()
}
