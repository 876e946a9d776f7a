//! Synthetic inputs, for benchmarks and for calibrating a model that has no sample images.

use image::{DynamicImage, Rgb, RgbImage};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;
use veilray_imaging::Image;
use veilray_model::{Model, Network};
use veilray_protocol::InputSpec;

/// An input, and the plaintext network's output for it.
#[derive(Debug, Clone)]
#[allow(missing_docs)]
pub struct ScoredInput {
    pub input: Vec<f32>,
    pub logits: Vec<f64>,
}

/// Generates `count` deterministic inputs: smooth random images or, for a backbone's head, random features.
pub fn generate_inputs(spec: &InputSpec, count: usize) -> Vec<Vec<f32>> {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let generate_input = if spec.backbone.is_some() { generate_features } else { generate_image_input };
    (0..count).map(|_| generate_input(spec, &mut rng)).collect()
}

/// Samples uniformly from [0, sqrt(3)), which has the mean square of 1 that normalised features have.
fn generate_features(spec: &InputSpec, rng: &mut ChaCha8Rng) -> Vec<f32> {
    (0..spec.get_input_length()).map(|_| rng.random_range(0.0..3f32.sqrt())).collect()
}

/// Upsamples a grid of noise whose resolution and gamma are random.
fn generate_image_input(spec: &InputSpec, rng: &mut ChaCha8Rng) -> Vec<f32> {
    let side = rng.random_range(2..12);
    let gamma = rng.random_range(1.0..5.0);
    let noise = RgbImage::from_fn(side, side, |_, _| {
        let intensity = rng.random::<f32>().powf(gamma);
        Rgb(std::array::from_fn(|_| (intensity * rng.random_range(200.0..255.0)) as u8))
    });
    // Preprocessing rejects a blank image, which occurs by chance.
    Image::new(&DynamicImage::from(noise), spec.colour)
        .preprocess(spec)
        .unwrap_or_else(|_| vec![0.0; spec.get_input_length()])
}

/// Returns the `count` inputs whose logits have the smallest L1 norm, in ascending order.
///
/// A synthetic input can drive a polynomial activation far outside the range that it was trained on.
pub fn select_smallest_logits(network: &Network, inputs: &[Vec<f32>], count: usize) -> Vec<ScoredInput> {
    let compute_l1_norm = |scored: &ScoredInput| scored.logits.iter().map(|logit| logit.abs()).sum::<f64>();
    let mut scored_inputs: Vec<_> = inputs
        .par_iter()
        .map(|input| ScoredInput { input: input.clone(), logits: network.forward(input) })
        .collect();
    scored_inputs.sort_by(|left, right| compute_l1_norm(left).total_cmp(&compute_l1_norm(right)));
    scored_inputs.truncate(count);
    scored_inputs
}

/// Generates `2 * count` inputs for `model`, and returns the half with the smallest logits.
pub fn generate_scored_inputs(model: &Model, count: usize) -> Vec<ScoredInput> {
    select_smallest_logits(model.network(), &generate_inputs(&model.metadata().input, 2 * count), count)
}
