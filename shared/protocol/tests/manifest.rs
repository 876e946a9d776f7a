//! Validation of untrusted manifests.

mod common;

use common::validate_altered_manifest;
use veilray_protocol::*;

type Alteration = fn(&mut Manifest);

#[track_caller]
fn assert_rejected(base: Alteration, alterations: &[Alteration], expected: ErrorCode) {
    for (index, alter) in alterations.iter().enumerate() {
        let result = validate_altered_manifest(|manifest| {
            base(manifest);
            alter(manifest);
        });
        assert_eq!(result.err().map(|error| error.code()).as_ref(), Some(&expected), "alteration {index}");
    }
}

fn keep_single(_: &mut Manifest) {}

fn convert_to_cohort(manifest: &mut Manifest) {
    let sources = 1..=manifest.metadata.input.get_input_length() as u32;
    manifest.io.query =
        sources.map(|source| QuerySpec { level: 2, scale: 1e7, slot_sources: vec![source] }).collect();
    manifest.io.answer.period = 4096;
    manifest.io.mode = EvaluationMode::Cohort { zero_input_logits: vec![0.5, -0.5] };
}

#[test]
fn an_unpinned_parameter_set_is_rejected() {
    assert_rejected(keep_single, &[|m| m.parameter_set = "n4096".into()], ErrorCode::UnknownParameterSet);
}

#[test]
fn sizes_beyond_the_limits_are_rejected() {
    let alterations: [Alteration; _] = [
        |m| m.io.keys = vec![m.io.keys[0]; MAX_KEY_COUNT + 1],
        |m| m.io.keys = vec![WireKeySpec { level: 6, ..m.io.keys[0] }; 400],
        |m| m.io.query = vec![m.io.query[0].clone(); 2000],
    ];
    assert_rejected(keep_single, &alterations, ErrorCode::DemandTooLarge);
}

#[test]
fn invalid_metadata_is_rejected() {
    let alterations: [Alteration; _] =
        [|m| m.metadata.labels[1] = "no".into(), |m| m.metadata.card.population = "a".repeat(1001)];
    assert_rejected(keep_single, &alterations, ErrorCode::InvalidModel);
}

#[test]
fn a_key_outside_the_parameter_set_is_rejected() {
    let alterations: [Alteration; _] = [
        |m| m.io.keys[0].special_prime_count = 6,
        |m| m.io.keys[0].digit_width = 0,
        |m| m.io.keys[0].rotation = Some(4096),
    ];
    assert_rejected(keep_single, &alterations, ErrorCode::MalformedMessage);
}

#[test]
fn an_invalid_query_spec_is_rejected() {
    let alterations: [Alteration; _] = [
        |m| m.io.query[0].slot_sources[0] = 5,
        |m| m.io.query[0].scale = f64::NAN,
        |m| m.io.query[0].slot_sources.push(0),
    ];
    assert_rejected(keep_single, &alterations, ErrorCode::MalformedMessage);
}

#[test]
fn an_answer_that_cannot_be_checked_is_rejected() {
    let alterations: [Alteration; _] =
        [|m| m.io.answer.period = 16, |m| m.io.answer.scale = 1.0, |m| m.io.answer.output_slots[1] = 0];
    assert_rejected(keep_single, &alterations, ErrorCode::MalformedMessage);
}

#[test]
fn a_cohort_reserves_the_check_slots() {
    assert_eq!(validate_altered_manifest(convert_to_cohort).unwrap().get_max_batch_size(), 4080);
}

#[test]
fn a_cohort_needs_one_ciphertext_for_each_input_value() {
    let alterations: [Alteration; _] = [|m| m.io.query.truncate(1), |m| m.io.query[0].slot_sources.push(1)];
    assert_rejected(convert_to_cohort, &alterations, ErrorCode::MalformedMessage);
}

#[test]
fn a_cohort_answer_that_cannot_be_checked_is_rejected() {
    let alterations: [Alteration; _] = [
        |m| m.io.answer.period = 32,
        |m| m.io.mode = EvaluationMode::Cohort { zero_input_logits: vec![0.5] },
        |m| m.io.mode = EvaluationMode::Cohort { zero_input_logits: vec![0.5, f64::NAN] },
    ];
    assert_rejected(convert_to_cohort, &alterations, ErrorCode::MalformedMessage);
}
