//! A bundled model stays within its byte budgets, and gives the plaintext logits or an error, never another number.

mod common;

use std::sync::LazyLock;

use common::assert_logits_match;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use veilray_ckks::Ciphertext;
use veilray_client::{Error, Keys};
use veilray_engine::{Evaluator, Plan};
use veilray_model::Model;
use veilray_protocol::{Answer, Digest, ErrorCode};
use veilray_sdk::in_process::{CohortEvaluator, InProcessSession, generate_keys, load_keys};

/// A full cohort batch, which has the fewest check slots.
const MAX_BATCH_SIZE: usize = 4080;

static MODEL: LazyLock<Model> =
    LazyLock::new(|| Model::from_bytes(include_bytes!("../../cli/models/pneumonia-28.safetensors")).unwrap());
static EVALUATOR: LazyLock<Evaluator> = LazyLock::new(|| Evaluator::new(&MODEL).unwrap());
static COHORT: LazyLock<CohortEvaluator> =
    LazyLock::new(|| CohortEvaluator::new(&MODEL, &EVALUATOR, usize::MAX).unwrap());
static SAMPLE: LazyLock<Vec<f32>> = LazyLock::new(|| {
    let spec = &MODEL.metadata().input;
    let image =
        veilray_imaging::decode_image(include_bytes!("../../../static/sample.png"), spec.colour).unwrap();
    image.preprocess(spec).unwrap()
});

fn scale_input(input: &[f32], factor: f32) -> Vec<f32> {
    input.iter().map(|value| value * factor).collect()
}

/// The answer to a query of [`SAMPLE`] under a fresh key.
struct RoundTrip {
    keys: Keys,
    query_digest: Digest,
    answer: Vec<u8>,
}

impl RoundTrip {
    fn new() -> Self {
        let (mut keys, messages) = generate_keys(&EVALUATOR).unwrap();
        let server_keys = load_keys(&keys, &messages).unwrap();
        let query = keys.encrypt_inputs(&[&*SAMPLE]).unwrap();
        let answer =
            EVALUATOR.evaluate_query(&query.bytes, &server_keys.require_complete().unwrap()).unwrap();
        Self { keys, query_digest: query.context.digest, answer }
    }

    /// Asserts that the failure leaves the key able to decrypt the real answer.
    fn expect_decryption_error(&self, invalid_answer: &[u8]) -> Error {
        let error = self.keys.decrypt_single_answer(invalid_answer, Some(self.query_digest)).unwrap_err();
        assert!(self.keys.decrypt_single_answer(&self.answer, Some(self.query_digest)).is_ok());
        error
    }
}

#[test]
fn small_model_is_within_its_byte_budgets() {
    let schema = EVALUATOR.manifest().schema();
    assert!(schema.get_total_key_bytes() < 5_990_000);
    assert!(schema.get_query_bytes() + schema.get_answer_bytes() < 239_000);
}

#[test]
fn large_model_is_within_its_key_budget() {
    let model = Model::from_bytes(include_bytes!("../../cli/models/pneumonia.safetensors")).unwrap();
    let manifest = Plan::compile(&model).unwrap().build_manifest(&model).unwrap();
    assert!(manifest.schema().get_total_key_bytes() < 19_990_000);
}

#[test]
fn cohort_is_unavailable_above_the_memory_limit() {
    assert!(CohortEvaluator::new(&MODEL, &EVALUATOR, 100_000_000).is_none());
}

#[test]
fn cohort_rejects_an_oversized_batch() {
    let error =
        InProcessSession::new(&COHORT.evaluator).measure_batch(&[&*SAMPLE; MAX_BATCH_SIZE + 1]).unwrap_err();
    std::assert_matches!(
        error,
        veilray_sdk::Error::Client(Error::InvalidBatchSize { max_size: MAX_BATCH_SIZE, .. })
    );
}

