//! The in-memory form of the training images.

use std::sync::Arc;

use rand::Rng;
use rayon::prelude::*;
use veilray_backbone::FeatureExtractor;
use veilray_datasets::{Dataset, Example, ProgressObserver, load_model_inputs};
use veilray_protocol::Digest;

use crate::config::TrainingConfig;
use crate::error::Error;

/// What one image's model inputs are generated from.
#[derive(Clone)]
pub(crate) enum InputSource {
    Pixels(Arc<[u8]>),
    /// Features are not augmented, because a backbone is too slow to run in every epoch.
    Features(Arc<[f32]>),
}

pub(crate) struct TrainingSample {
    pub source: InputSource,
    /// The target probability of each class.
    pub targets: Vec<f32>,
}

impl InputSource {
    /// Returns a model input, with random augmentation unless the source is a backbone's features.
    pub fn generate_input(&self, config: &TrainingConfig, rng: &mut impl Rng) -> Vec<f32> {
        match self {
            Self::Pixels(pixels) => config.augmentation.augment_pixels(pixels, &config.to_input_spec(), rng),
            Self::Features(features) => features.to_vec(),
        }
    }

    pub fn compute_digest(&self) -> Digest {
        Digest::hash_bytes(match self {
            Self::Pixels(pixels) => pixels,
            Self::Features(features) => bytemuck::cast_slice(features),
        })
    }
}

/// Loads every image of `dataset`, and fails on any that a client could not preprocess.
pub(crate) fn load_input_sources(
    dataset: &Dataset,
    feature_extractor: &FeatureExtractor,
    config: &TrainingConfig,
    progress: &dyn ProgressObserver,
) -> Result<Vec<InputSource>, Error> {
    let spec = config.to_input_spec();
    if spec.backbone.is_some() {
        let examples: Vec<_> = dataset.examples.iter().collect();
        let inputs = load_model_inputs(feature_extractor, &examples, &spec, progress)?;
        return Ok(inputs.into_iter().map(|features| InputSource::Features(features.into())).collect());
    }
    let load_pixels = |example: &Example| {
        let image = example.load_image(spec.colour)?;
        image.preprocess(&spec).map_err(|error| example.wrap_image_error(error))?;
        Ok(InputSource::Pixels(config.augmentation.resize_source_image(&image, &spec).into()))
    };
    dataset.examples.par_iter().map(load_pixels).collect()
}
