//! The noise model: an average-case analysis that tracks variances and treats all errors as independent.
//!
//! The approach is that of Costache, Curtis, Hales, Murphy, Ogilvie and Player, "On the Precision Loss in Approximate
//! Homomorphic Encryption" (2023). An error of variance `v` in each of the `N` coefficients has variance `v N / 2` in
//! the real part of a slot. For example, at `N = 8192`:
//!
//! | Source | Variance of a coefficient | Deviation of a slot | At scale 2^30 |
//! |---|---|---|---|
//! | Encryption | `eta / 2 = 10.5` | 207 | 1.9e-7 |
//! | Rescale | `(1 / 12) (2 N / 3) = 455` | 1,365 | 1.3e-6 |
//!
//! A matrix multiplies the variance by its mean squared row norm, and an activation by its mean squared slope.

use veilray_ckks::{NOISE_DEVIATION, RingParameters};

use super::activation::Polynomial;
use super::cost::KeySwitchParameters;
use super::lowering::Stage;
use super::schedule::RotationTree;
use super::search::Packing;

/// The scale, typical magnitude and noise variance of an encrypted tensor.
#[derive(Clone, Copy)]
pub(crate) struct TensorEstimate {
    pub scale: f64,
    pub magnitude: f64,
    pub variance: f64,
}

/// The noise variance of an operation's result, in the network's units.
pub(crate) struct Variance {
    /// The part that is propagated from the inputs.
    pub input: f64,
    /// The part that the operation adds.
    pub added: f64,
}

impl Variance {
    pub fn total(&self) -> f64 {
        self.input + self.added
    }
}

/// Variances of the primitive operations are those of one slot, before division by the scale.
pub(crate) struct NoiseModel<'a> {
    pub ring: &'a RingParameters,
}

impl NoiseModel<'_> {
    fn slot_variance(&self, coefficient_variance: f64) -> f64 {
        coefficient_variance * self.ring.slot_count() as f64
    }

    pub fn encryption_variance(&self) -> f64 {
        self.slot_variance(NOISE_DEVIATION.powi(2))
    }

    /// Each prime adds a uniform error to the mask, which the ternary secret multiplies.
    fn rounding_variance(&self, prime_count: usize) -> f64 {
        self.slot_variance(prime_count as f64 / 12.0 * self.ring.degree() as f64 * 2.0 / 3.0)
    }

    /// The key's noise times the digits, divided by the special primes; and the rounding of ModDown.
    fn key_switch_variance(&self, key_shape: KeySwitchParameters) -> f64 {
        let excess_prime_count = key_shape.digit_width() as i32 - key_shape.special_prime_count as i32;
        let digit_ratio = self.ring.modulus(0..1).powi(excess_prime_count);
        self.encryption_variance() * self.ring.degree() as f64 * key_shape.level as f64 / 12.0
            * digit_ratio.powi(2)
            + self.rounding_variance(key_shape.special_prime_count)
    }

    /// Estimates the variance of a stage's affine map, whose result has `scale`.
    pub fn estimate_affine(
        &self,
        stage: &Stage,
        packing: &Packing,
        inputs: &[TensorEstimate],
        scale: f64,
    ) -> Variance {
        let schedule = &packing.schedule;
        let product_scale = scale * self.ring.last_prime(schedule.level());
        let partial_sum_count = f64::from(packing.reduction_mask.count_ones()).exp2();
        // Trimming averages the noise of the last operations over all periods.
        let averaging_factor = if packing.is_trimmed {
            packing.output.period as f64 / self.ring.slot_count() as f64
        } else {
            1.0
        };
        let mut variance =
            Variance { input: 0.0, added: averaging_factor * self.rounding_variance(1) / scale.powi(2) };
        for (index, term) in stage.affine.terms.values().enumerate() {
            let input = inputs[index];
            let layout = &packing.inputs[index];
            let gain = term.matrix.noise_gain;
            variance.input += gain * input.variance;

            // On average, a baby step passes through half of the longest chain of key switches.
            let chain_length = schedule.baby_steps[index]
                .iter()
                .map(|tree| tree.hoisting_groups().count())
                .max()
                .unwrap_or(0);
            if chain_length > 0 {
                variance.added +=
                    gain * self.key_switch_variance(schedule.baby_step_key_shape) * (chain_length + 1) as f64
                        / 2.0
                        / input.scale.powi(2);
            }

            // The rounding of each encoded diagonal multiplies every occupied slot of the input.
            let occupancy = (term.grid.element_count() << layout.reduction_mask.count_ones()) as f64
                / (layout.period * layout.ciphertexts.len().max(1)) as f64;
            let product_count =
                packing.diagonal_count as f64 / packing.output.ciphertexts.len() as f64 * partial_sum_count;
            let encoding_variance = packing.period() as f64 / 12.0 / packing.weight_gain().powi(2);
            variance.added += product_count
                * occupancy.min(1.0)
                * encoding_variance
                * (input.magnitude * input.scale / product_scale).powi(2);
        }
        if schedule.giant_step_key_shape.special_prime_count > 0 {
            let giant_step_count =
                schedule.giant_steps.iter().map(RotationTree::rotation_count).max().unwrap_or(0) as f64;
            let key_switch_count = if packing.is_trimmed {
                giant_step_count
            } else {
                (giant_step_count + 1.0) * partial_sum_count - 1.0
            };
            variance.added +=
                averaging_factor * self.key_switch_variance(schedule.giant_step_key_shape) * key_switch_count
                    / product_scale.powi(2);
        }
        variance
    }

    /// Estimates the variance that an activation's relinearisations and rescales add to its result, which has `scale`.
    pub fn estimate_activation(&self, activation: &Polynomial, packing: &Packing, scale: f64) -> f64 {
        let prime = self.ring.modulus(0..1);
        // The intermediate powers are integers no larger than a prime, whatever the scale of the result.
        let effective_scale =
            if activation.is_monic_quadratic() { scale } else { scale.min(prime / activation.magnitude) };
        let estimate_product = |&key_shape: &KeySwitchParameters| {
            self.key_switch_variance(key_shape) / prime.powi(2) + self.rounding_variance(1)
        };
        packing.relinearisations.iter().map(estimate_product).sum::<f64>() / effective_scale.powi(2)
    }
}
