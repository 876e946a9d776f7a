//! DP-SGD (Abadi et al., 2016), with clipping per privacy unit.
//!
//! Each step takes a Poisson sample of the units, sums their clipped gradients, and adds Gaussian noise with a standard
//! deviation of `noise_multiplier * max_grad_norm`. AdamW only post-processes that sum.
//!
//! With a `max_grad_norm` of 1, a patient whose two images have gradients `(3, 4)` and `(0, 0.2)` contributes the mean
//! of `(0.6, 0.8)` and `(0, 0.2)`.

use std::time::{Duration, Instant};

use rand::RngExt;
use rayon::prelude::*;
use veilray_datasets::ProgressStage;
use veilray_model::Network;

use super::units::{UnitImages, average_per_unit, split_into_microbatches, subsample_unit};
use crate::autodiff::{LabelledInput, LossFunction, compute_per_example_gradients};
use crate::error::Error;
use crate::job::TrainingJob;
use crate::optimiser::{AdamW, compute_one_cycle_factor};
use crate::parameters::Parameters;
use crate::privacy::{
    SubsampledGaussian, accumulate_vector, add_gaussian_noise, clip_and_scale, create_secret_rng,
};

struct GradientAggregator<'a> {
    job: &'a TrainingJob<'a>,
    loss_function: LossFunction,
    /// For a single-label task, each class's weight, scaled to at most 1. Clipping would cancel a weight in the loss.
    post_clip_weights: Option<Vec<f32>>,
    gradient_length: usize,
}

/// Trains `parameters` in place, and returns the duration of all steps.
pub(super) fn run_dp_sgd(
    job: &TrainingJob,
    units: &[UnitImages],
    parameters: &mut Parameters,
    class_weights: Vec<f32>,
    mechanism: SubsampledGaussian,
) -> Result<Duration, Error> {
    let config = &job.config.dp_sgd;
    let step_count = mechanism.step_count as usize;
    let noise_std_dev = mechanism.noise_multiplier * f64::from(config.max_grad_norm);
    let aggregator = GradientAggregator::new(job, class_weights);
    let mut optimiser = AdamW::new(parameters);
    let mut rng = create_secret_rng()?;
    let stage = ProgressStage::start(job.observer, "step", step_count);
    let start_time = Instant::now();
    for step_number in 1..=step_count {
        let sampled_units: Vec<_> = units.iter().filter(|_| rng.random_bool(mechanism.sample_rate)).collect();
        let batch: Vec<_> = sampled_units.into_iter().map(|unit| subsample_unit(unit, &mut rng)).collect();
        let sum = aggregator.sum_clipped_gradients(parameters, &batch)?;
        let gradient =
            insert_batch_norm_zeros(&job.network, add_gaussian_noise(&sum, noise_std_dev, &mut rng));
        let learning_rate = config.learning_rate * compute_one_cycle_factor(step_number, step_count);
        optimiser.update_parameters(&job.network, parameters, &gradient, learning_rate, config.weight_decay);
        stage.advance(1);
    }
    Ok(start_time.elapsed())
}

impl<'a> GradientAggregator<'a> {
    fn new(job: &'a TrainingJob, class_weights: Vec<f32>) -> Self {
        let is_multi_label = job.is_multi_label();
        let max_weight = class_weights.iter().copied().fold(0.0, f32::max);
        let post_clip_weights =
            (!is_multi_label).then(|| class_weights.iter().map(|weight| weight / max_weight).collect());
        let loss_function = LossFunction {
            is_multi_label,
            class_weights: if is_multi_label { class_weights } else { vec![1.0; class_weights.len()] },
            logit_penalty: job.config.optimiser.logit_penalty,
        };
        let linear_layers = job.network.layers().iter().filter(|layer| layer.has_weight_matrix());
        let gradient_length = linear_layers.map(|layer| layer.weights.len() + layer.bias.len()).sum();
        Self { job, loss_function, post_clip_weights, gradient_length }
    }

    /// Each unit contributes the mean of its images' clipped gradients, whose norm is at most `max_grad_norm`.
    fn sum_clipped_gradients(
        &self,
        parameters: &Parameters,
        units: &[UnitImages],
    ) -> Result<Vec<f64>, Error> {
        let TrainingJob { config, network, sources, class_indices, .. } = self.job;
        let add_microbatch = |mut sum: Vec<f64>, units: &[UnitImages]| {
            let mut rng = create_secret_rng()?;
            let create_example = |&image_index: &usize| LabelledInput {
                input: sources[image_index].generate_input(config, &mut rng),
                targets: self.job.encode_targets(image_index),
            };
            let batch: Vec<_> = units.iter().flatten().map(create_example).collect();
            let mut gradients =
                compute_per_example_gradients(network, parameters, &batch, &self.loss_function);
            let clip_next_gradient = |image_index: usize| {
                let weight = self
                    .post_clip_weights
                    .as_ref()
                    .map_or(1.0, |weights| weights[class_indices[image_index][0]]);
                clip_and_scale(
                    gradients.next().expect("one gradient per image"),
                    config.dp_sgd.max_grad_norm,
                    weight,
                )
            };
            for unit_gradient in average_per_unit(units, clip_next_gradient) {
                accumulate_vector(&mut sum, &unit_gradient);
            }
            Ok(sum)
        };
        let create_zeros = || vec![0.0; self.gradient_length];
        let add_sums = |a: Vec<f64>, b: Vec<f64>| Ok(a.iter().zip(b).map(|(a, b)| a + b).collect());
        split_into_microbatches(units)
            .try_fold(create_zeros, add_microbatch)
            .try_reduce(create_zeros, add_sums)
    }
}

/// Extends a gradient over the linear layers to all parameters, with zeros that keep the batch norms frozen.
fn insert_batch_norm_zeros(network: &Network, linear_gradient: Vec<f32>) -> Vec<f32> {
    let mut values = linear_gradient.into_iter();
    let mut gradient = Vec::new();
    for layer in network.layers() {
        let parameter_count = layer.weights.len() + layer.bias.len();
        if layer.has_weight_matrix() {
            gradient.extend(values.by_ref().take(parameter_count));
        } else {
            gradient.extend(std::iter::repeat_n(0.0, parameter_count));
        }
    }
    gradient
}
