//! The out-of-distribution detector that a client runs on an image before it encrypts anything.

use serde::{Deserialize, Serialize};

/// Scores an image's features by PCA reconstruction error, and by a linear discriminant for orientation.
///
/// Directions are quantised to `i8`, and are normalised when they are used.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OodDetector {
    /// The mean of the training images' features.
    pub mean: Vec<f32>,
    /// Their principal components.
    pub components: Vec<Vec<i8>>,
    /// The direction that separates them from their rotated and inverted copies.
    #[serde(rename = "turned")]
    pub orientation_discriminant: Vec<i8>,
    /// The threshold for [`Self::compute_reconstruction_error`].
    #[serde(rename = "most_residual")]
    pub max_reconstruction_error: f32,
    /// The threshold for [`Self::compute_orientation_score`].
    #[serde(rename = "most_tilt")]
    pub max_orientation_score: f32,
}

impl OodDetector {
    /// The length of an image's feature vector.
    pub const FEATURE_COUNT: usize = 768;
    /// The maximum number of principal components.
    pub const MAX_COMPONENT_COUNT: usize = 48;

    /// Whether every vector has [`Self::FEATURE_COUNT`] entries, and the components are within their limit.
    pub fn has_valid_dimensions(&self) -> bool {
        self.mean.len() == Self::FEATURE_COUNT
            && self.orientation_discriminant.len() == Self::FEATURE_COUNT
            && self.components.len() <= Self::MAX_COMPONENT_COUNT
            && self.components.iter().all(|component| component.len() == Self::FEATURE_COUNT)
    }

    /// The squared norm of the centred `features`, after their projection on each component is subtracted.
    pub fn compute_reconstruction_error(&self, features: &[f32]) -> f32 {
        let mut residual = self.centre_features(features);
        for component in &self.components {
            let coefficient = compute_dot_product(&residual, component) / compute_squared_norm(component);
            for (value, &entry) in residual.iter_mut().zip(component) {
                *value -= coefficient * f32::from(entry);
            }
        }
        residual.iter().map(|value| value * value).sum()
    }

    /// The projection of the centred `features` on the discriminant. It is high for a rotated or inverted image.
    pub fn compute_orientation_score(&self, features: &[f32]) -> f32 {
        let direction = &self.orientation_discriminant;
        compute_dot_product(&self.centre_features(features), direction)
            / compute_squared_norm(direction).sqrt()
    }

    fn centre_features(&self, features: &[f32]) -> Vec<f32> {
        features.iter().zip(&self.mean).map(|(feature, mean)| feature - mean).collect()
    }
}

fn compute_dot_product(values: &[f32], direction: &[i8]) -> f32 {
    values.iter().zip(direction).map(|(value, &entry)| value * f32::from(entry)).sum()
}

fn compute_squared_norm(direction: &[i8]) -> f32 {
    direction.iter().map(|&entry| f32::from(entry) * f32::from(entry)).sum()
}