#[test]
fn overflow_in_a_cohort_fails_the_batch_and_gives_no_wrong_score() {
    let mut session = InProcessSession::new(&COHORT.evaluator);
    let mut inputs: Vec<_> =
        (0..MAX_BATCH_SIZE).map(|index| scale_input(&SAMPLE, 1.0 - index as f32 / 5000.0)).collect();
    let mut outcomes = Vec::new();
    for factor in [1.0, 10.0, 16.0, 20.0, 24.0, 29.0, 35.0, 45.0, 1000.0] {
        inputs[1234] = scale_input(&SAMPLE, factor);
        let result = session.measure_batch(&inputs);
        for (prediction, input) in result.iter().flatten().zip(&inputs).skip(34).step_by(100) {
            assert_logits_match(&prediction.logits, &MODEL.network().forward(input));
        }
        outcomes.push(result.map(|predictions| predictions.len()).map_err(|error| error.code()));
    }
    outcomes.dedup();
    assert_eq!(outcomes, [Ok(MAX_BATCH_SIZE), Err(ErrorCode::BatchFailed)]);
}

#[test]
fn out_of_range_image_fails_alone_in_its_cohort() {
    let diverging_input = (1..30u8)
        .map(|factor| scale_input(&SAMPLE, factor.into()))
        .find(|input| MODEL.network().forward(input)[0].abs() > 50.0)
        .unwrap();
    let inputs = [&*SAMPLE, &diverging_input, &*SAMPLE];
    let results = InProcessSession::new(&COHORT.evaluator).predict_batch(&inputs).unwrap();
    std::assert_matches!(results[..], [Ok(_), Err(Error::OutOfRange { .. }), Ok(_)]);
}

#[test]
fn overflowing_activation_is_an_error_not_a_score() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let noise = SAMPLE.iter().map(|_| rng.random_range(-1.7..1.7)).collect();
    let mut session = InProcessSession::new(&*EVALUATOR);
    let mut matched_count = 0;
    let mut rejected_count = 0;
    for image in [SAMPLE.clone(), noise, vec![1.0; 784], vec![-1.0; 784], vec![0.0; 784]] {
        // From 1 to 1,000, in steps small enough to fall just either side of the first wraparound.
        for factor in (0..=60).map(|step| 10f32.powf(step as f32 / 20.0)) {
            let input = scale_input(&image, factor);
            let expected = MODEL.network().forward(&input);
            match session.compute_logits(&input) {
                Ok(logits) => {
                    assert_logits_match(&logits, &expected);
                    matched_count += 1;
                }
                Err(error) => {
                    assert_eq!(error.code(), ErrorCode::CheckFailed);
                    assert!(factor > 2.0, "rejected {expected:?} at factor {factor}");
                    rejected_count += 1;
                }
            }
        }
    }
    assert!(
        matched_count > 100 && rejected_count > 100,
        "{matched_count} matched; {rejected_count} rejected"
    );
}

#[test]
fn decrypt_rejects_an_answer_for_another_key_id() {
    let error = RoundTrip::new().expect_decryption_error(&RoundTrip::new().answer);
    assert_eq!(error.code(), ErrorCode::WrongKey);
}

#[test]
fn decrypt_rejects_an_answer_under_another_secret() {
    let round_trip = RoundTrip::new();
    let other = RoundTrip::new();
    let schema = EVALUATOR.manifest().schema();
    let other_answer = Answer::from_bytes(&other.answer, schema, other.keys.id(), None).unwrap();
    let relabelled_answer = other_answer.to_bytes(schema, round_trip.keys.id(), round_trip.query_digest);
    assert_eq!(round_trip.expect_decryption_error(&relabelled_answer), Error::CheckFailed);
}

#[test]
fn decrypt_rejects_an_answer_without_its_first_byte() {
    let round_trip = RoundTrip::new();
    assert_eq!(
        round_trip.expect_decryption_error(&round_trip.answer[1..]).code(),
        ErrorCode::MalformedMessage
    );
}

#[test]
fn decrypt_rejects_a_zero_ciphertext() {
    let round_trip = RoundTrip::new();
    let schema = EVALUATOR.manifest().schema();
    let zero = Ciphertext::linear_combinations(schema.context(), 1, 1.0, &[], &[vec![]]).remove(0);
    let answer = Answer {
        ciphertexts: vec![zero.trim(schema.context(), schema.answer_period())],
        accepted_range: None,
    };
    let bytes = answer.to_bytes(schema, round_trip.keys.id(), round_trip.query_digest);
    assert_eq!(round_trip.expect_decryption_error(&bytes), Error::CheckFailed);
}
