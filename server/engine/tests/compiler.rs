//! Compiles networks, evaluates them on ciphertexts, and compares the logits with the plaintext forward pass.

mod common;

use common::{NetworkBuilder, QUADRATIC, SQUARE, assert_logits_match};
use proptest::prelude::*;
use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use veilray_engine::{CompileError, Evaluator, Plan};
use veilray_model::{Activation, Op, Shape, WindowAxis};
use veilray_protocol::compute_logit_tolerance;
use veilray_sdk::in_process::InProcessSession;

/// The compiler accepts a plan if the tolerance is at least this many predicted standard deviations.
const ERROR_MARGIN: f64 = 8.0;

/// Checks the logits, and that the compiler's predicted error is not optimistic.
#[track_caller]
fn assert_matches_plaintext(builder: &NetworkBuilder) -> Plan {
    let model = builder.build_model();
    let plan = Plan::compile(&model).unwrap();
    let input = &builder.inputs[0];
    let expected = model.network().forward(input);
    let actual = InProcessSession::new(Evaluator::new(&model).unwrap()).compute_logits(input).unwrap();
    let error = assert_logits_match(&actual, &expected);
    let predicted_error = plan.report_stages().last().unwrap().error;
    // The client rounds each logit to within a tenth of the tolerance.
    let rounding_error = compute_logit_tolerance(&expected) / 10.0;
    assert!(
        error <= rounding_error + ERROR_MARGIN * predicted_error,
        "error {error}; predicted {predicted_error}"
    );
    plan
}

fn expect_compile_error(builder: &NetworkBuilder) -> CompileError {
    Plan::compile(&builder.build_model()).err().expect("the network is rejected")
}

fn sample_window(rng: &mut ChaCha8Rng, max_dilation: u16) -> [WindowAxis; 2] {
    std::array::from_fn(|_| {
        let kernel = rng.random_range(1..=5);
        let padding = std::array::from_fn(|_| rng.random_range(0..kernel));
        let stride = rng.random_range(1..=3);
        WindowAxis { kernel, stride, dilation: rng.random_range(1..=max_dilation), padding }
    })
}

fn add_random_activation(builder: &mut NetworkBuilder, max_degree: usize) {
    let degree = builder.rng.random_range(2..=max_degree);
    let mut coefficients: Vec<_> =
        (0..=degree).map(|power| builder.rng.random_range(-1.0..1.0) / 2f64.powi(power as i32)).collect();
    if builder.rng.random() {
        coefficients[builder.rng.random_range(0..degree)] = 0.0;
    }
    builder.add_activation(&coefficients);
}

/// Appends a convolution, an average pool, a global average pool, a residual block or a dense layer.
fn add_random_block(builder: &mut NetworkBuilder) {
    let input_value = builder.get_output_value();
    let shape = builder.get_output_shape();
    match builder.rng.random_range(0..7) {
        0..=2 => {
            let groups = builder.rng.random_range(1..=shape.channels);
            let groups = if shape.channels.is_multiple_of(groups) { groups } else { 1 };
            let channels = groups * builder.rng.random_range(1..=6usize.div_ceil(groups));
            let window = sample_window(&mut builder.rng, 2);
            builder.add_convolution(channels, window, groups)
        }
        3 => {
            let count_include_pad = builder.rng.random();
            let ceil_mode = builder.rng.random();
            let window = sample_window(&mut builder.rng, 1);
            builder.add_layer(Op::AveragePool { window, count_include_pad, ceil_mode })
        }
        4 => {
            let window = [shape.height, shape.width].map(|side| WindowAxis::new(side as u16, 1, 0));
            builder.add_layer(Op::AveragePool { window, count_include_pad: false, ceil_mode: false })
        }
        5 => builder
            .add_convolution(3, [WindowAxis::new(3, 1, 1); 2], 1)
            .add_activation(&QUADRATIC)
            .add_convolution(shape.channels, [WindowAxis::new(1, 1, 0); 2], 1)
            .add_shortcut(input_value),
        _ => {
            let output_count = builder.rng.random_range(1..40);
            builder.add_dense(output_count)
        }
    };
}

