//! Converts examples to model inputs, through a backbone if the model has one.

use rayon::prelude::*;
use veilray_backbone::{BATCH_SIZE, FeatureExtractor};
use veilray_protocol::InputSpec;

use crate::error::Error;
use crate::example::Example;
use crate::progress::{ProgressObserver, ProgressStage};

/// The number of inputs to hold in memory at a time when iterating over a data set.
pub const INPUT_CHUNK_SIZE: usize = 1024;

/// Loads `examples`, preprocesses them for `spec`, and applies `extractor`.
pub fn load_model_inputs(
    extractor: &FeatureExtractor,
    examples: &[&Example],
    spec: &InputSpec,
    progress: &dyn ProgressObserver,
) -> Result<Vec<Vec<f32>>, Error> {
    extract_features(extractor, examples, |example| example.load_input(spec), progress)
}

/// Applies `preprocess` and then `extractor` to each of `examples`, in parallel.
///
/// Reports a "features" stage to `progress` if `extractor` has a backbone.
pub fn extract_features<E: Sync>(
    extractor: &FeatureExtractor,
    examples: &[E],
    preprocess: impl Fn(&E) -> Result<Vec<f32>, Error> + Sync,
    progress: &dyn ProgressObserver,
) -> Result<Vec<Vec<f32>>, Error> {
    let progress = if extractor.backbone().is_some() { progress } else { &() };
    let stage = ProgressStage::start(progress, "features", examples.len());
    let extract_batch = |batch: &[E]| {
        let images = batch.iter().map(&preprocess).collect::<Result<_, _>>()?;
        let inputs = extractor.extract_features(images)?;
        stage.advance(batch.len());
        Ok(inputs)
    };
    let batches: Vec<_> =
        examples.par_chunks(BATCH_SIZE).with_max_len(1).map(extract_batch).collect::<Result<_, Error>>()?;
    Ok(batches.into_iter().flatten().collect())
}
