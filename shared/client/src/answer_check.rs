//! Verifies the check slots of a decrypted answer, and rounds its logits.
//!
//! Every slot that holds no logit has a known value. An overflow, or decryption under another key, changes all
//! slots, so it changes those too.

use veilray_protocol::{CHECK_VALUE, EvaluationMode, ValidatedManifest, compute_logit_tolerance};
use zeroize::Zeroizing;

/// The rounded logits of each of `image_count` images, or `None` if a check slot is outside its tolerance.
///
/// `ciphertext_slots` holds the decrypted slots of each ciphertext. Every slot is read, whatever the outcome.
pub(crate) fn extract_checked_logits(
    manifest: &ValidatedManifest,
    mut ciphertext_slots: Vec<Zeroizing<Vec<f64>>>,
    image_count: usize,
) -> Option<Vec<Vec<f64>>> {
    let spec = &manifest.io().answer;
    // One coefficient that wraps around the modulus changes the slots by up to this much.
    let wrap_around_error = manifest.context().modulus(0..1) / spec.scale;
    let is_within = |error: f64, tolerance: f64| error <= tolerance.min(wrap_around_error / 8.0);
    if let EvaluationMode::Cohort { zero_input_logits } = &manifest.io().mode {
        let logits = (0..image_count)
            .map(|image_index| {
                round_logits(ciphertext_slots.iter().map(|slots| slots[image_index]).collect())
            })
            .collect();
        let max_error = (ciphertext_slots.iter().zip(zero_input_logits))
            .map(|(slots, &expected)| compute_max_error(&slots[image_count..], expected))
            .fold(0.0, f64::max);
        is_within(max_error, compute_logit_tolerance(zero_input_logits)).then_some(logits)
    } else {
        let slots = &mut ciphertext_slots[0];
        let take_logit = |&slot: &usize| std::mem::replace(&mut slots[slot], CHECK_VALUE);
        let logits = round_logits(spec.output_slots.iter().map(take_logit).collect());
        let tolerance = compute_logit_tolerance(&logits) / 2.0;
        is_within(compute_max_error(slots, CHECK_VALUE), tolerance).then_some(vec![logits])
    }
}

fn compute_max_error(slots: &[f64], expected: f64) -> f64 {
    slots.iter().map(|slot| (slot - expected).abs()).fold(0.0, f64::max)
}

/// Rounds `logits` to a step of 0.002, which doubles whenever their tolerance, and so their noise, doubles.
///
/// The noise then decides at most which of two adjacent steps a logit is rounded to.
pub(crate) fn round_logits(mut logits: Vec<f64>) -> Vec<f64> {
    let tolerance_ratio = compute_logit_tolerance(&logits) / compute_logit_tolerance(&[]);
    let step_thousandths = 2.0 * tolerance_ratio.log2().floor().exp2();
    for logit in &mut logits {
        // Adding zero turns -0, whose sign would come from the noise, into 0.
        *logit = (*logit * 1e3 / step_thousandths).round() * step_thousandths / 1e3 + 0.0;
    }
    logits
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_logits_round_to_a_step_of_two_thousandths() {
        assert_eq!(round_logits(vec![1.234_56]), [1.234]);
    }

    #[test]
    fn the_step_grows_with_the_largest_logit() {
        assert_eq!(round_logits(vec![1000.07, 1.0]), [1000.064, 1.024]);
    }

    #[test]
    fn negative_noise_rounds_to_positive_zero() {
        assert_eq!(round_logits(vec![-0.000_3])[0].to_bits(), 0);
    }
}
