//! Verdict-only plans on ciphertexts. Each network is the identity, so that a test can set its logits.

mod common;

use std::sync::LazyLock;

use common::create_metadata;
use veilray_client::{Error, Keys, Prediction, Verdict};
use veilray_engine::{CompileError, Evaluator, PartialKeys, Plan};
use veilray_model::{Layer, Model, Network, Op, Shape};
use veilray_protocol::comparison::{PLAINTEXT_MODULUS, POLYNOMIAL_SIZE};
use veilray_protocol::{ComparisonResult, Digest, Task};
use veilray_sdk::in_process::{generate_keys, load_keys};

// TFHE keys are slow to generate, so tests share sessions.
static BINARY: LazyLock<Session> =
    LazyLock::new(|| Session::new(&build_identity_model(Task::Binary, 2, &[0.9])));
/// Validated from -10 to 20, and so accepted from -25 to 35.
static VALIDATED_BINARY: LazyLock<Session> = LazyLock::new(|| {
    Session::new(
        &build_identity_model(Task::Binary, 2, &[0.9]).with_validated_ranges(&[vec![-10.0], vec![20.0]]),
    )
});
static MULTI_LABEL: LazyLock<Session> =
    LazyLock::new(|| Session::new(&build_identity_model(Task::MultiLabel, 4, &[0.5, 0.1, 0.5, 0.9])));
static MULTICLASS: LazyLock<Session> =
    LazyLock::new(|| Session::new(&build_identity_model(Task::Multiclass, 4, &[])));
static NOISE_SAMPLES: LazyLock<Vec<NoiseSample>> = LazyLock::new(sample_verdict_noise);

fn build_identity_model(task: Task, label_count: usize, thresholds: &[f64]) -> Model {
    let width = if task == Task::Binary { 1 } else { label_count };
    let shape = Shape { channels: 1, height: 1, width };
    let identity = (0..width * width).map(|index| f32::from(index % (width + 1) == 0)).collect();
    let mut network = Network::new(shape);
    network.push(Layer::new("identity", &[0], Op::Dense).with_weights(identity, vec![0.0; width])).unwrap();
    Model::new(create_metadata(shape, task, label_count, thresholds), network, vec![5.0; 2]).unwrap()
}

/// A client and a server that holds its keys.
struct Session {
    evaluator: Evaluator,
    secret_key_file: Vec<u8>,
    server_keys: PartialKeys,
}

impl Session {
    fn new(model: &Model) -> Self {
        let evaluator = Evaluator::from_plan(model, Plan::compile_verdict_only(model).unwrap()).unwrap();
        let (keys, messages) = generate_keys(&evaluator).unwrap();
        let server_keys = load_keys(&keys, &messages).unwrap();
        Self { evaluator, secret_key_file: keys.to_secret_file().to_vec(), server_keys }
    }

    fn load_client_keys(&self) -> Keys {
        Keys::from_secret_file(&self.secret_key_file).unwrap()
    }

    fn compute_answer(&self, logits: &[f32]) -> Vec<u8> {
        let query = self.load_client_keys().encrypt_inputs(&[logits]).unwrap();
        self.evaluator.evaluate_query(&query.bytes, &self.server_keys.require_complete().unwrap()).unwrap()
    }

    fn classify_logits(&self, logits: &[f32]) -> Result<Prediction, Error> {
        self.load_client_keys().decrypt_single_answer(&self.compute_answer(logits), None)
    }

    #[track_caller]
    fn assert_out_of_range(&self, logits: &[f32]) {
        assert_eq!(self.classify_logits(logits), Err(Error::OutOfRange { logits: Vec::new() }), "{logits:?}");
    }
}

struct NoiseSample {
    logit: f64,
    /// The phase of the verdict's ciphertext minus its plaintext, modulo 2^16.
    noise: f64,
}

