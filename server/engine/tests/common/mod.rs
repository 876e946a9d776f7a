//! Seeded networks with every layer that the compiler accepts, and the comparison of logits.
#![allow(dead_code)]

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use veilray_model::{Layer, Model, Network, Op, Shape, WindowAxis};
use veilray_protocol::{
    Colour, InputSpec, ModelCard, ModelMetadata, Normalisation, Task, compute_logit_tolerance,
};

pub const SQUARE: [f64; 3] = [0.0, 0.0, 1.0];
/// `x^2 / 8 + x / 2`.
pub const QUADRATIC: [f64; 3] = [0.0, 0.5, 0.125];
const INPUT_COUNT: usize = 3;

/// Asserts that each of `actual` is within the documented tolerance of `expected`, and returns the largest error.
#[track_caller]
pub fn assert_logits_match(actual: &[f64], expected: &[f64]) -> f64 {
    assert_eq!(actual.len(), expected.len());
    let errors = actual.iter().zip(expected).map(|(actual, expected)| (actual - expected).abs());
    let max_error = errors.max_by(f64::total_cmp).unwrap();
    assert!(max_error <= compute_logit_tolerance(expected), "{actual:?}; expected {expected:?}");
    max_error
}

/// The labels are "0", "1" and so on.
pub fn create_metadata(
    input_shape: Shape,
    task: Task,
    label_count: usize,
    thresholds: &[f64],
) -> ModelMetadata {
    ModelMetadata {
        input: InputSpec {
            height: input_shape.height,
            width: input_shape.width,
            colour: if input_shape.channels == 1 { Colour::Grey } else { Colour::Rgb },
            normalisation: Normalisation::Standardise,
            trim_borders: false,
            backbone: None,
        },
        task,
        labels: (0..label_count).map(|label| label.to_string()).collect(),
        thresholds: thresholds.into(),
        card: ModelCard::default(),
    }
}

/// Appends layers with random weights. A batch norm before each activation keeps the values in range.
pub struct NetworkBuilder {
    pub network: Network,
    pub rng: ChaCha8Rng,
    pub inputs: Vec<Vec<f32>>,
    /// The fraction of weights that are exactly zero.
    pub sparsity: f64,
}

impl NetworkBuilder {
    pub fn new(seed: u64, channels: usize, height: usize, width: usize) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let shape = Shape { channels, height, width };
        let inputs = (0..INPUT_COUNT)
            .map(|_| (0..shape.element_count()).map(|_| rng.random_range(-1.0..1.0)).collect())
            .collect();
        Self { network: Network::new(shape), rng, inputs, sparsity: 0.0 }
    }

    pub fn get_output_value(&self) -> usize {
        self.network.layers().len()
    }

    pub fn get_output_shape(&self) -> Shape {
        self.network.shapes()[self.get_output_value()]
    }

    /// Appends a layer with no weights.
    pub fn add_layer(&mut self, op: Op) -> &mut Self {
        self.add_weighted_layer(op, 0, 0)
    }

    /// Adds the value `shortcut` to the output.
    pub fn add_shortcut(&mut self, shortcut: usize) -> &mut Self {
        self.push_layer(Layer::new("test", &[shortcut, self.get_output_value()], Op::Add))
    }

    pub fn add_convolution(&mut self, channels: usize, window: [WindowAxis; 2], groups: usize) -> &mut Self {
        let fan_in =
            self.get_output_shape().channels / groups * usize::from(window[0].kernel * window[1].kernel);
        self.add_weighted_layer(Op::Convolution { window, groups }, channels, fan_in)
    }

    /// Appends a flatten and a dense layer.
    pub fn add_dense(&mut self, output_count: usize) -> &mut Self {
        let fan_in = self.get_output_shape().element_count();
        self.add_layer(Op::Flatten).add_weighted_layer(Op::Dense, output_count, fan_in)
    }

    /// Appends a batch norm whose output has a root mean square of about `magnitude`.
    pub fn add_batch_norm(&mut self, magnitude: f64) -> &mut Self {
        let input = self.get_output_value();
        let gain = (magnitude / self.network.measure_magnitudes(&self.inputs, 1.0)[input].max(0.01)) as f32;
        let channels = 0..self.get_output_shape().channels;
        let weights = channels.clone().map(|_| gain * self.rng.random_range(0.7..1.3)).collect();
        let bias = channels.map(|_| self.rng.random_range(-0.2..0.2)).collect();
        self.push_layer(Layer::new("norm", &[input], Op::Scale).with_weights(weights, bias))
    }

    /// Appends a batch norm and a polynomial.
    pub fn add_activation(&mut self, coefficients: &[f64]) -> &mut Self {
        self.add_batch_norm(0.7).add_layer(Op::Polynomial { coefficients: coefficients.into() })
    }

    pub fn build_model(&self) -> Model {
        let label_count = self.network.output_count();
        let metadata =
            create_metadata(self.network.shapes()[0], Task::MultiLabel, label_count, &vec![0.5; label_count]);
        Model::new(metadata, self.network.clone(), self.network.measure_magnitudes(&self.inputs, 0.5))
            .unwrap()
    }

    fn add_weighted_layer(&mut self, op: Op, channels: usize, fan_in: usize) -> &mut Self {
        let mut sample_weight = |bound: f32| {
            if self.rng.random_bool(self.sparsity) { 0.0 } else { self.rng.random_range(-bound..bound) }
        };
        let weights = (0..channels * fan_in).map(|_| sample_weight((3.0 / fan_in as f32).sqrt())).collect();
        let bias = (0..channels).map(|_| sample_weight(0.3)).collect();
        self.push_layer(Layer::new("test", &[self.get_output_value()], op).with_weights(weights, bias))
    }

    /// Skips a layer whose random window does not fit its input.
    fn push_layer(&mut self, layer: Layer) -> &mut Self {
        if let Err(error) = self.network.push(layer) {
            assert!(error.to_string().contains("window"), "{error}");
        }
        self
    }
}
