//! The statistics of batch normalisation (Ioffe and Szegedy, 2015).

use serde::{Deserialize, Serialize};
use veilray_model::{Layer, Network, Op};

use crate::parameters::Parameters;

pub(crate) const BATCH_NORM_EPSILON: f32 = 1e-5;
const BATCH_NORM_MOMENTUM: f32 = 0.02;

/// Each channel's mean and variance at one layer's input. Empty unless the layer is a batch norm.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct ChannelStatistics {
    pub means: Vec<f32>,
    pub variances: Vec<f32>,
}

/// The moving averages of every layer's batch statistics.
#[derive(Serialize, Deserialize)]
pub(crate) struct RunningStatistics {
    layers: Vec<ChannelStatistics>,
    batch_count: usize,
}

impl RunningStatistics {
    pub fn new(network: &Network) -> Self {
        let create_zeros = |layer: &Layer| {
            let channel_count = if layer.op == Op::Scale { layer.bias.len() } else { 0 };
            ChannelStatistics { means: vec![0.0; channel_count], variances: vec![0.0; channel_count] }
        };
        Self { layers: network.layers().iter().map(create_zeros).collect(), batch_count: 0 }
    }

    /// Keeps a cumulative average for the first `1 / BATCH_NORM_MOMENTUM` batches, and an exponential one after.
    pub fn add_batch(&mut self, batch_statistics: &[ChannelStatistics]) {
        self.batch_count += 1;
        let weight = BATCH_NORM_MOMENTUM.max(1.0 / self.batch_count as f32);
        for (running, batch) in self.layers.iter_mut().zip(batch_statistics) {
            let averages = running.means.iter_mut().chain(&mut running.variances);
            for (average, value) in averages.zip(batch.means.iter().chain(&batch.variances)) {
                *average += weight * (value - *average);
            }
        }
    }

    /// Returns `parameters` for inference, in which each batch norm is the affine map that these statistics give.
    pub fn freeze_batch_norms(&self, parameters: &Parameters) -> Parameters {
        let mut frozen = parameters.clone();
        for (layer, statistics) in frozen.layers.iter_mut().zip(&self.layers) {
            for (channel, (mean, variance)) in statistics.means.iter().zip(&statistics.variances).enumerate()
            {
                layer.weights[channel] /= (variance + BATCH_NORM_EPSILON).sqrt();
                layer.bias[channel] -= mean * layer.weights[channel];
            }
        }
        frozen
    }
}
