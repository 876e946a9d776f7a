//! The comparisons of one verdict-only model.
//!
//! The network outputs affine *values* of its logits: those to compare, followed by random linear combinations of
//! them. An overflow test checks that each combination is near zero. If any logit exceeds the sign evaluator's
//! range, each combination is spread over the whole torus, so all tests pass only by chance. Each compared
//! value is also tested against the model's accepted logit range.

use rayon::prelude::*;
use veilray_protocol::comparison::{
    CompressedLweCiphertext, IN_RANGE_PLAINTEXT, PLAINTEXT_MODULUS, UNCERTAIN_PLAINTEXT,
};
use veilray_protocol::{Digest, LogitRange, ModelMetadata, Task};

use crate::keys::{LweSample, TfheKeys};
use crate::sign::{PHASE_NOISE_BOUND, SignEvaluator};
use crate::window::{WindowTest, plan_range_tests};

/// A verdict equals the plaintext network's whenever the logit is further than this from a threshold.
pub const RESOLUTION: f64 = 0.1;
/// Values whose absolute values sum to at most this always pass the overflow tests.
const GUARANTEED_RANGE: f64 = 200.0;
/// An overflow passes all tests with a probability below two to the minus this power.
const MISSED_OVERFLOW_BITS: f64 = 20.0;
/// The maximum number of inputs of an AND that one bootstrap can evaluate.
const MAX_AND_INPUTS: usize = 12;
/// Thresholds of 0 and 1 have infinite log-odds.
const MAX_THRESHOLD_LOGIT: f64 = 50.0;
/// The unit of a sign evaluation's stage outputs. They sum to at most 7 units, which is under half the torus.
const STAGE_AMPLITUDE: f64 = 1.0 / 16.0;
/// The torus distance between consecutive integers of the result.
const RESULT_UNIT: f64 = 1.0 / PLAINTEXT_MODULUS as f64;

/// A model's comparisons.
pub struct Circuit {
    kind: ComparisonKind,
    sign_evaluator: SignEvaluator,
    /// For each value, one weight per logit and then a constant.
    rows: Vec<Vec<f64>>,
    overflow_test_count: usize,
    /// The maximum absolute phase that passes an overflow test.
    overflow_window: f64,
    range_tests: Vec<WindowTest>,
}

enum ComparisonKind {
    /// Compares the single value with both ends of an uncertain band of this half-width, which may be wide.
    Binary(f64),
    /// Compares each value with the sign evaluator's dead zone.
    MultiLabel,
    /// Compares each value with every other.
    Argmax,
}

