//! Evaluates the sign of a logit with more precision than one bootstrap has.
//!
//! A programmable bootstrap (Chillotti, Gama, Georgieva and Izabachène, "TFHE: Fast Fully Homomorphic Encryption over
//! the Torus", 2020) sees a logit only modulo some *period*, with noise that is a fixed fraction of that period. Each
//! *precision stage* therefore bootstraps a larger multiple of the same ciphertext, which has a shorter period. A stage
//! outputs the sign if the noise cannot have changed it. Otherwise it outputs zero, and the logit is small enough not
//! to wrap in the next stage. With the weights 4, 2 and 1, the coarsest non-zero sign decides the sign of the sum.
//!
//! With no uncertain band, the periods are 6,760, 260 and 10. For the logit 7, the first stage outputs 0 (its dead zone
//! is 62) and the second +1 (its dead zone is 2.4). The third wraps to -3 and outputs -1, but `2 - 1` is positive.

/// A bound on the phase noise of a bootstrap's input: 7.2 standard deviations, exceeded with probability 2^-40.
pub(crate) const PHASE_NOISE_BOUND: f64 = 0.0092;
/// The shortest period, in logits. Its noise leaves 0.008 of the resolution of 0.1 for the network's own noise.
const FINEST_PERIOD: f64 = 10.0;
const STAGE_COUNT: usize = 3;

pub(crate) struct PrecisionStage {
    /// The multiplier of the ciphertext.
    pub factor: i32,
    /// The stage outputs zero for a phase this close to 0 or to 1/2.
    pub dead_zone: f64,
}

/// Outputs zero for a logit inside the uncertain band, and otherwise its sign.
pub(crate) struct SignEvaluator {
    /// From the finest to the coarsest.
    pub stages: Vec<PrecisionStage>,
    /// The coarsest period: the logit that corresponds to one full turn of the torus.
    pub period: f64,
    /// The result is correct for logits up to this magnitude.
    pub max_magnitude: f64,
}

impl SignEvaluator {
    /// The uncertain band is the interval from `-half_width` to `half_width`.
    pub fn new(half_width: f64) -> Self {
        let mut period = FINEST_PERIOD;
        let mut max_magnitude = FINEST_PERIOD * (0.5 - PHASE_NOISE_BOUND) - half_width;
        let mut stages = vec![PrecisionStage { factor: 1, dead_zone: half_width / period }];
        while stages.len() < STAGE_COUNT {
            let period_ratio = ((max_magnitude - half_width) / (2.0 * PHASE_NOISE_BOUND) / period).floor();
            stages.iter_mut().for_each(|stage| stage.factor *= period_ratio as i32);
            period *= period_ratio;
            stages.push(PrecisionStage { factor: 1, dead_zone: half_width / period + PHASE_NOISE_BOUND });
            max_magnitude = period * (0.5 - 2.0 * PHASE_NOISE_BOUND) - half_width;
        }
        Self { stages, period, max_magnitude }
    }
}

#[cfg(test)]
mod tests {
    use std::f64::consts::LN_2;

    use proptest::prelude::*;

    use super::*;

    #[test]
    fn range_exceeds_1800_with_and_without_an_uncertain_band() {
        for half_width in [0.0, LN_2] {
            assert!(SignEvaluator::new(half_width).max_magnitude > 1800.0);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 20_000, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn sign_is_correct_within_range_under_worst_case_noise(
            half_width in prop_oneof![Just(0.0), Just(LN_2)],
            fraction in prop_oneof![-1.0..1f64, -0.05..0.05, -0.003..0.003],
            noise_signs in [-1..=1i32, -1..=1, -1..=1],
        ) {
            let evaluator = SignEvaluator::new(half_width);
            let logit: f64 = fraction * evaluator.max_magnitude;
            prop_assume!((logit.abs() - half_width).abs() > 0.093);
            let simulate_stage = |(index, stage): (usize, &PrecisionStage)| {
                let noise = PHASE_NOISE_BOUND * f64::from(noise_signs[index]);
                let phase = (logit * f64::from(stage.factor) / evaluator.period + noise).rem_euclid(1.0);
                let is_decided = (stage.dead_zone..=0.5 - stage.dead_zone).contains(&(phase % 0.5));
                i32::from(is_decided) * if phase < 0.5 { 1 << index } else { -1 << index }
            };
            let sum: i32 = evaluator.stages.iter().enumerate().map(simulate_stage).sum();
            prop_assert_eq!(sum.signum(), i32::from(logit > half_width) - i32::from(logit < -half_width));
        }
    }
}
