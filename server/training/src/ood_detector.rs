//! Fits the out-of-distribution detector with which a client rejects images that are not upright chest X-rays.
//!
//! It thresholds the PCA reconstruction error, and Fisher's linear discriminant between upright and misoriented images.

use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;
use veilray_client::ImageInput;
use veilray_datasets::{Dataset, Example};
use veilray_imaging::Orientation;
use veilray_imaging::validator::{create_thumbnail, extract_features};
use veilray_protocol::{InputSpec, OodDetector};

use crate::error::Error;

const MAX_IMAGE_COUNT: usize = 12_000;
const MIN_IMAGE_COUNT: usize = 20;
/// The minimum fraction of held-out images that each threshold accepts.
const RECONSTRUCTION_ACCEPTANCE_RATE: f64 = 0.995;
const ORIENTATION_ACCEPTANCE_RATE: f64 = 0.998;
/// A threshold is at least this many standard deviations above the median, so that uniform data does not make it strict.
const MIN_THRESHOLD_STD_DEVS: f32 = 3.4;
/// The interquartile range of the standard normal distribution.
const NORMAL_IQR: f32 = 1.349;
/// The ridge term of the discriminant, as a fraction of the mean eigenvalue.
const RIDGE_FRACTION: f32 = 0.3;

struct FeatureMoments {
    mean: DVector<f32>,
    covariance: DMatrix<f32>,
}

/// Fits the directions on every second image, and the thresholds on the others.
pub(crate) fn fit_ood_detector(dataset: &Dataset, spec: &InputSpec) -> Result<OodDetector, Error> {
    let image_count = dataset.examples.len();
    if image_count < MIN_IMAGE_COUNT {
        let path = dataset.path.clone();
        return Err(Error::TooFewImagesForDetector { path, image_count, min_image_count: MIN_IMAGE_COUNT });
    }
    let misorientations: Vec<_> = Orientation::all().skip(1).collect();
    let extract_pair = |(index, example): (usize, &Example)| {
        let orientations = [Orientation::default(), misorientations[index % misorientations.len()]];
        let mut features = extract_oriented_features(example, spec, orientations)?;
        Ok((features.remove(0), features.remove(0)))
    };
    let examples = dataset.examples.par_iter().step_by(image_count.div_ceil(MAX_IMAGE_COUNT));
    let (upright_features, misoriented_features): (Vec<_>, Vec<_>) =
        examples.enumerate().map(extract_pair).collect::<Result<_, Error>>()?;
    let upright = compute_moments(upright_features.iter().step_by(2));
    let misoriented = compute_moments(misoriented_features.iter().step_by(2));

    let mut scatter = &upright.covariance + misoriented.covariance;
    let ridge = RIDGE_FRACTION * scatter.trace() / OodDetector::FEATURE_COUNT as f32 + f32::EPSILON;
    scatter.set_diagonal(&scatter.diagonal().add_scalar(ridge));
    let cholesky = scatter.cholesky().expect("the ridge term makes the matrix positive definite");
    let discriminant = cholesky.solve(&(misoriented.mean - &upright.mean));

    let eigen = upright.covariance.cast::<f64>().symmetric_eigen();
    let mut component_indices: Vec<_> = (0..OodDetector::FEATURE_COUNT).collect();
    component_indices.sort_by(|&a, &b| eigen.eigenvalues[b].total_cmp(&eigen.eigenvalues[a]));
    component_indices.truncate(OodDetector::MAX_COMPONENT_COUNT.min(upright_features.len() / 4));
    let detector = OodDetector {
        mean: upright.mean.iter().map(|mean| (mean * 1e3).round() / 1e3).collect(),
        components: component_indices
            .into_iter()
            .map(|index| quantise_direction(&eigen.eigenvectors.column(index).into_owned().cast()))
            .collect(),
        orientation_discriminant: quantise_direction(&discriminant),
        max_reconstruction_error: 0.0,
        max_orientation_score: 0.0,
    };
    let iter_held_out = || upright_features.iter().skip(1).step_by(2);
    let log_errors =
        iter_held_out().map(|features| detector.compute_reconstruction_error(features).ln()).collect();
    let orientation_scores =
        iter_held_out().map(|features| detector.compute_orientation_score(features)).collect();
    Ok(OodDetector {
        max_reconstruction_error: select_score_threshold(log_errors, RECONSTRUCTION_ACCEPTANCE_RATE).exp(),
        max_orientation_score: select_score_threshold(orientation_scores, ORIENTATION_ACCEPTANCE_RATE),
        ..detector
    })
}

/// Loads an image, and returns the detector's features for each of `orientations`.
pub(crate) fn extract_oriented_features(
    example: &Example,
    spec: &InputSpec,
    orientations: impl IntoIterator<Item = Orientation>,
) -> Result<Vec<Vec<f32>>, Error> {
    let image = example.load_image(spec.colour)?;
    let thumbnail = create_thumbnail(&ImageInput::new(&image, None).to_view(spec));
    let features = orientations.into_iter().map(|orientation| extract_features(&thumbnail, orientation));
    Ok(features.collect::<Result<_, _>>().map_err(|error| example.wrap_image_error(error))?)
}

/// Scales `direction` so that its largest magnitude is 127, and rounds it.
pub(crate) fn quantise_direction(direction: &DVector<f32>) -> Vec<i8> {
    let scale = f32::from(i8::MAX) / direction.amax();
    direction.iter().map(|value| (value * scale).round() as i8).collect()
}

fn compute_moments<'a>(features: impl ExactSizeIterator<Item = &'a Vec<f32>>) -> FeatureMoments {
    let mut columns =
        DMatrix::from_iterator(OodDetector::FEATURE_COUNT, features.len(), features.flatten().copied());
    let mean = columns.column_mean();
    columns.column_iter_mut().for_each(|mut column| column -= &mean);
    FeatureMoments { mean, covariance: &columns * columns.transpose() / columns.ncols() as f32 }
}

fn select_score_threshold(mut scores: Vec<f32>, acceptance_rate: f64) -> f32 {
    scores.sort_by(f32::total_cmp);
    let get_quantile = |fraction: f64| scores[((scores.len() - 1) as f64 * fraction).round() as usize];
    let robust_std_dev = (get_quantile(0.75) - get_quantile(0.25)) / NORMAL_IQR;
    get_quantile(acceptance_rate).max(get_quantile(0.5) + MIN_THRESHOLD_STD_DEVS * robust_std_dev)
}