fn build_perceptron(activation_count: usize) -> NetworkBuilder {
    let mut builder = NetworkBuilder::new(6, 1, 4, 4);
    for _ in 0..activation_count {
        builder.add_dense(8).add_activation(&QUADRATIC);
    }
    builder.add_dense(2);
    builder
}

/// A network whose weights are all zero.
fn build_zero_network() -> NetworkBuilder {
    let mut builder = NetworkBuilder { sparsity: 1.0, ..NetworkBuilder::new(2, 1, 9, 9) };
    builder
        .add_convolution(3, [WindowAxis::new(3, 2, 0); 2], 1)
        .add_layer(Op::Polynomial { coefficients: SQUARE.into() })
        .add_dense(2);
    builder
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: std::env::var("PROPTEST_CASES").map_or(40, |cases| cases.parse().unwrap()),
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        max_shrink_iters: 0,
        max_global_rejects: 10,
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn random_network_matches_plaintext(
        seed: u64,
        channels in prop::sample::select(&[1usize, 3]),
        (height, width) in (1..24usize, 1..24usize),
        block_count in 0..4,
        sparsity in prop::sample::select(&[0.0, 0.0, 0.7]),
    ) {
        let mut builder = NetworkBuilder { sparsity, ..NetworkBuilder::new(seed, channels, height, width) };
        let mut max_degree = 7;
        for _ in 0..block_count {
            add_random_block(&mut builder);
            if builder.rng.random_bool(0.7) {
                add_random_activation(&mut builder, max_degree);
                max_degree = 2;
            }
        }
        if builder.get_output_shape().element_count() > 200 || builder.rng.random_bool(0.7) {
            let output_count = builder.rng.random_range(1..12);
            builder.add_dense(output_count);
        }
        // A rare network is correctly rejected: its values nearly cancel, or its windows cover only padding.
        let result = Plan::compile(&builder.add_batch_norm(5.0).build_model());
        let is_degenerate =
            matches!(result, Err(CompileError::Imprecise { .. } | CompileError::EmptyReceptiveField { .. }));
        prop_assume!(!is_degenerate);
        assert_matches_plaintext(&builder);
    }

    #[test]
    fn random_cohort_matches_plaintext(
        seed: u64,
        height in 1..6usize,
        width in 1..6usize,
        max_degree in 2..=4usize,
    ) {
        let mut builder = NetworkBuilder::new(seed, 1, height, width);
        add_random_block(&mut builder);
        prop_assume!(builder.get_output_shape().element_count() <= 100);
        add_random_activation(&mut builder, max_degree);
        let model = builder.add_dense(3).add_batch_norm(2.0).build_model();
        prop_assume!(Plan::compile(&model).is_ok());
        let evaluator = Evaluator::from_plan(&model, Plan::compile_cohort(&model).unwrap()).unwrap();
        let predictions = InProcessSession::new(evaluator).measure_batch(&builder.inputs).unwrap();
        prop_assert_eq!(predictions.len(), builder.inputs.len());
        for (prediction, input) in predictions.iter().zip(&builder.inputs) {
            assert_logits_match(&prediction.logits, &model.network().forward(input));
        }
    }
}

#[test]
fn every_degree_matches_plaintext_at_its_minimum_depth() {
    let coefficients = [0.3, -0.8, 0.4, 0.2, -0.1, 0.05, 0.02, -0.01];
    for (degree, depth) in [(2, 1), (3, 2), (4, 3), (5, 3), (6, 3), (7, 3)] {
        let plan = assert_matches_plaintext(
            NetworkBuilder::new(1, 1, 3, 5).add_activation(&coefficients[..=degree]),
        );
        assert_eq!(plan.report_stages()[0].input_level, depth + 3);
    }
}

#[test]
fn nearly_linear_activation_matches_plaintext() {
    assert_matches_plaintext(
        NetworkBuilder::new(1, 1, 3, 5).add_activation(&[0.0, 1.0, 1e-9]).add_batch_norm(5.0),
    );
}

