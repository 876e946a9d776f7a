//! Compares `VectorEvaluator` with plaintext arithmetic, and checks its errors.

use std::assert_matches;
use std::sync::LazyLock;

use proptest::prelude::*;
use veilray_ckks::{Ciphertext, Context, KeySwitchKind, OperationError, SecretKey, VectorEvaluator};

static CONTEXT: LazyLock<Context> = LazyLock::new(|| {
    Context::new(64, &[1073479681, 1072496641, 1071513601, 1070727169, 1069219841]).unwrap()
});

/// Returns an evaluator that can rotate by 3, its secret key, and an encryption of `values`.
fn set_up(depth: usize, values: &[f64]) -> (VectorEvaluator<'static>, SecretKey, Ciphertext) {
    let mut secret_key = SecretKey::generate(&CONTEXT).unwrap();
    let evaluator = VectorEvaluator::generate(&CONTEXT, &mut secret_key, depth, &[3]).unwrap();
    let ciphertext = evaluator.encrypt(&mut secret_key, values).unwrap();
    (evaluator, secret_key, ciphertext)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn operands_at_different_levels_match_plaintext(values in prop::collection::vec(-2.0..2f64, 8)) {
        let (evaluator, secret_key, x) = set_up(2, &values);
        let square = evaluator.rescale(&evaluator.multiply(&x, &x)?)?;
        let products = evaluator.add(&evaluator.multiply(&x, &square)?, &evaluator.multiply(&square, &square)?)?;
        let result = evaluator.add(&evaluator.rescale(&products)?, &evaluator.rotate(&square, 3)?)?;
        for (slot, actual) in evaluator.decrypt(&secret_key, &result)?.iter().enumerate() {
            let expected = values[slot % 8].powi(3) + values[slot % 8].powi(4) + values[(slot + 3) % 8].powi(2);
            prop_assert!((actual - expected).abs() < 1e-3, "slot {slot} is {actual}; expected {expected}");
        }
    }
}

#[test]
fn generate_rejects_a_depth_beyond_the_modulus_chain() {
    let result = VectorEvaluator::generate(&CONTEXT, &mut SecretKey::generate(&CONTEXT).unwrap(), 3, &[]);
    assert_eq!(result.err(), Some(OperationError::DepthTooLarge { depth: 3, max_depth: 2 }));
}

#[test]
fn encrypt_rejects_a_length_that_is_not_a_power_of_two() {
    let (evaluator, mut secret_key, _) = set_up(0, &[1.0]);
    let error = evaluator.encrypt(&mut secret_key, &[1.0; 3]).err();
    assert_eq!(error, Some(OperationError::InvalidLength { length: 3, slot_count: 32 }));
}

#[test]
fn multiply_rejects_an_operand_at_the_last_level() {
    let (evaluator, _, x) = set_up(0, &[1.0]);
    assert_eq!(evaluator.multiply(&x, &x).err(), Some(OperationError::DepthExhausted { level: 2 }));
}

#[test]
fn a_product_requires_a_rescale() {
    let (evaluator, secret_key, x) = set_up(2, &[1.0]);
    let product = evaluator.multiply(&x, &x).unwrap();
    for error in [
        evaluator.add(&product, &x).err(),
        evaluator.multiply(&x, &product).err(),
        evaluator.decrypt(&secret_key, &product).err(),
    ] {
        assert_matches!(error, Some(OperationError::RescaleRequired { .. }));
    }
}

#[test]
fn rescale_rejects_a_fresh_ciphertext() {
    let (evaluator, _, x) = set_up(1, &[1.0]);
    assert_matches!(evaluator.rescale(&x).err(), Some(OperationError::AlreadyRescaled { .. }));
}

#[test]
fn rotate_rejects_steps_without_a_key() {
    let (evaluator, _, x) = set_up(0, &[1.0]);
    let expected = OperationError::MissingKey { kind: KeySwitchKind::Rotation(1), level: 2 };
    assert_eq!(evaluator.rotate(&x, 1).err(), Some(expected));
}
