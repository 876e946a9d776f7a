//! Builds a randomly initialised network from the `layers` of a TOML file.

use std::collections::HashMap;

use rand::{Rng, RngExt};
use serde::{Deserialize, Serialize};
use veilray_model::{Layer, MAX_ELEMENT_COUNT, Network, Op, WindowAxis};
use veilray_protocol::InputSpec;

use crate::error::Error;

const MAX_LAYER_WEIGHT_COUNT: usize = 8 * MAX_ELEMENT_COUNT;
/// `x/2 + x^2/8`, in order of increasing degree.
const DEFAULT_ACTIVATION_COEFFICIENTS: [f64; 3] = [0.0, 0.5, 0.125];

/// One entry of `layers`.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum LayerSpec {
    Convolution {
        #[serde(rename = "channels")]
        channel_count: u16,
        #[serde(rename = "kernel")]
        kernel_size: u16,
        stride: Option<u16>,
        #[serde(default)]
        padding: u16,
        dilation: Option<u16>,
        #[serde(rename = "groups")]
        group_count: Option<usize>,
    },
    Dense {
        #[serde(rename = "outputs")]
        output_count: u16,
    },
    #[serde(rename = "norm")]
    BatchNorm {},
    Activation {
        coefficients: Option<Vec<f64>>,
    },
    #[serde(rename = "pool")]
    AveragePool {
        #[serde(rename = "kernel")]
        kernel_size: u16,
        stride: Option<u16>,
        #[serde(default)]
        padding: u16,
    },
    #[serde(rename = "global_pool")]
    GlobalAveragePool {},
    Flatten {},
    /// Labels the current value as `name`.
    #[serde(rename = "mark")]
    Label {
        name: String,
    },
    /// Makes the value labelled `name` the input of the next layer.
    #[serde(rename = "from")]
    Branch {
        name: String,
    },
    /// Adds the value labelled `name` to the current value.
    Add {
        name: String,
    },
}

/// Builds `layers` and a final dense layer of `output_count` logits. Each `Op::Scale` layer represents a batch norm.
pub(crate) fn build_network(
    layers: &[LayerSpec],
    input_spec: &InputSpec,
    output_count: usize,
    rng: &mut impl Rng,
) -> Result<Network, Error> {
    let mut builder = NetworkBuilder {
        network: Network::new(input_spec.into()),
        current_value: 0,
        labelled_values: HashMap::from([("input".into(), 0)]),
    };
    let output_layer = LayerSpec::Dense { output_count: output_count.try_into().unwrap_or(u16::MAX) };
    for spec in layers.iter().chain([&output_layer]) {
        builder.apply_spec(spec, rng)?;
    }
    Ok(builder.network.extract_subnetwork(builder.current_value))
}

pub(crate) fn create_average_pool(input_value: usize, window: [WindowAxis; 2]) -> Layer {
    Layer::new("pool", &[input_value], Op::AveragePool { window, count_include_pad: true, ceil_mode: false })
}

struct NetworkBuilder {
    network: Network,
    /// The index of the value that the next layer reads.
    current_value: usize,
    labelled_values: HashMap<String, usize>,
}

impl NetworkBuilder {
    fn apply_spec(&mut self, spec: &LayerSpec, rng: &mut impl Rng) -> Result<(), Error> {
        let input_value = self.current_value;
        let shape = self.network.shapes()[input_value];
        let layer = match *spec {
            LayerSpec::Convolution { channel_count, kernel_size, stride, padding, dilation, group_count } => {
                let axis = WindowAxis {
                    dilation: dilation.unwrap_or(1),
                    ..WindowAxis::new(kernel_size, stride.unwrap_or(1), padding)
                };
                let groups = group_count.unwrap_or(1);
                let fan_in = shape.channels / groups.max(1) * usize::from(kernel_size).pow(2);
                let op = Op::Convolution { window: [axis; 2], groups };
                let layer = Layer::new("convolution", &[input_value], op);
                self.initialise_weights(layer, channel_count.into(), fan_in, rng)?
            }
            LayerSpec::Dense { output_count } => {
                let layer = Layer::new("dense", &[input_value], Op::Dense);
                self.initialise_weights(layer, output_count.into(), shape.element_count(), rng)?
            }
            LayerSpec::BatchNorm {} => Layer::new("norm", &[input_value], Op::Scale)
                .with_weights(vec![1.0; shape.channels], vec![0.0; shape.channels]),
            LayerSpec::Activation { ref coefficients } => {
                let coefficients = coefficients.as_deref().unwrap_or(&DEFAULT_ACTIVATION_COEFFICIENTS).into();
                Layer::new("activation", &[input_value], Op::Polynomial { coefficients })
            }
            LayerSpec::AveragePool { kernel_size, stride, padding } => {
                let axis = WindowAxis::new(kernel_size, stride.unwrap_or(kernel_size), padding);
                create_average_pool(input_value, [axis; 2])
            }
            LayerSpec::GlobalAveragePool {} => {
                let window = [shape.height, shape.width].map(|side| WindowAxis::new(side as u16, 1, 0));
                create_average_pool(input_value, window)
            }
            LayerSpec::Flatten {} => Layer::new("flatten", &[input_value], Op::Flatten),
            LayerSpec::Add { ref name } => {
                Layer::new("add", &[input_value, self.find_labelled_value(name)?], Op::Add)
            }
            LayerSpec::Branch { ref name } => {
                self.current_value = self.find_labelled_value(name)?;
                return Ok(());
            }
            LayerSpec::Label { ref name } => {
                self.labelled_values.insert(name.clone(), input_value);
                return Ok(());
            }
        };
        self.current_value = self.network.push(layer)?;
        Ok(())
    }

    /// Draws the weights uniformly from `±1/sqrt(fan_in)`, as PyTorch does by default. The bias is zero.
    fn initialise_weights(
        &self,
        layer: Layer,
        output_count: usize,
        fan_in: usize,
        rng: &mut impl Rng,
    ) -> Result<Layer, Error> {
        let weight_count = output_count.saturating_mul(fan_in);
        if weight_count > MAX_LAYER_WEIGHT_COUNT {
            let layer_number = self.get_next_layer_number();
            return Err(Error::TooManyWeights { layer_number, weight_count, limit: MAX_LAYER_WEIGHT_COUNT });
        }
        let bound = (fan_in.max(1) as f32).sqrt().recip();
        let weights = (0..weight_count).map(|_| rng.random_range(-bound..bound)).collect();
        Ok(layer.with_weights(weights, vec![0.0; output_count]))
    }

    fn find_labelled_value(&self, name: &str) -> Result<usize, Error> {
        self.labelled_values.get(name).copied().ok_or_else(|| Error::UnknownLayerLabel {
            layer_number: self.get_next_layer_number(),
            name: name.into(),
        })
    }

    fn get_next_layer_number(&self) -> usize {
        self.network.layers().len() + 1
    }
}
