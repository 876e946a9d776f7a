//! A network's trainable parameters, apart from its structure.

use serde::{Deserialize, Serialize};
use veilray_model::{Layer, Network};

/// One layer's parameters. For a batch norm, `weights` holds each channel's gain.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct LayerParameters {
    pub weights: Vec<f32>,
    pub bias: Vec<f32>,
}

/// Every layer's parameters.
///
/// A flat vector over them, such as a gradient, is ordered by layer, with each layer's weights before its bias.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Parameters {
    pub layers: Vec<LayerParameters>,
}

impl Parameters {
    pub fn from_network(network: &Network) -> Self {
        let copy_parameters =
            |layer: &Layer| LayerParameters { weights: layer.weights.clone(), bias: layer.bias.clone() };
        Self { layers: network.layers().iter().map(copy_parameters).collect() }
    }

    /// Returns the layers of `network` with these parameters.
    pub fn into_layers(self, network: &Network) -> Vec<Layer> {
        let layers = network.layers().iter().cloned().zip(self.layers);
        layers.map(|(layer, parameters)| layer.with_weights(parameters.weights, parameters.bias)).collect()
    }

    pub fn count_values(&self) -> usize {
        self.layers.iter().map(|layer| layer.weights.len() + layer.bias.len()).sum()
    }

    /// Iterates in the order of a flat vector.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut f32> {
        self.layers.iter_mut().flat_map(|layer| layer.weights.iter_mut().chain(&mut layer.bias))
    }
}
