//! The input validator: tests whether an image is an upright frontal chest X-ray, with a model's [`OodDetector`].
//!
//! Intensities alone do not separate a chest from a hip, so most of the features are a histogram of oriented
//! gradients (after Dalal and Triggs, 2005). A 32x32 thumbnail gives 768 features:
//!
//! | Features | Cells | Value |
//! |---|---|---|
//! | 512 | 8x8, of 4x4 pixels | The contrast-normalised RMS gradient in each of 8 signed directions |
//! | 256 | 16x16, of 2x2 pixels | The mean standardised intensity |
//!
//! For example, a strong edge from dark on the left to bright on the right gives its cell about
//! `[0.71, 0.5, 0, 0, 0, 0, 0, 0.5]`. Inverting the image shifts those bins by four.

use std::f32::consts::FRAC_1_SQRT_2;

use veilray_protocol::{InputSpec, Normalisation, OodDetector};

use crate::error::Error;
use crate::preprocessing::normalise::normalise_pixels;
use crate::preprocessing::view::ImageView;
use crate::transform::Orientation;

/// The width and height of a thumbnail.
pub const THUMBNAIL_SIDE: usize = 32;
const GRADIENT_CELL_SIDE: usize = 4;
const INTENSITY_CELL_SIDE: usize = 2;
/// Unit vectors `[x, y]` at multiples of 45 degrees, where `y` increases downwards.
const GRADIENT_DIRECTIONS: [[f32; 2]; 8] = [
    [1.0, 0.0],
    [FRAC_1_SQRT_2, FRAC_1_SQRT_2],
    [0.0, 1.0],
    [-FRAC_1_SQRT_2, FRAC_1_SQRT_2],
    [-1.0, 0.0],
    [-FRAC_1_SQRT_2, -FRAC_1_SQRT_2],
    [0.0, -1.0],
    [FRAC_1_SQRT_2, -FRAC_1_SQRT_2],
];
/// Added to a cell's norm, so that contrast normalisation does not amplify gradients weaker than this.
const NORM_EPSILON: f32 = 0.1;
/// The scale of the intensity features relative to the gradient features.
const INTENSITY_WEIGHT: f32 = 0.15;

struct Candidate {
    orientation: Orientation,
    orientation_score: f32,
    features: Vec<f32>,
}

/// Accepts `view` if it is an upright frontal chest X-ray with at least half the width and height of `spec`.
///
/// Of the eight orientations, the one with the lowest orientation score is tested against the thresholds of
/// `detector`. If it passes and is not the identity, it is returned in [`Error::Misoriented`].
pub fn validate_chest_xray(view: &ImageView, detector: &OodDetector, spec: &InputSpec) -> Result<(), Error> {
    let width = view.width();
    let height = view.height();
    if width < spec.width / 2 || height < spec.height / 2 {
        return Err(Error::TooSmall { width, height });
    }
    let best = find_best_orientation(&create_thumbnail(view), detector)?;
    let is_in_distribution = best.orientation_score <= detector.max_orientation_score
        && detector.compute_reconstruction_error(&best.features) <= detector.max_reconstruction_error;
    if !is_in_distribution {
        Err(Error::NotChestXray)
    } else if best.orientation != Orientation::default() {
        Err(Error::Misoriented { correction: best.orientation })
    } else {
        Ok(())
    }
}

/// Returns the candidate with the lowest orientation score. A tie goes to the earliest, so to the identity.
fn find_best_orientation(thumbnail: &[f32], detector: &OodDetector) -> Result<Candidate, Error> {
    let mut best: Option<Candidate> = None;
    for orientation in Orientation::all() {
        let features = extract_features(thumbnail, orientation)?;
        let orientation_score = detector.compute_orientation_score(&features);
        if best.as_ref().is_none_or(|best| orientation_score.total_cmp(&best.orientation_score).is_lt()) {
            best = Some(Candidate { orientation, orientation_score, features });
        }
    }
    Ok(best.expect("there are 8 orientations"))
}

/// Resizes the first plane of `view` to [`THUMBNAIL_SIDE`] pixels square.
pub fn create_thumbnail(view: &ImageView) -> Vec<f32> {
    let mut planes = view.resize(THUMBNAIL_SIDE, THUMBNAIL_SIDE);
    planes.truncate(THUMBNAIL_SIDE.pow(2));
    planes
}

/// Computes the feature vector of `thumbnail` under `orientation`. A uniform thumbnail is [`Error::BlankImage`].
pub fn extract_features(thumbnail: &[f32], orientation: Orientation) -> Result<Vec<f32>, Error> {
    let pixels = normalise_pixels(orientation.apply(thumbnail, THUMBNAIL_SIDE), &Normalisation::Standardise)?;
    let mut histograms = [[0.0; GRADIENT_DIRECTIONS.len()]; (THUMBNAIL_SIDE / GRADIENT_CELL_SIDE).pow(2)];
    let mut intensity_features = [0.0; (THUMBNAIL_SIDE / INTENSITY_CELL_SIDE).pow(2)];
    for (index, intensity) in pixels.iter().enumerate() {
        let row = index / THUMBNAIL_SIDE;
        let column = index % THUMBNAIL_SIDE;
        // A central difference, or a one-sided difference at the boundary.
        let compute_gradient = |position: usize, stride: usize| {
            let backward = usize::from(position > 0);
            let forward = usize::from(position + 1 < THUMBNAIL_SIDE);
            (pixels[index + forward * stride] - pixels[index - backward * stride])
                / (backward + forward) as f32
        };
        let gradient_x = compute_gradient(column, 1);
        let gradient_y = compute_gradient(row, THUMBNAIL_SIDE);
        let get_cell_index =
            |cell_side: usize| row / cell_side * (THUMBNAIL_SIDE / cell_side) + column / cell_side;
        let histogram = &mut histograms[get_cell_index(GRADIENT_CELL_SIDE)];
        for (energy, [x, y]) in histogram.iter_mut().zip(GRADIENT_DIRECTIONS) {
            *energy += (gradient_x * x + gradient_y * y).max(0.0).powi(2) / GRADIENT_CELL_SIDE.pow(2) as f32;
        }
        intensity_features[get_cell_index(INTENSITY_CELL_SIDE)] +=
            intensity * INTENSITY_WEIGHT / INTENSITY_CELL_SIDE.pow(2) as f32;
    }
    let gradient_features = histograms.into_iter().flat_map(|histogram| {
        let norm = histogram.iter().sum::<f32>().sqrt() + NORM_EPSILON;
        histogram.map(|energy| energy.sqrt() / norm)
    });
    Ok(gradient_features.chain(intensity_features).collect())
}