/// Samples the noise of 64 "likely" verdicts. The logits span 0.8 to 40, so that each precision stage decides some.
fn sample_verdict_noise() -> Vec<NoiseSample> {
    let session = Session::new(&build_identity_model(Task::MultiLabel, 8, &[0.5; 8]));
    let keys = session.load_client_keys();
    let secret = keys.derive_tfhe_secret();
    let likely_phase = 3 * ((1 << 16) / PLAINTEXT_MODULUS) as i16;
    let mut samples = Vec::new();
    for round in 0..8 {
        let logits: Vec<_> =
            (0..8).map(|index| 0.8 * 50f32.powf((8 * index + round) as f32 / 63.0)).collect();
        let answer = session.compute_answer(&logits);
        let ComparisonResult(ciphertexts) =
            ComparisonResult::from_bytes(&answer, keys.manifest().schema(), keys.id(), None).unwrap();
        // The first ciphertext is the range check.
        samples.extend(logits.into_iter().zip(&ciphertexts[1..]).map(|(logit, ciphertext)| NoiseSample {
            logit: logit.into(),
            noise: f64::from(secret.compute_phase(ciphertext) as i16 - likely_phase),
        }));
    }
    samples
}

fn compute_mean(statistic: impl Fn(&NoiseSample) -> f64) -> f64 {
    NOISE_SAMPLES.iter().map(statistic).sum::<f64>() / NOISE_SAMPLES.len() as f64
}

fn compute_covariance(x: fn(&NoiseSample) -> f64, y: fn(&NoiseSample) -> f64) -> f64 {
    compute_mean(|sample| x(sample) * y(sample)) - compute_mean(x) * compute_mean(y)
}

fn compute_correlation(x: fn(&NoiseSample) -> f64, y: fn(&NoiseSample) -> f64) -> f64 {
    compute_covariance(x, y) / (compute_covariance(x, x) * compute_covariance(y, y)).sqrt()
}

#[test]
fn binary_verdict_changes_within_a_tenth_of_each_threshold() {
    let low = -(4f32.ln());
    let high = 18f32.ln();
    for (verdict, label, logits) in [
        (Verdict::Unlikely, "0", [-75.0, -9.0, low - 0.1]),
        (Verdict::Uncertain, "uncertain", [low + 0.1, 1.0, high - 0.1]),
        (Verdict::Likely, "1", [high + 0.1, 8.0, 75.0]),
    ] {
        for logit in logits {
            let prediction = BINARY.classify_logits(&[logit]).unwrap();
            assert_eq!(prediction.verdict, verdict, "{logit}");
            assert_eq!(prediction.findings["1"], verdict, "{logit}");
            assert_eq!(prediction.label, label, "{logit}");
        }
    }
}

#[test]
fn verdict_has_no_scores_or_logits() {
    let prediction = BINARY.classify_logits(&[8.0]).unwrap();
    assert!(prediction.scores.is_empty() && prediction.logits.is_empty());
}

#[test]
fn overflowed_binary_logit_is_out_of_range() {
    let schema = BINARY.evaluator.manifest().schema();
    // A multiple of the coarsest stage's period is zero to every comparison.
    let period = (schema.context().modulus(0..1) / schema.answer_scale()) as f32;
    for logit in [3300.0, -4000.0, period, -7.0 * period, 1e7] {
        BINARY.assert_out_of_range(&[logit]);
    }
}

#[test]
fn zero_ciphertexts_fail_the_check_and_leave_the_key_usable() {
    let keys = BINARY.load_client_keys();
    let zeros = ComparisonResult(vec![[0; POLYNOMIAL_SIZE + 1]; 2]);
    let answer = zeros.to_bytes(keys.manifest().schema(), keys.id(), Digest([0; 32]));
    assert_eq!(keys.decrypt_single_answer(&answer, None), Err(Error::CheckFailed));
    assert!(keys.decrypt_single_answer(&BINARY.compute_answer(&[0.0]), None).is_ok());
}

