//! The model file and the digest.

use proptest::prelude::*;
use veilray_model::{Layer, Model, ModelError, Network, Op, WindowAxis};
use veilray_protocol::{Colour, InputSpec, ModelCard, ModelMetadata, Normalisation, Task};

const WEIGHT_COUNT: usize = 100;

/// A convolution, a square and a dense layer, which take their parameters from `weights`.
fn build_model(weights: &[f32]) -> Model {
    let input = InputSpec {
        height: 2,
        width: 3,
        colour: Colour::Rgb,
        normalisation: Normalisation::Standardise,
        trim_borders: false,
        backbone: None,
    };
    let mut network = Network::new((&input).into());
    let convolution = Op::Convolution { window: [WindowAxis::new(3, 1, 1); 2], groups: 1 };
    for layer in [
        Layer::new("conv", &[0], convolution).with_weights(weights[..54].into(), weights[54..56].into()),
        Layer::new("square", &[1], Op::Polynomial { coefficients: vec![0.0, 0.0, 1.0] }),
        Layer::new("dense", &[2], Op::Dense).with_weights(weights[56..80].into(), weights[80..82].into()),
    ] {
        network.push(layer).unwrap();
    }
    let magnitudes = network.measure_magnitudes(&[weights[82..].into()], 0.5);
    let metadata = ModelMetadata {
        input,
        task: Task::MultiLabel,
        labels: vec!["a".into(), "b".into()],
        thresholds: vec![0.5; 2],
        card: ModelCard::default(),
    };
    Model::new(metadata, network, magnitudes).unwrap()
}

fn generate_model() -> impl Strategy<Value = Model> {
    prop::collection::vec(-1.0..1.0f32, WEIGHT_COUNT).prop_map(|weights| build_model(&weights))
}

fn add_measurements(model: Model) -> Model {
    model.with_validated_ranges(&[vec![0.0; 18], vec![1.0; 18]]).with_test_fraction(Some(0.2))
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn file_round_trips(model in generate_model().prop_map(add_measurements)) {
        prop_assert_eq!(Model::from_bytes(&model.to_bytes()), Ok(model));
    }

    #[test]
    fn truncated_file_is_rejected(model in generate_model(), length: prop::sample::Index) {
        let bytes = model.to_bytes();
        prop_assert!(Model::from_bytes(&bytes[..length.index(bytes.len())]).is_err());
    }

    #[test]
    fn bit_flip_never_yields_another_model(model in generate_model(), index: prop::sample::Index, bit in 0..8u8) {
        let mut bytes = model.to_bytes();
        *index.get_mut(&mut bytes) ^= 1 << bit;
        prop_assert!(Model::from_bytes(&bytes).ok().is_none_or(|parsed| parsed == model));
    }
}

#[test]
fn later_format_version_is_rejected() {
    let mut bytes = build_model(&[0.5; WEIGHT_COUNT]).to_bytes();
    let field = br#"\"format\":2"#;
    let offset = bytes.windows(field.len()).position(|window| window == field).unwrap();
    bytes[offset + field.len() - 1] = b'9';
    assert_eq!(Model::from_bytes(&bytes), Err(ModelError::UnsupportedVersion { version: 9 }));
}

#[test]
fn digest_excludes_validated_ranges_and_test_fraction() {
    let model = build_model(&[0.5; WEIGHT_COUNT]);
    let measured_model = add_measurements(model.clone());
    assert!(measured_model.get_validated_ranges().is_some());
    assert_eq!(measured_model.compute_digest(), model.compute_digest());
}

#[test]
fn digest_covers_the_weights() {
    let model = build_model(&[0.5; WEIGHT_COUNT]);
    let network = build_model(&[0.25; WEIGHT_COUNT]).network().clone();
    let other_model = Model::new(model.metadata().clone(), network, model.magnitudes().into()).unwrap();
    assert_ne!(other_model.compute_digest(), model.compute_digest());
}

#[test]
fn stored_file_is_serialised_again_byte_for_byte() {
    let bytes = include_bytes!("../../../server/cli/models/pneumonia-28.safetensors");
    assert!(Model::from_bytes(bytes).unwrap().to_bytes() == bytes);
}
