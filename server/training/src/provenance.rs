//! Recognises a model's training set.
//!
//! A model file lists no images. But its magnitudes are measured on a sample of the training images, which the stored
//! seed determines, so the same data set reproduces them and another does not.

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use veilray_backbone::FeatureExtractor;
use veilray_datasets::{Dataset, ProgressObserver, VALIDATION_PARTITION, load_model_inputs};
use veilray_model::Model;

use crate::error::Error;
use crate::non_private::{MAGNITUDE_QUANTILE, select_magnitude_sample};

/// Allows for rounding that differs between processors.
const RELATIVE_TOLERANCE: f64 = 1e-5;

/// Whether `model` was trained on exactly `dataset`. False for an imported or a private model, whose magnitudes
/// cannot be reproduced.
pub fn is_trained_on(
    model: &Model,
    feature_extractor: &FeatureExtractor,
    dataset: &Dataset,
    progress: &dyn ProgressObserver,
) -> Result<bool, Error> {
    if model.validation_split().is_none() || model.metadata().card.privacy.is_some() {
        return Ok(false);
    }
    let membership = reconstruct_membership(model, dataset);
    let training_indices: Vec<_> = (0..membership.len()).filter(|&index| membership[index]).collect();
    if training_indices.is_empty() {
        return Ok(false);
    }
    let sample_indices = select_magnitude_sample(&training_indices);
    let sample: Vec<_> = sample_indices.into_iter().map(|index| &dataset.examples[index]).collect();
    let inputs = load_model_inputs(feature_extractor, &sample, &model.metadata().input, progress)?;
    let magnitudes = model.network().measure_magnitudes(&inputs, MAGNITUDE_QUANTILE);
    let mut pairs = magnitudes.iter().zip(model.magnitudes());
    Ok(pairs.all(|(measured, stored)| (measured - stored).abs() <= RELATIVE_TOLERANCE * stored))
}

/// Returns whether each image of `dataset` is in the training split that the model's seed gives. All are, for a model
/// that stores no split.
pub(crate) fn reconstruct_membership(model: &Model, dataset: &Dataset) -> Vec<bool> {
    let Some(split) = model.validation_split() else { return vec![true; dataset.examples.len()] };
    let privacy_unit = model.metadata().card.privacy.map(|privacy| privacy.unit);
    let mut rng = ChaCha8Rng::seed_from_u64(split.seed);
    let partitions = dataset.assign_validation_partitions(split, privacy_unit, &mut rng);
    partitions.into_iter().map(|partition| partition != VALIDATION_PARTITION).collect()
}