#[test]
fn logit_inside_the_accepted_range_has_a_verdict() {
    for logit in [-23.0, 33.0] {
        assert!(VALIDATED_BINARY.classify_logits(&[logit]).is_ok(), "{logit}");
    }
}

#[test]
fn logit_outside_the_accepted_range_has_no_verdict() {
    // The step is narrower than the accepted range, so a logit falls in every alias of the fine test.
    for logit in (0..10).flat_map(|step| [-27.0 - 45.0 * step as f32, 37.0 + 45.0 * step as f32]) {
        VALIDATED_BINARY.assert_out_of_range(&[logit]);
    }
}

#[test]
fn one_finding_out_of_range_withholds_every_verdict() {
    let model = build_identity_model(Task::MultiLabel, 8, &[0.1; 8]);
    let session = Session::new(&model.with_validated_ranges(&[vec![-10.0; 8], vec![10.0; 8]]));
    for index in [0, 7] {
        let mut logits = [1.0; 8];
        logits[index] = -30.0;
        session.assert_out_of_range(&logits);
    }
}

#[test]
fn verdict_noise_is_uncorrelated_with_the_logit() {
    let correlations = [
        compute_correlation(|sample| sample.logit, |sample| sample.noise),
        compute_correlation(|sample| sample.logit.ln(), |sample| sample.noise),
        compute_correlation(|sample| sample.logit % 10.0, |sample| sample.noise),
        compute_correlation(|sample| sample.logit.ln(), |sample| sample.noise.abs()),
    ];
    // Independent samples exceed 0.55 about once in 400,000 runs. A leak that outweighed the noise would exceed it.
    assert!(correlations.iter().all(|correlation| correlation.abs() < 0.55), "{correlations:?}");
}

#[test]
fn verdict_noise_is_that_of_rounding_to_16_bits() {
    let measured_deviation = compute_mean(|sample| sample.noise.powi(2)).sqrt();
    // The body and about 1,024 mask words each add a uniform rounding error.
    let expected_deviation = (1025f64 / 12.0).sqrt();
    assert!((0.6..1.6).contains(&(measured_deviation / expected_deviation)), "{measured_deviation}");
}

#[test]
fn each_finding_has_its_own_threshold() {
    let prediction = MULTI_LABEL.classify_logits(&[-0.8, -2.2, 0.59, 70.0]).unwrap();
    let expected = [Verdict::Unlikely, Verdict::Uncertain, Verdict::Uncertain, Verdict::Likely];
    assert!(prediction.findings.values().eq(&expected), "{:?}", prediction.findings);
    assert_eq!(prediction.verdict, Verdict::Likely);
    assert_eq!(prediction.label, "3");
}

#[test]
fn overflowed_finding_logit_is_out_of_range() {
    MULTI_LABEL.assert_out_of_range(&[0.0, 0.0, -5000.0, 0.0]);
}

#[test]
fn argmax_resolves_a_margin_of_a_tenth_at_any_offset() {
    let cases = [
        [0.11, 0.0, 0.0, 0.0],
        [930.0, 930.11, 900.0, 870.0],
        [-3.0, -40.0, 50.0, 5.0],
        [-9.0, -9.0, -5.11, -5.0],
    ];
    for (expected_class, logits) in cases.iter().enumerate() {
        assert_eq!(MULTICLASS.classify_logits(logits).unwrap().label, expected_class.to_string());
    }
}

#[test]
fn overflowed_class_logit_is_out_of_range() {
    MULTICLASS.assert_out_of_range(&[0.0, 4000.0, 0.0, 0.0]);
}

#[test]
fn compile_rejects_too_many_classes() {
    let error = Plan::compile_verdict_only(&build_identity_model(Task::Multiclass, 13, &[])).err();
    std::assert_matches!(error, Some(CompileError::TooManyVerdicts { max_class_count: 12, .. }));
}
