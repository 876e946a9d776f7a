#![allow(dead_code, reason = "each test binary uses a subset of the helpers")]

mod encoders;

pub use encoders::*;
use image::{DynamicImage, GrayImage, ImageFormat, Luma};
use proptest::test_runner::{Config, RngSeed};
use veilray_imaging::{Error, decode_image};
use veilray_protocol::{Colour, InputSpec, Normalisation};

pub const STANDARDISED_SPEC: InputSpec = InputSpec {
    height: 7,
    width: 9,
    colour: Colour::Grey,
    normalisation: Normalisation::Standardise,
    trim_borders: false,
    backbone: None,
};

/// A specification whose normalisation is the identity.
pub fn create_unnormalised_spec(height: usize, width: usize, colour: Colour) -> InputSpec {
    let channel_count = colour.get_channel_count();
    let normalisation =
        Normalisation::Fixed { mean: vec![0.0; channel_count], std_dev: vec![1.0; channel_count] };
    InputSpec { height, width, colour, normalisation, ..STANDARDISED_SPEC }
}

/// A 120x90 gradient with no symmetry.
pub fn create_gradient() -> DynamicImage {
    GrayImage::from_fn(120, 90, |x, y| Luma([(x + y * y / 70) as u8])).into()
}

pub fn encode_png(image: impl Into<DynamicImage>) -> Vec<u8> {
    encode_image(image, ImageFormat::Png)
}

pub fn preprocess_file(file: &[u8], spec: &InputSpec) -> Result<Vec<f32>, Error> {
    decode_image(file, spec.colour)?.preprocess(spec)
}

#[track_caller]
pub fn get_decode_error(file: &[u8]) -> Error {
    decode_image(file, Colour::Grey).map(drop).unwrap_err()
}

pub fn create_proptest_config(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

#[track_caller]
pub fn assert_close(actual: &[f32], expected: &[f32], tolerance: f32) {
    assert_eq!(actual.len(), expected.len());
    assert!(
        actual.iter().zip(expected).all(|(actual, expected)| (actual - expected).abs() <= tolerance),
        "{actual:?} differs from {expected:?} by more than {tolerance}"
    );
}