#[test]
fn zero_weights_match_plaintext() {
    assert_matches_plaintext(&build_zero_network());
}

#[test]
fn layers_after_zero_weights_match_plaintext() {
    let mut builder = NetworkBuilder { sparsity: 0.0, ..build_zero_network() };
    assert_matches_plaintext(builder.add_activation(&SQUARE).add_dense(4));
}

#[test]
fn convolution_wider_than_a_ciphertext_matches_plaintext() {
    let mut builder = NetworkBuilder::new(3, 1, 67, 71);
    builder.add_convolution(3, [WindowAxis::new(3, 1, 1); 2], 1).add_activation(&SQUARE);
    builder.add_convolution(5, [WindowAxis::new(3, 2, 0); 2], 1).add_activation(&SQUARE);
    let stages = assert_matches_plaintext(builder.add_dense(3).add_batch_norm(5.0)).report_stages();
    assert!(stages[..2].iter().all(|stage| stage.ciphertext_count > 1));
}

#[test]
fn dense_layer_wider_than_a_ciphertext_matches_plaintext() {
    let mut builder = NetworkBuilder::new(4, 1, 2, 3);
    builder.add_dense(5000).add_activation(&SQUARE).add_dense(300).add_batch_norm(5.0);
    assert_eq!(assert_matches_plaintext(&builder).report_stages()[0].ciphertext_count, 2);
}

#[test]
fn largest_colour_input_matches_plaintext() {
    let mut builder = NetworkBuilder::new(5, 3, 224, 224);
    builder.add_convolution(4, [WindowAxis::new(4, 4, 0); 2], 1).add_activation(&SQUARE);
    let window = [WindowAxis::new(8, 8, 0); 2];
    builder.add_layer(Op::AveragePool { window, count_include_pad: false, ceil_mode: false });
    assert_matches_plaintext(builder.add_dense(2).add_batch_norm(5.0));
}

#[test]
fn compile_selects_the_smallest_sufficient_parameter_set() {
    for (activation_count, expected_name) in [(2, "n8192"), (3, "n16384"), (5, "n16384"), (6, "n32768")] {
        let builder = build_perceptron(activation_count);
        let manifest = assert_matches_plaintext(&builder).build_manifest(&builder.build_model()).unwrap();
        assert_eq!(manifest.schema().parameter_set().name, expected_name);
    }
}

#[test]
fn compile_rejects_excessive_depth() {
    assert_eq!(
        expect_compile_error(&build_perceptron(14)),
        CompileError::TooDeep { layer: "layer 56 (test)".into(), required_levels: 29, available_levels: 26 }
    );
}

#[test]
fn compile_rejects_a_relu() {
    let mut builder = NetworkBuilder::new(7, 1, 2, 2);
    builder.add_dense(3).add_layer(Op::Function { function: Activation::Relu });
    assert_eq!(
        expect_compile_error(&builder),
        CompileError::NotPolynomial { layer: "layer 3 (test)".into(), activation: Activation::Relu }
    );
}

#[test]
fn compile_rejects_imprecise_logits() {
    let error = expect_compile_error(build_perceptron(2).add_batch_norm(1e5));
    std::assert_matches!(error, CompileError::Imprecise { .. });
}

#[test]
fn compile_rejects_a_window_that_covers_only_padding() {
    let window = [WindowAxis { dilation: 2, ..WindowAxis::new(2, 1, 1) }; 2];
    assert_eq!(
        expect_compile_error(NetworkBuilder::new(7, 1, 1, 1).add_convolution(1, window, 1)),
        CompileError::EmptyReceptiveField { layer: "layer 1 (test)".into(), input: Shape::flat(1) }
    );
}

#[test]
fn compile_rejects_too_many_products() {
    let mut builder = NetworkBuilder::new(8, 1, 224, 224);
    builder.inputs.truncate(1);
    builder.add_convolution(8, [WindowAxis::new(11, 1, 5); 2], 1).add_activation(&SQUARE).add_dense(1);
    assert_eq!(expect_compile_error(&builder), CompileError::TooLarge { layer: "layer 1 (test)".into() });
}
