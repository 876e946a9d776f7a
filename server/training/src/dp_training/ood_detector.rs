//! A private out-of-distribution detector, from noisy means alone.
//!
//! It has no principal components: for a clinic's data set, the noise would exceed a covariance matrix.

use nalgebra::DVector;
use rayon::prelude::*;
use veilray_evaluation::synthetic;
use veilray_imaging::Orientation;
use veilray_imaging::validator::{THUMBNAIL_SIDE, extract_features};
use veilray_protocol::{Colour, InputSpec, Normalisation, OodDetector};

use super::units::{UnitImages, average_vectors};
use crate::error::{Error, PrivacyError};
use crate::job::TrainingJob;
use crate::ood_detector::{extract_oriented_features, quantise_direction};
use crate::privacy::GaussianMechanism;

const FEATURE_COUNT: usize = OodDetector::FEATURE_COUNT;
const SYNTHETIC_INPUT_COUNT: usize = 64;
/// Clipping norms: the typical distance of a chest X-ray's features from the synthetic mean, and from its own
/// misoriented features.
const MAX_CENTRE_DISTANCE: f32 = 6.0;
const MAX_MISORIENTATION_DISTANCE: f32 = 2.5;
/// Clipping bounds that exceed a typical chest X-ray's scores.
const MAX_RECONSTRUCTION_ERROR: f32 = 20.0;
const MAX_ORIENTATION_SCORE: f32 = 2.0;
/// Each threshold's distance from the centre, in mean absolute deviations. It equals 3.4 standard deviations.
const THRESHOLD_DEVIATIONS: f32 = 4.3;
/// With fewer units than this times the noise multiplier, the detector's decisions would be mostly noise.
const MIN_UNITS_PER_NOISE_MULTIPLIER: f64 = 100.0;

struct ImageFeatures {
    upright: Vec<f32>,
    /// The mean of the features in all other orientations, minus `upright`.
    misorientation_shift: Vec<f32>,
}

pub(super) fn fit_private_detector(
    job: &TrainingJob,
    units: &[UnitImages],
    mechanism: GaussianMechanism,
) -> Result<OodDetector, Error> {
    let min_unit_count = (MIN_UNITS_PER_NOISE_MULTIPLIER * mechanism.noise_multiplier()).ceil();
    let [count_mechanism, centre_mechanism, direction_mechanism, error_mechanism, deviation_mechanism] =
        mechanism.split_by_weights([0.2, 6.0, 2.0, 1.0, 1.0]);
    if f64::from(count_mechanism.release_count(units.len())?) < min_unit_count {
        return Err(PrivacyError::TooFewUnitsForDetector { min_unit_count: min_unit_count as usize }.into());
    }
    let load_features = |&image_index: &usize| {
        let example = &job.dataset.examples[image_index];
        let mut features =
            extract_oriented_features(example, &job.metadata.input, Orientation::all())?.into_iter();
        let upright = features.next().expect("the first orientation is upright");
        let misorientation_shift = subtract_vectors(&average_vectors(features), &upright);
        Ok(ImageFeatures { upright, misorientation_shift })
    };
    let unit_features: Vec<Vec<_>> = units
        .par_iter()
        .map(|unit| unit.iter().map(load_features).collect())
        .collect::<Result<_, Error>>()?;
    let release_mean = |mechanism: GaussianMechanism,
                        dimension,
                        max_norm,
                        get_vector: &dyn Fn(&ImageFeatures) -> Vec<f32>| {
        let unit_vectors = unit_features.iter().map(|unit| average_vectors(unit.iter().map(get_vector)));
        mechanism.release_mean(dimension, max_norm, unit_vectors)
    };

    let discriminant =
        release_mean(direction_mechanism, FEATURE_COUNT, MAX_MISORIENTATION_DISTANCE, &|image| {
            image.misorientation_shift.clone()
        })?;
    // Centring on a public estimate reduces the clipping norm, and with it the noise.
    let public_centre = compute_synthetic_mean();
    let centre_offset = release_mean(centre_mechanism, FEATURE_COUNT, MAX_CENTRE_DISTANCE, &|image| {
        subtract_vectors(&image.upright, &public_centre)
    })?;
    let detector = OodDetector {
        mean: centre_offset.iter().zip(&public_centre).map(|(offset, centre)| offset + centre).collect(),
        components: Vec::new(),
        orientation_discriminant: quantise_direction(&DVector::from_vec(discriminant)),
        max_reconstruction_error: 0.0,
        max_orientation_score: 0.0,
    };
    let get_error = |image: &ImageFeatures| detector.compute_reconstruction_error(&image.upright);
    let mean_error =
        release_mean(error_mechanism, 1, MAX_RECONSTRUCTION_ERROR, &|image| vec![get_error(image)])?[0]
            .max(1.0);
    let deviations = release_mean(deviation_mechanism, 2, 1.0, &|image| {
        let log_error_deviation = (get_error(image) / mean_error).ln().abs();
        let orientation_deviation =
            detector.compute_orientation_score(&image.upright).abs() / MAX_ORIENTATION_SCORE;
        vec![log_error_deviation, orientation_deviation]
    })?;
    Ok(OodDetector {
        max_reconstruction_error: mean_error * (THRESHOLD_DEVIATIONS * deviations[0]).exp(),
        max_orientation_score: THRESHOLD_DEVIATIONS * MAX_ORIENTATION_SCORE * deviations[1],
        ..detector
    })
}

/// Returns the mean features of synthetic images, which depend on no data.
fn compute_synthetic_mean() -> Vec<f32> {
    let spec = InputSpec {
        height: THUMBNAIL_SIDE,
        width: THUMBNAIL_SIDE,
        colour: Colour::Grey,
        normalisation: Normalisation::Standardise,
        trim_borders: false,
        backbone: None,
    };
    let images = synthetic::generate_inputs(&spec, SYNTHETIC_INPUT_COUNT);
    average_vectors(
        images
            .iter()
            .map(|image| extract_features(image, Orientation::default()).unwrap_or(vec![0.0; FEATURE_COUNT])),
    )
}

fn subtract_vectors(minuend: &[f32], subtrahend: &[f32]) -> Vec<f32> {
    minuend.iter().zip(subtrahend).map(|(a, b)| a - b).collect()
}