impl Circuit {
    /// Plans the comparisons for a model within the protocol's limits. `model_digest` seeds the overflow tests.
    pub fn new(
        metadata: &ModelMetadata,
        logit_count: usize,
        model_digest: Digest,
        accepted_range: LogitRange,
    ) -> Self {
        let log_odds =
            |score: &f64| (score / (1.0 - score)).ln().clamp(-MAX_THRESHOLD_LOGIT, MAX_THRESHOLD_LOGIT);
        let bands = metadata.thresholds.iter().map(|&threshold| metadata.task.get_uncertain_band(threshold));
        let bands: Vec<_> = bands.map(|band| [band.start(), band.end()].map(log_odds)).collect();
        let max_half_width = bands.iter().map(|[low, high]| (high - low) / 2.0).fold(0.0, f64::max);
        let kind = match metadata.task {
            Task::Binary => ComparisonKind::Binary(max_half_width),
            Task::MultiLabel => ComparisonKind::MultiLabel,
            Task::Multiclass => ComparisonKind::Argmax,
        };
        let sign_evaluator =
            SignEvaluator::new(if let ComparisonKind::MultiLabel = kind { max_half_width } else { 0.0 });
        let unit_vector =
            |logit: usize| (0..logit_count).map(|other| f64::from(other == logit)).collect::<Vec<_>>();
        let columns: Vec<_> =
            (0..logit_count).map(|logit| metadata.task.compute_margins(&unit_vector(logit))).collect();
        let row = |value: usize| {
            let centre = bands.get(value).map_or(0.0, |[low, high]| (low + high) / 2.0);
            columns.iter().map(|column| column[value]).chain([-centre]).collect::<Vec<_>>()
        };
        let mut rows: Vec<_> = (0..columns[0].len()).map(row).collect();
        let range_centre = (accepted_range.min + accepted_range.max) / 2.0;
        let range_radius = (accepted_range.max - accepted_range.min) / 2.0;
        let plan_tests = |(value_index, row): (usize, &Vec<f64>)| {
            plan_range_tests(
                value_index,
                range_centre + row[logit_count],
                range_radius,
                sign_evaluator.period,
            )
        };
        let range_tests = rows.iter().enumerate().flat_map(plan_tests).collect();

        // Above this magnitude, one value alone spreads a test's phase over the whole torus.
        let max_magnitude = match kind {
            ComparisonKind::Binary(half_width) => sign_evaluator.max_magnitude - half_width,
            ComparisonKind::MultiLabel => sign_evaluator.max_magnitude,
            ComparisonKind::Argmax => sign_evaluator.max_magnitude / 2.0,
        };
        let overflow_window = GUARANTEED_RANGE / (2.0 * max_magnitude) + PHASE_NOISE_BOUND;
        // The maximum probability that such a phase, with its noise, is inside the window.
        let pass_probability =
            4.0 * (overflow_window + PHASE_NOISE_BOUND) / (1.0 + 2.0 * (overflow_window + PHASE_NOISE_BOUND));
        let overflow_test_count = (MISSED_OVERFLOW_BITS / -pass_probability.log2()).ceil() as usize;
        assert!(
            overflow_test_count <= MAX_AND_INPUTS,
            "{overflow_test_count} overflow tests exceed the limit of {MAX_AND_INPUTS}"
        );
        let mut stream =
            blake3::Hasher::new_derive_key("veilray range tests").update(&model_digest.0).finalize_xof();
        let mut sample_factor = || {
            let mut word = [0; 4];
            stream.fill(&mut word);
            f64::from(i32::from_le_bytes(word)) / 2f64.powi(32) * sign_evaluator.period / max_magnitude
        };
        let mut sample_combination = || {
            let factors: Vec<_> = rows.iter().map(|_| sample_factor()).collect();
            (0..=logit_count)
                .map(|column_index| {
                    rows.iter().zip(&factors).map(|(row, factor)| row[column_index] * factor).sum()
                })
                .collect()
        };
        let combinations: Vec<_> = (0..overflow_test_count).map(|_| sample_combination()).collect();
        rows.extend(combinations);
        Self { kind, sign_evaluator, rows, overflow_test_count, overflow_window, range_tests }
    }

    /// The values that the network must output: for each, one weight per logit and then a constant.
    pub fn rows(&self) -> &[Vec<f64>] {
        &self.rows
    }

    /// The value that corresponds to one full turn of the torus.
    pub fn period(&self) -> f64 {
        self.sign_evaluator.period
    }

    /// Evaluates the range flag and the verdicts. `ring` is a ciphertext under the subring's secret, whose
    /// coefficients at `coefficient_indices` are the values.
    pub fn evaluate(
        &self,
        keys: &TfheKeys,
        ring: &[Vec<u32>; 2],
        coefficient_indices: impl Iterator<Item = usize>,
    ) -> Vec<CompressedLweCiphertext> {
        let values: Vec<_> =
            coefficient_indices.take(self.rows.len()).map(|index| LweSample::extract(ring, index)).collect();
        let compared_values = &values[..values.len() - self.overflow_test_count];
        let (in_range, verdicts) = rayon::join(
            || self.evaluate_range_flag(keys, &values),
            || self.evaluate_verdicts(keys, compared_values),
        );
        std::iter::once(in_range).chain(verdicts).map(|lwe| lwe.compress()).collect()
    }

