//! Compares the noise model's prediction with the error of real evaluations, before a client rounds it.

use std::ops::Range;

use veilray_ckks::{Ciphertext, SecretKey};
use veilray_model::WindowAxis;
use veilray_protocol::{EvaluationKey, EvaluationKeyMessage, KeyId, QuerySpec};

use super::{Evaluator, PartialKeys};
use crate::compile::Plan;
use crate::test_networks::{NetworkBuilder, QUADRATIC};

/// The allowed ratio of the measured to the predicted standard deviation. At its upper end, the compiler's margin of 8
/// predicted deviations is still 5.3 real ones. Its lower end detects a model that wastes precision.
const DEVIATION_RATIOS: Range<f64> = 0.7..1.5;
const LOGIT_COUNT: usize = 32;

/// Evaluates `images` in one query under a fresh key, and returns one period of each answer ciphertext.
fn evaluate_encrypted(evaluator: &Evaluator, images: &[Vec<f32>]) -> Vec<Vec<f64>> {
    let manifest = evaluator.manifest();
    let context = manifest.context();
    let key_id = KeyId([0; 16]);
    let mut secret_key = SecretKey::generate(context).unwrap();
    let keys = PartialKeys::new(manifest.schema().clone(), key_id);
    for (index, &spec) in manifest.io().keys.iter().enumerate() {
        let key =
            EvaluationKey::KeySwitching(secret_key.generate_switching_key(context, spec.into()).unwrap());
        keys.insert_key(&EvaluationKeyMessage { index, key }.to_bytes(manifest.schema(), key_id)).unwrap();
    }
    let encrypt = |spec: &QuerySpec| {
        let get_pixel = |image: &Vec<f32>, slot: u32| {
            slot.checked_sub(1).map_or(0.0, |index| image[index as usize].into())
        };
        let slots: Vec<f64> = if manifest.is_cohort() {
            images
                .iter()
                .cycle()
                .take(context.slot_count())
                .map(|image| get_pixel(image, spec.slot_sources[0]))
                .collect()
        } else {
            spec.slot_sources.iter().map(|&slot| get_pixel(&images[0], slot)).collect()
        };
        secret_key.encrypt(context, &slots, spec.level, spec.scale).unwrap().expand(context, spec.scale)
    };
    let query = manifest.io().query.iter().map(encrypt).collect();
    let answer = &manifest.io().answer;
    let decrypt = |result: &Ciphertext| {
        secret_key.decrypt(context, &result.trim(context, answer.period), answer.scale).to_vec()
    };
    evaluator.evaluate_stages(query, &keys.require_complete().unwrap(), drop).iter().map(decrypt).collect()
}

fn assert_predicted_deviation(errors: &[f64], predicted: f64) {
    let measured = (errors.iter().map(|error| error * error).sum::<f64>() / errors.len() as f64).sqrt();

    assert!(
        DEVIATION_RATIOS.contains(&(measured / predicted)),
        "measured {measured:e}; predicted {predicted:e}"
    );
}

fn assert_single_image_noise(builder: &NetworkBuilder) {
    let model = builder.build_model();
    let plan = Plan::compile(&model).unwrap();
    let predicted = plan.last_stage().error;
    let evaluator = Evaluator::from_plan(&model, plan).unwrap();
    let output_slots = &evaluator.manifest().io().answer.output_slots;
    let mut errors = Vec::new();
    for image in builder.inputs.chunks(1) {
        let slots = evaluate_encrypted(&evaluator, image).remove(0);
        let expected = builder.network.forward(&image[0]);
        errors.extend(output_slots.iter().zip(expected).map(|(&slot, expected)| slots[slot] - expected));
    }
    assert_predicted_deviation(&errors, predicted);
}

#[test]
fn noise_model_predicts_a_linear_network() {
    assert_single_image_noise(&NetworkBuilder::new(8).add_dense(LOGIT_COUNT));
}

#[test]
fn noise_model_predicts_a_convolutional_network() {
    let features =
        NetworkBuilder::new(16).add_convolution(4, WindowAxis::new(4, 2, 1)).add_activation(&QUADRATIC);
    assert_single_image_noise(&features.add_dense(32).add_activation(&QUADRATIC).add_dense(LOGIT_COUNT));
}

#[test]
fn noise_model_predicts_a_cubic_activation() {
    let hidden = NetworkBuilder::new(4).add_dense(64).add_activation(&[0.1, 0.5, 0.125, -0.03]);
    assert_single_image_noise(&hidden.add_dense(LOGIT_COUNT));
}

#[test]
fn noise_model_predicts_a_degree_seven_activation() {
    let coefficients = [0.1, 0.5, 0.125, -0.03, -4e-3, 1e-3, 1e-4, -2e-5];
    assert_single_image_noise(
        &NetworkBuilder::new(4).add_dense(64).add_activation(&coefficients).add_dense(LOGIT_COUNT),
    );
}

#[test]
fn noise_model_predicts_a_cohort() {
    let builder = NetworkBuilder::new(4).add_dense(8).add_activation(&QUADRATIC).add_dense(4);
    let model = builder.build_model();
    let plan = Plan::compile_cohort(&model).unwrap();
    let predicted = plan.last_stage().error;
    let logits = evaluate_encrypted(&Evaluator::from_plan(&model, plan).unwrap(), &builder.inputs);
    let expected: Vec<_> = builder.inputs.iter().map(|image| builder.network.forward(image)).collect();
    let mut errors = Vec::new();
    for (logit_index, slots) in logits.iter().enumerate() {
        errors.extend(
            slots.iter().zip(expected.iter().cycle()).map(|(slot, expected)| slot - expected[logit_index]),
        );
    }
    assert_predicted_deviation(&errors, predicted);
}
