//! AdamW, and its learning-rate schedule.

use std::f32::consts::PI;

use serde::{Deserialize, Serialize};
use veilray_model::{Network, Op};

use crate::parameters::Parameters;

const BETA_1: f32 = 0.9;
const BETA_2: f32 = 0.999;
const ADAM_EPSILON: f32 = 1e-8;
const MAX_GLOBAL_GRAD_NORM: f32 = 1.0;
const WARM_UP_FRACTION: f32 = 0.2;

/// Adam with decoupled weight decay (Loshchilov and Hutter, 2019).
#[derive(Serialize, Deserialize)]
pub(crate) struct AdamW {
    first_moments: Vec<f32>,
    second_moments: Vec<f32>,
    step_count: i32,
}

impl AdamW {
    pub fn new(parameters: &Parameters) -> Self {
        let zeros = vec![0.0; parameters.count_values()];
        Self { first_moments: zeros.clone(), second_moments: zeros, step_count: 0 }
    }

    /// Takes one step along the flat `gradient`, clipped to `MAX_GLOBAL_GRAD_NORM`. Biases and batch norms do not decay.
    pub fn update_parameters(
        &mut self,
        network: &Network,
        parameters: &mut Parameters,
        gradient: &[f32],
        learning_rate: f32,
        weight_decay: f32,
    ) {
        self.step_count += 1;
        let decay_factor = 1.0 - learning_rate * weight_decay;
        for (layer, layer_parameters) in network.layers().iter().zip(&mut parameters.layers) {
            if layer.op != Op::Scale {
                layer_parameters.weights.iter_mut().for_each(|weight| *weight *= decay_factor);
            }
        }
        let gradient_norm = gradient.iter().map(|value| value * value).sum::<f32>().sqrt();
        let clip_factor = (MAX_GLOBAL_GRAD_NORM / gradient_norm).min(1.0);
        let first_bias_correction = 1.0 - BETA_1.powi(self.step_count);
        let second_bias_correction = 1.0 - BETA_2.powi(self.step_count);
        let moments = self.first_moments.iter_mut().zip(&mut self.second_moments);
        for ((parameter, (first_moment, second_moment)), value) in
            parameters.iter_mut().zip(moments).zip(gradient)
        {
            let clipped_value = clip_factor * value;
            *first_moment += (1.0 - BETA_1) * (clipped_value - *first_moment);
            *second_moment += (1.0 - BETA_2) * (clipped_value.powi(2) - *second_moment);
            let denominator = (*second_moment / second_bias_correction).sqrt() + ADAM_EPSILON;
            *parameter -= learning_rate * *first_moment / first_bias_correction / denominator;
        }
    }
}

/// The one-cycle schedule (Smith and Topin, 2019), with a linear warm-up and a cosine decay.
///
/// Returns the fraction of the peak learning rate at `step_number`, counted from 1. With a `step_count` of 9, steps 1,
/// 2 and 6 give 0.5, 1 and 0.5.
pub(crate) fn compute_one_cycle_factor(step_number: usize, step_count: usize) -> f32 {
    let progress = step_number as f32 / (step_count as f32 + 1.0);
    if progress < WARM_UP_FRACTION {
        progress / WARM_UP_FRACTION
    } else {
        (1.0 + (PI * (progress - WARM_UP_FRACTION) / (1.0 - WARM_UP_FRACTION)).cos()) / 2.0
    }
}