    fn evaluate_range_flag(&self, keys: &TfheKeys, values: &[LweSample]) -> LweSample {
        let overflow_tests = (values.len() - self.overflow_test_count..values.len()).map(|value_index| {
            WindowTest { value_index, factor: 1, shift: 0.0, half_width: self.overflow_window }
        });
        let tests: Vec<_> = overflow_tests.chain(self.range_tests.iter().copied()).collect();
        let all = evaluate_tests(keys, values, &tests, RESULT_UNIT);
        LweSample::sum([(&all, 1)], f64::from(IN_RANGE_PLAINTEXT - 1) * RESULT_UNIT)
    }

    fn evaluate_verdicts(&self, keys: &TfheKeys, values: &[LweSample]) -> Vec<LweSample> {
        let to_verdict = |signs: &[LweSample]| {
            LweSample::sum(signs.iter().map(|sign| (sign, 1)), f64::from(UNCERTAIN_PLAINTEXT) * RESULT_UNIT)
        };
        match self.kind {
            ComparisonKind::Binary(half_width) => {
                let compare_with_end = |shift: f64| {
                    let shifted = LweSample::sum([(&values[0], 1)], shift / self.period());
                    self.evaluate_sign(keys, &shifted, RESULT_UNIT / 2.0)
                };
                let signs: Vec<_> = [-half_width, half_width].into_par_iter().map(compare_with_end).collect();
                vec![to_verdict(&signs)]
            }
            ComparisonKind::MultiLabel => values
                .par_iter()
                .map(|value| to_verdict(&[self.evaluate_sign(keys, value, RESULT_UNIT)]))
                .collect(),
            ComparisonKind::Argmax => vec![self.evaluate_argmax(keys, values)],
        }
    }

    /// Computes the index plus one of the class that exceeds every other, or zero if near ties form a cycle.
    fn evaluate_argmax(&self, keys: &TfheKeys, values: &[LweSample]) -> LweSample {
        let class_count = values.len();
        let input_amplitude = and_input_amplitude(values.len() - 1);
        let compare_classes = |a: usize, b: usize| {
            self.evaluate_sign(
                keys,
                &LweSample::sum([(&values[a], 1), (&values[b], -1)], 0.0),
                input_amplitude,
            )
        };
        let compare_with_earlier =
            |a: usize| (0..a).into_par_iter().map(|b| compare_classes(a, b)).collect::<Vec<_>>();
        let pairwise_signs: Vec<_> =
            (0..class_count).into_par_iter().with_max_len(1).map(compare_with_earlier).collect();
        let half_code = |class: usize| (class + 1) as f64 * RESULT_UNIT / 2.0;
        let is_maximum = |class: usize| {
            let later = pairwise_signs[class + 1..].iter().map(|row| (&row[class], -1));
            evaluate_and(
                keys,
                pairwise_signs[class].iter().map(|sign| (sign, 1)).chain(later).collect(),
                half_code(class),
            )
        };
        let indicators: Vec<_> = (0..class_count).into_par_iter().map(is_maximum).collect();
        LweSample::sum(
            indicators.iter().map(|indicator| (indicator, 1)),
            (0..class_count).map(half_code).sum(),
        )
    }

    /// Computes `amplitude` times the sign of `value`, or zero inside the dead zone.
    fn evaluate_sign(&self, keys: &TfheKeys, value: &LweSample, amplitude: f64) -> LweSample {
        let stages = self.sign_evaluator.stages.par_iter().with_max_len(1).enumerate();
        let signs = stages.map(|(stage_index, stage)| {
            keys.bootstrap_sign(
                &LweSample::sum([(value, stage.factor)], 0.0),
                stage.dead_zone,
                STAGE_AMPLITUDE * f64::from(1 << stage_index),
            )
        });
        let signs: Vec<_> = signs.collect();
        keys.bootstrap_sign(
            &LweSample::sum(signs.iter().map(|sign| (sign, 1)), 0.0),
            STAGE_AMPLITUDE / 2.0,
            amplitude,
        )
    }
}

