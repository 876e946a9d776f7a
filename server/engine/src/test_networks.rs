//! Seeded networks for the unit tests.

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use veilray_model::{Layer, Model, Network, Op, Shape, WindowAxis};
use veilray_protocol::{Colour, InputSpec, ModelCard, ModelMetadata, Normalisation, Task};

/// `x^2 / 8 + x / 2`.
pub const QUADRATIC: [f64; 3] = [0.0, 0.5, 0.125];
const INPUT_COUNT: usize = 16;

/// Builds a network on a one-channel square image. Its random weights preserve the variance of their inputs.
pub struct NetworkBuilder {
    pub network: Network,
    pub inputs: Vec<Vec<f32>>,
    rng: ChaCha8Rng,
}

impl NetworkBuilder {
    pub fn new(side: usize) -> Self {
        let mut builder = Self {
            network: Network::new(Shape { channels: 1, height: side, width: side }),
            inputs: Vec::new(),
            rng: ChaCha8Rng::seed_from_u64(1),
        };
        builder.inputs = (0..INPUT_COUNT).map(|_| builder.sample_uniform(side * side, 1.0)).collect();
        builder
    }

    pub fn add_layer(mut self, op: Op, inputs: &[usize]) -> Self {
        self.network.push(Layer::new("test", inputs, op)).unwrap();
        self
    }

    pub fn add_convolution(self, channel_count: usize, axis: WindowAxis) -> Self {
        let fan_in = self.output_shape().channels * usize::from(axis.kernel).pow(2);
        self.add_weighted_layer(Op::Convolution { window: [axis; 2], groups: 1 }, channel_count, fan_in)
    }

    pub fn add_dense(self, output_count: usize) -> Self {
        let fan_in = self.output_shape().element_count();
        self.add_weighted_layer(Op::Dense, output_count, fan_in)
    }

    pub fn add_activation(self, coefficients: &[f64]) -> Self {
        let input = self.network.layers().len();
        self.add_layer(Op::Polynomial { coefficients: coefficients.into() }, &[input])
    }

    pub fn build_model(&self) -> Model {
        let Shape { height, width, .. } = self.network.shapes()[0];
        let output_count = self.output_shape().element_count();
        let metadata = ModelMetadata {
            input: InputSpec {
                height,
                width,
                colour: Colour::Grey,
                normalisation: Normalisation::Standardise,
                trim_borders: false,
                backbone: None,
            },
            task: Task::MultiLabel,
            labels: (0..output_count).map(|label| label.to_string()).collect(),
            thresholds: vec![0.5; output_count],
            card: ModelCard::default(),
        };
        Model::new(metadata, self.network.clone(), self.network.measure_magnitudes(&self.inputs, 0.5))
            .unwrap()
    }

    fn output_shape(&self) -> Shape {
        self.network.shapes()[self.network.layers().len()]
    }

    fn add_weighted_layer(mut self, op: Op, channel_count: usize, fan_in: usize) -> Self {
        let weights = self.sample_uniform(channel_count * fan_in, 1.0 / fan_in as f32);
        let bias = self.sample_uniform(channel_count, 0.01);
        let input = self.network.layers().len();
        self.network.push(Layer::new("test", &[input], op).with_weights(weights, bias)).unwrap();
        self
    }

    fn sample_uniform(&mut self, count: usize, variance: f32) -> Vec<f32> {
        let bound = (3.0 * variance).sqrt();
        (0..count).map(|_| self.rng.random_range(-bound..bound)).collect()
    }
}
