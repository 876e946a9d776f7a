//! Chooses every scale.
//!
//! A scale maps a typical value to an integer of a chosen bit length. A longer integer has less relative noise, but
//! leaves fewer bits for the next stage's weights. An intermediate value may exceed the modulus, because the
//! arithmetic is modular: only the answer has to fit.

use std::sync::Arc;

use veilray_ckks::RingParameters;
use veilray_protocol::{ANSWER_SCALE_RANGE, MIN_CHECK_SLOT_COUNT, QUERY_SCALE_RANGE};

use super::activation::Polynomial;
use super::lowering::{Source, Stage};
use super::noise::{NoiseModel, TensorEstimate};
use super::search::Packing;

const QUERY_BITS: f64 = 33.0;
const SQUARE_BITS: f64 = 34.5;
const POLYNOMIAL_BITS: f64 = 34.0;
/// The bit lengths tried for the last stage's inputs. Its weights have the fewest bits, so the choice matters most
/// there.
const LAST_INPUT_BITS: std::ops::RangeInclusive<u8> = 24..=34;
/// The weight of the variance that the last stage adds, which grows fastest on unusual images.
const LAST_STAGE_WEIGHT: f64 = 32.0;
/// The logits' absolute values may sum to this, or to `RANGE_MARGIN` times their typical sum if more.
const MIN_RANGE: f64 = 8192.0;
const RANGE_MARGIN: f64 = 64.0;
/// A coefficient is an average over one period, so a longer period holds the same range at a finer scale.
const MIN_ANSWER_PERIOD: usize = 64;
/// The corresponding range for the mean absolute value of one logit over a cohort, which outliers barely affect.
const MIN_COHORT_RANGE: f64 = 64.0;
const COHORT_RANGE_MARGIN: f64 = 8.0;

/// One stage's scales, and the noise that they leave.
pub(crate) struct StageScales {
    /// The scale of each term's input.
    pub inputs: Vec<f64>,
    /// The scale of the affine map's output.
    pub affine: f64,
    /// The noise variance of that output.
    pub affine_variance: f64,
    /// The estimate after the activation.
    pub result: TensorEstimate,
    /// The fraction of the result's noise variance that this stage adds.
    pub added_variance_fraction: f64,
}

pub(crate) fn query_scale(magnitude: f64) -> f64 {
    (QUERY_BITS.exp2() / magnitude).clamp(*QUERY_SCALE_RANGE.start(), *QUERY_SCALE_RANGE.end())
}

pub(crate) fn answer_period(output_count: usize) -> usize {
    (output_count + MIN_CHECK_SLOT_COUNT).next_power_of_two().max(MIN_ANSWER_PERIOD)
}

/// The scale of an answer for one image.
pub(crate) fn answer_scale(ring: &RingParameters, output_count: usize, magnitude: f64) -> f64 {
    let range = (RANGE_MARGIN * output_count as f64 * magnitude).max(MIN_RANGE);
    max_scale_for_mean(ring, range / answer_period(output_count) as f64)
}

/// The scale of an answer for a cohort, whose unused slots hold `zero_input_logits`.
pub(crate) fn cohort_scale(ring: &RingParameters, magnitude: f64, zero_input_logits: &[f64]) -> f64 {
    let typical = zero_input_logits.iter().fold(magnitude, |largest, logit| largest.max(logit.abs()));
    max_scale_for_mean(ring, (COHORT_RANGE_MARGIN * typical).max(MIN_COHORT_RANGE))
}

/// The largest scale at which one prime holds slots whose absolute values average `mean`.
fn max_scale_for_mean(ring: &RingParameters, mean: f64) -> f64 {
    (ring.modulus(0..1) / 2.0 / mean).clamp(*ANSWER_SCALE_RANGE.start(), *ANSWER_SCALE_RANGE.end())
}

/// Chooses the scales that minimise the noise in the logits, for an input of typical `magnitude`.
pub(crate) fn choose_scales(
    ring: &RingParameters,
    stages: &[Stage],
    packings: &[Arc<Packing>],
    magnitude: f64,
    answer_scale: f64,
) -> Vec<StageScales> {
    let scale = query_scale(magnitude);
    let query = TensorEstimate {
        scale,
        magnitude,
        variance: NoiseModel { ring }.encryption_variance() / scale.powi(2),
    };
    let objective = |scales: &[StageScales]| {
        scales.last().map_or(0.0, |last| {
            last.result.variance * (1.0 + LAST_STAGE_WEIGHT * last.added_variance_fraction)
        })
    };
    let options =
        LAST_INPUT_BITS.map(|bits| propagate_noise(ring, stages, packings, query, bits.into(), answer_scale));
    options.min_by(|a, b| objective(a).total_cmp(&objective(b))).expect("the range is not empty")
}

fn propagate_noise(
    ring: &RingParameters,
    stages: &[Stage],
    packings: &[Arc<Packing>],
    query: TensorEstimate,
    last_bits: f64,
    answer_scale: f64,
) -> Vec<StageScales> {
    let noise_model = NoiseModel { ring };
    let mut chosen = Vec::<StageScales>::new();
    for (index, (stage, packing)) in stages.iter().zip(packings).enumerate() {
        let get_estimate =
            |source: &Source| if let Source::Stage(index) = source { chosen[*index].result } else { query };
        let inputs: Vec<_> = stage.affine.terms.keys().map(get_estimate).collect();
        let bits = |activation: &Polynomial| match activation.is_monic_quadratic() {
            _ if stages[stages.len() - 1].affine.terms.contains_key(&Source::Stage(index)) => last_bits,
            true => SQUARE_BITS,
            false => POLYNOMIAL_BITS,
        };
        let (magnitude, scale) = match &stage.activation {
            Some(activation) => (activation.magnitude, bits(activation).exp2() / activation.magnitude),
            None => (stage.magnitude, answer_scale),
        };
        let level = packing.schedule.level() - 1;
        let affine =
            stage.activation.as_ref().map_or(scale, |activation| activation.input_scale(ring, level, scale));
        let mut variance = noise_model.estimate_affine(stage, packing, &inputs, affine);
        let affine_variance = variance.total();
        if let Some(activation) = &stage.activation {
            variance.input *= activation.noise_gain();
            variance.added = variance.added * activation.noise_gain()
                + noise_model.estimate_activation(activation, packing, scale);
        }
        let result = TensorEstimate { scale, magnitude, variance: variance.total() };
        let inputs = inputs.iter().map(|input| input.scale).collect();
        chosen.push(StageScales {
            inputs,
            affine,
            affine_variance,
            result,
            added_variance_fraction: variance.added / result.variance,
        });
    }
    chosen
}