/// Computes `amplitude` if all `tests` pass on `values`, and otherwise `-amplitude`. More than [`MAX_AND_INPUTS`] tests
/// are joined in groups.
fn evaluate_tests(keys: &TfheKeys, values: &[LweSample], tests: &[WindowTest], amplitude: f64) -> LweSample {
    let signs: Vec<LweSample> = if tests.len() > MAX_AND_INPUTS {
        let group_amplitude = and_input_amplitude(tests.len().div_ceil(MAX_AND_INPUTS));
        tests
            .par_chunks(MAX_AND_INPUTS)
            .map(|group| evaluate_tests(keys, values, group, group_amplitude))
            .collect()
    } else {
        let evaluate_test = |test: &WindowTest| {
            let shifted = LweSample::sum([(&values[test.value_index], test.factor)], test.shift + 0.25);
            keys.bootstrap_sign(&shifted, 0.25 - test.half_width, and_input_amplitude(tests.len()))
        };
        tests.par_iter().with_max_len(1).map(evaluate_test).collect()
    };
    evaluate_and(keys, signs.iter().map(|sign| (sign, 1)).collect(), amplitude)
}

/// The amplitude of each of `input_count` inputs of an AND, such that all their sums fit in half the torus.
fn and_input_amplitude(input_count: usize) -> f64 {
    0.25 / input_count as f64
}

/// Computes `amplitude` if every input times its factor is positive, and otherwise `-amplitude`.
fn evaluate_and(keys: &TfheKeys, signs: Vec<(&LweSample, i32)>, amplitude: f64) -> LweSample {
    let shift = and_input_amplitude(signs.len()) / 2.0 - 0.25;
    keys.bootstrap_sign(&LweSample::sum(signs, shift), 0.0, amplitude)
}

#[cfg(test)]
mod tests {
    use veilray_protocol::comparison::{
        Decomposition, LWE_DIMENSION, LWE_NOISE_BITS, POLYNOMIAL_SIZE, SUBRING_DEGREE, TfheKeyPart,
    };

    use super::*;

    /// A normal error exceeds this many standard deviations with probability 2^-40.
    const TAIL_DEVIATIONS: f64 = 7.2;

    /// The standard deviation of a key switch and of the modulus switch after it, from tfhe's parameters.
    fn bootstrap_input_deviation(key: TfheKeyPart, input_dimension: usize, secret_mean_square: f64) -> f64 {
        let key_variance = (f64::from(LWE_NOISE_BITS) - 32.0).exp2().powi(2) / 3.0;
        let modulus_switch_variance = LWE_DIMENSION as f64 / 48.0 / (2.0 * POLYNOMIAL_SIZE as f64).powi(2);
        let Decomposition { base_log: base_bits, level_count: digit_count } = key.get_decomposition();
        let base = (base_bits as f64).exp2();
        let coefficient_variance = digit_count as f64 * (base * base + 2.0) / 12.0 * key_variance
            + secret_mean_square / 12.0 / base.powi(2 * digit_count as i32);
        (input_dimension as f64 * coefficient_variance + modulus_switch_variance).sqrt()
    }

    #[test]
    fn phase_noise_bound_covers_the_switch_from_ckks() {
        assert!(
            TAIL_DEVIATIONS
                * bootstrap_input_deviation(TfheKeyPart::CkksToLweKeySwitch, SUBRING_DEGREE, 2.0 / 3.0)
                < PHASE_NOISE_BOUND
        );
    }

    #[test]
    fn largest_and_tolerates_the_switch_between_bootstraps() {
        let margin = and_input_amplitude(MAX_AND_INPUTS) / 2.0;
        assert!(
            TAIL_DEVIATIONS * bootstrap_input_deviation(TfheKeyPart::LweKeySwitch, POLYNOMIAL_SIZE, 0.5)
                < margin
        );
    }
}
