//! A validated graph of layers, and its plaintext forward pass.
//!
//! A *value* is a tensor in the graph: 0 is the input, and `n` is the output of the `n`th layer.

mod layer;
mod shape;

pub use layer::{Activation, Layer, LayerShapes, Op, evaluate_polynomial, trim_leading_zeros};
use rayon::prelude::*;
pub use shape::{Shape, WindowAxis};

use crate::error::ModelError;
use crate::limits::{MAX_ELEMENT_COUNT, MAX_LAYER_COUNT, MAX_PLAINTEXT_PRODUCT_COUNT};

/// Layers in topological order. The last one produces the output.
#[derive(Debug, Clone, PartialEq)]
pub struct Network {
    layers: Vec<Layer>,
    shapes: Vec<Shape>,
}

impl Network {
    /// A network with no layers yet.
    pub fn new(input: Shape) -> Self {
        Self { layers: Vec::new(), shapes: vec![input] }
    }

    /// Validates and appends a layer. Returns the value number of its output.
    pub fn push(&mut self, layer: Layer) -> Result<usize, ModelError> {
        let value = self.shapes.len();
        if value > MAX_LAYER_COUNT {
            return Err(ModelError::InvalidLayerCount { layer_count: value });
        }
        let label = format_layer_label(value, &layer);
        let reject = |reason| ModelError::InvalidLayer { layer: label.clone(), reason };
        let inputs: Option<Vec<_>> =
            layer.inputs.iter().map(|&input| self.shapes.get(input).copied()).collect();
        let inputs = inputs.ok_or_else(|| {
            reject(format!("reads values {:?}; expected numbers below {value}", layer.inputs))
        })?;
        let shape = layer.infer_output_shape(&inputs).map_err(reject)?;
        if !(1..=MAX_ELEMENT_COUNT).contains(&shape.element_count()) {
            return Err(reject(format!(
                "has an output of {shape} values; expected 1 to {MAX_ELEMENT_COUNT}"
            )));
        }
        let product_count = shape.element_count().saturating_mul(layer.fan_in());
        if product_count > MAX_PLAINTEXT_PRODUCT_COUNT {
            return Err(reject(format!(
                "is too large: it has {product_count} products and the limit is {MAX_PLAINTEXT_PRODUCT_COUNT}; \
                 use fewer channels, or a larger stride earlier"
            )));
        }
        if !layer.is_finite() {
            return Err(ModelError::NonFiniteWeights { layer: label });
        }
        self.layers.push(layer);
        self.shapes.push(shape);
        Ok(value)
    }

    /// The layers.
    pub fn layers(&self) -> &[Layer] {
        &self.layers
    }

    /// The shape of the input, then of each layer's output.
    pub fn shapes(&self) -> &[Shape] {
        &self.shapes
    }

    /// The number of logits.
    pub fn output_count(&self) -> usize {
        self.shapes[self.layers.len()].element_count()
    }

    /// Describes the layer that produces `value`, for error messages.
    pub fn describe_layer(&self, value: usize) -> String {
        value
            .checked_sub(1)
            .map_or("the input".into(), |index| format_layer_label(value, &self.layers[index]))
    }

    /// Returns, for the input and each layer, whether `value` depends on it.
    pub fn find_live_values(&self, value: usize) -> Vec<bool> {
        let mut is_live = vec![false; value + 1];
        is_live[value] = true;
        for (index, layer) in self.layers[..value].iter().enumerate().rev() {
            if is_live[index + 1] {
                layer.inputs.iter().for_each(|&input| is_live[input] = true);
            }
        }
        is_live
    }

    /// Returns the subnetwork that `value` depends on, with `value` as its output.
    pub fn extract_subnetwork(&self, value: usize) -> Self {
        let is_live = self.find_live_values(value);
        let renumber_input = |input: &usize| is_live[..*input].iter().filter(|&&is_live| is_live).count();
        let mut network = Self::new(self.shapes[0]);
        for (index, layer) in self.layers[..value].iter().enumerate().filter(|(index, _)| is_live[index + 1])
        {
            network
                .layers
                .push(Layer { inputs: layer.inputs.iter().map(renumber_input).collect(), ..layer.clone() });
            network.shapes.push(self.shapes[index + 1]);
        }
        network
    }

    /// Computes every value on plaintext: the input, and then each layer's output.
    ///
    /// # Panics
    ///
    /// If the length of `input` is not the input shape's element count.
    pub fn compute_all_values(&self, input: &[f32]) -> Vec<Vec<f64>> {
        assert_eq!(
            input.len(),
            self.shapes[0].element_count(),
            "the input's length does not match the network"
        );
        let mut values: Vec<Vec<f64>> = vec![input.iter().map(|&x| x.into()).collect()];
        for (layer, &shape) in self.layers.iter().zip(&self.shapes[1..]) {
            let operands: Vec<_> = layer.inputs.iter().map(|&input| &values[input][..]).collect();
            values.push(
                layer.forward(LayerShapes { input: self.shapes[layer.inputs[0]], output: shape }, &operands),
            );
        }
        values
    }

    /// Computes the logits on plaintext.
    pub fn forward(&self, input: &[f32]) -> Vec<f64> {
        self.compute_all_values(input).pop().expect("the input is always a value")
    }

    /// Measures the typical magnitude of every value: a `quantile`, over `inputs`, of its root mean square. The
    /// compiler derives every scale from these.
    pub fn measure_magnitudes(&self, inputs: &[Vec<f32>], quantile: f64) -> Vec<f64> {
        let compute_rms =
            |values: &Vec<f64>| (values.iter().map(|x| x * x).sum::<f64>() / values.len() as f64).sqrt();
        let magnitudes: Vec<Vec<_>> = inputs
            .par_iter()
            .map(|input| self.compute_all_values(input).iter().map(compute_rms).collect())
            .collect();
        let select_quantile = |value: usize| {
            let mut magnitudes: Vec<_> =
                magnitudes.iter().map(|magnitudes| magnitudes[value].abs()).collect();
            magnitudes.sort_by(f64::total_cmp);
            magnitudes[((magnitudes.len() - 1) as f64 * quantile).round() as usize]
        };
        (0..self.shapes.len()).map(select_quantile).collect()
    }
}

fn format_layer_label(value: usize, layer: &Layer) -> String {
    format!("layer {value} ({})", layer.name.escape_debug())
}
