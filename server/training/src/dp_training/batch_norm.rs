//! Private initialisation of batch norms.
//!
//! A batch norm in training mode would let one image affect the others' gradients. So each is set once, from noisy
//! statistics of the untrained network, and then frozen.

use rayon::prelude::*;
use veilray_evaluation::synthetic;
use veilray_model::Op;

use super::units::{UnitImages, average_per_unit, split_into_microbatches, subsample_unit};
use crate::autodiff::compute_activations;
use crate::error::Error;
use crate::job::TrainingJob;
use crate::parameters::{LayerParameters, Parameters};
use crate::privacy::{GaussianMechanism, create_secret_rng};

const SYNTHETIC_INPUT_COUNT: usize = 32;
/// Bounds on the variance, in units of the mean square of the activations on synthetic inputs.
const MIN_VARIANCE: f32 = 0.03;
const MAX_VARIANCE: f32 = 2.0;

/// Returns the initial parameters, in which each batch norm centres every channel and scales their pooled variance to 1.
pub(super) fn initialise_batch_norms(
    job: &TrainingJob,
    units: &[UnitImages],
    mechanism: GaussianMechanism,
) -> Result<Parameters, Error> {
    let TrainingJob { network, config, sources, .. } = job;
    let mut parameters = Parameters::from_network(network);
    let layer_indices: Vec<_> =
        (0..network.layers().len()).filter(|&index| network.layers()[index].op == Op::Scale).collect();
    let mut rng = create_secret_rng()?;
    let units: Vec<_> = units.iter().map(|unit| subsample_unit(unit, &mut rng)).collect();
    let synthetic_inputs = synthetic::generate_inputs(&job.metadata.input, SYNTHETIC_INPUT_COUNT);
    for (&layer_index, mechanism) in layer_indices.iter().zip(mechanism.split_evenly(layer_indices.len())) {
        let value_index = network.layers()[layer_index].inputs[0];
        let channel_count = network.shapes()[value_index].channels;
        let reference = compute_activations(network, &parameters, &synthetic_inputs, value_index).concat();
        let reference_rms = (reference.iter().map(|value| value * value).sum::<f32>()
            / reference.len() as f32)
            .sqrt()
            .max(f32::EPSILON);
        let measure_microbatch = |units: &[UnitImages]| {
            let mut rng = create_secret_rng()?;
            let inputs: Vec<_> = units
                .iter()
                .flatten()
                .map(|&index| sources[index].generate_input(config, &mut rng))
                .collect();
            let mut activations = compute_activations(network, &parameters, &inputs, value_index).into_iter();
            let measure_next_image = |_| {
                compute_moments(
                    &activations.next().expect("one entry per image"),
                    channel_count,
                    reference_rms,
                )
            };
            Ok(average_per_unit(units, measure_next_image).collect::<Vec<_>>())
        };
        let microbatches: Vec<_> =
            split_into_microbatches(&units).map(measure_microbatch).collect::<Result<_, Error>>()?;
        let unit_moments = microbatches.concat();

        let [mean_mechanism, variance_mechanism] = mechanism.split_by_weights([4.0, 1.0]);
        let unit_means = unit_moments.iter().map(|moments| moments[..channel_count].into());
        let centres =
            mean_mechanism.release_mean(channel_count, (channel_count as f32).sqrt(), unit_means)?;
        // E[(x - c)^2] = E[x^2] + c (c - 2 E[x]), averaged over the channels.
        let unit_variances = unit_moments.iter().map(|moments| {
            let correction: f32 =
                moments.iter().zip(&centres).map(|(mean, centre)| centre * (centre - 2.0 * mean)).sum();
            vec![moments[channel_count] + correction / channel_count as f32]
        });
        let std_dev =
            variance_mechanism.release_mean(1, MAX_VARIANCE, unit_variances)?[0].max(MIN_VARIANCE).sqrt();
        parameters.layers[layer_index] = LayerParameters {
            weights: vec![1.0 / (reference_rms * std_dev); channel_count],
            bias: centres.iter().map(|centre| -centre / std_dev).collect(),
        };
    }
    Ok(parameters)
}

/// Returns each channel's mean, followed by the mean square over all channels, of `activations / reference_rms`.
fn compute_moments(activations: &[f32], channel_count: usize, reference_rms: f32) -> Vec<f32> {
    let means = activations
        .chunks(activations.len() / channel_count)
        .map(|plane| plane.iter().sum::<f32>() / plane.len() as f32 / reference_rms);
    let square_sum: f32 = activations.iter().map(|value| (value / reference_rms).powi(2)).sum();
    means.chain([square_sum / activations.len() as f32]).collect()
}
