//! Computes a base model's features of labelled images under encryption, as the rows to fit a head on.

use std::path::{Path, absolute};

use rayon::prelude::*;
use veilray_client::{BatchQueue, Outcome};
use veilray_datasets::{Dataset, DatasetSpec, Example, Split};
use veilray_evaluation::SummaryMetrics;
use veilray_protocol::Problem;
use veilray_sdk::{BackboneStore, HttpTransport, Predictor, PredictorOptions, is_decryption_outcome};

use crate::error::Error;
use crate::head::HeadDataset;
use crate::model::BaseModel;
use crate::split::TrainTestSplit;

/// The number of images that are preprocessed in parallel.
const IMAGE_CHUNK_SIZE: usize = 64;
/// A fit fails if the features of more than this fraction of its images are imputed.
const MAX_IMPUTED_FRACTION: f64 = 0.1;

/// Which base model computes the features, and where.
pub struct HeadFeatureOptions<'a> {
    /// A bundled or served model's name, or a model file's path.
    pub base_model: &'a Path,
    /// The server. Without one, the model runs in this process.
    pub transport: Option<&'a HttpTransport>,
    /// See [`PredictorOptions::max_cohort_bytes`].
    pub max_cohort_bytes: usize,
    /// Where the base model's backbone, if any, comes from.
    pub backbones: &'a BackboneStore,
    /// Seeds the train-test split.
    pub seed: u64,
}

/// Why an image contributes no features of its own.
pub enum ImageWarning {
    /// It failed input validation, so nothing was sent, and it has no row.
    Rejected(veilray_client::Error),
    /// Its answer failed its check, or was out of range.
    NoResult(Problem),
}

/// The rows to fit a head on.
pub struct HeadFeatures {
    /// One row for each image that passed input validation.
    pub split: TrainTestSplit,
    /// The base model's own metrics on the test images, if it has the same labels.
    pub base_metrics: Option<SummaryMetrics>,
    /// The number of images that failed input validation.
    pub rejected_count: usize,
    /// An error that depends on decrypted values. It must be reported only after the fit's last request.
    pub deferred_check: Result<(), Error>,
}

/// An image's index, and the model's outputs unless its answer failed its check or was out of range.
type ImageOutputs = (usize, Option<Vec<f64>>);

/// Computes the features of the development split at `data_path`. `warn` gets the name of each image that has none.
pub fn compute_head_features(
    data_path: &Path,
    options: &HeadFeatureOptions,
    warn: impl Fn(&str, ImageWarning),
) -> Result<HeadFeatures, Error> {
    let spec = DatasetSpec { path: data_path.into(), ..DatasetSpec::default() };
    let dataset = Dataset::open(&spec, Split::Development)?;
    let feature_predictor = options.open_predictor(true)?;
    let base_predictor = options.open_predictor(false)?;
    let base_output = base_predictor.models()[0].metadata.to_output_spec();
    let head_dataset = HeadDataset::new(&dataset, &base_output, options.seed)?;

    let all_indices: Vec<usize> = (0..dataset.examples.len()).collect();
    let features = compute_outputs(&feature_predictor, &dataset.examples, &all_indices, &warn)?;
    let mut base_metrics = None;
    if head_dataset.has_base_labels() {
        let accepted_indices = features.iter().map(|&(index, _)| index);
        let test_indices: Vec<usize> =
            accepted_indices.filter(|&index| head_dataset.is_test_image(index)).collect();
        let logits = compute_outputs(&base_predictor, &dataset.examples, &test_indices, &warn)?;
        base_metrics = Some(head_dataset.evaluate_base_model(&base_output, logits));
    }

    let feature_model = &feature_predictor.models()[0];
    let feature_count = feature_model.metadata.labels.len();
    let base_model = BaseModel {
        name: options.get_stored_name(),
        digest: feature_model.digest.to_string(),
        feature_count,
    };
    Ok(HeadFeatures {
        base_metrics,
        rejected_count: dataset.examples.len() - features.len(),
        deferred_check: check_imputed_fraction(&features),
        split: head_dataset.split_features(base_model, impute_features(features, feature_count)),
    })
}

impl HeadFeatureOptions<'_> {
    fn open_predictor(&self, features: bool) -> Result<Predictor, veilray_sdk::Error> {
        let options = PredictorOptions {
            features,
            max_cohort_bytes: self.max_cohort_bytes,
            ..PredictorOptions::default()
        };
        Predictor::open(self.transport.cloned(), Some(self.base_model), options, self.backbones)
    }

    /// The name by which the head refers to its base model. A local file's path is absolute, so that the head works
    /// from any directory.
    fn get_stored_name(&self) -> String {
        let is_local_file = self.transport.is_none() && !veilray_storage::is_bundled_name(self.base_model);
        let absolute_path = absolute(self.base_model).ok().filter(|_| is_local_file);
        absolute_path.as_deref().unwrap_or(self.base_model).display().to_string()
    }
}

impl BaseModel {
    /// Fails unless `feature_model` is the model, without its last layer, that the head was fitted on.
    pub fn check_feature_model(&self, feature_model: &veilray_sdk::ModelInfo) -> Result<(), Error> {
        let is_same = self.digest == feature_model.digest.to_string()
            && self.feature_count == feature_model.metadata.labels.len();
        if is_same { Ok(()) } else { Err(Error::BaseModelMismatch { name: feature_model.name.clone() }) }
    }
}

/// Runs `predictor` on the `examples` at `indices`, omitting those that it rejects. A query with no answer is an error.
fn compute_outputs(
    predictor: &Predictor,
    examples: &[Example],
    indices: &[usize],
    warn: &impl Fn(&str, ImageWarning),
) -> Result<Vec<ImageOutputs>, Error> {
    let mut outputs = Vec::new();
    let mut record_outcome = |index: usize, outcome: Outcome| {
        match outcome {
            Ok(prediction) => outputs.push((index, Some(prediction.logits))),
            Err(problem) if is_decryption_outcome(&problem.code) => {
                warn(&examples[index].name, ImageWarning::NoResult(problem));
                outputs.push((index, None));
            }
            Err(problem) => return Err(Error::Sdk(problem.into())),
        }
        Ok(())
    };
    let colour = predictor.models()[0].metadata.input.colour;
    let prepare_input = |&index: &usize| -> Result<Vec<f32>, Error> {
        Ok(predictor.preprocessor().prepare_training_image(0, &examples[index].load_image(colour)?)?)
    };
    let mut queue = BatchQueue::new(1);
    for chunk in indices.chunks(IMAGE_CHUNK_SIZE) {
        let inputs: Vec<_> = chunk.par_iter().map(prepare_input).collect();
        for (&index, input) in chunk.iter().zip(inputs) {
            match input {
                Ok(input) => queue.push_input(index, 0, input),
                Err(Error::Sdk(veilray_sdk::Error::Client(error))) => {
                    warn(&examples[index].name, ImageWarning::Rejected(error))
                }
                Err(error) => return Err(error),
            }
            predictor.drain_queue(&mut queue, &mut record_outcome)?;
        }
    }
    queue.close();
    predictor.drain_queue(&mut queue, record_outcome)?;
    Ok(outputs)
}

/// Mean imputation, which moves no weight but the intercept. Dropping the row instead could change the size of the
/// uploaded table, and so tell the server what was decrypted.
fn impute_features(features: Vec<ImageOutputs>, feature_count: usize) -> Vec<(usize, Vec<f64>)> {
    let known_rows: Vec<&Vec<f64>> = features.iter().filter_map(|(_, row)| row.as_ref()).collect();
    let compute_mean = |column: usize| {
        known_rows.iter().map(|row| row[column]).sum::<f64>() / known_rows.len().max(1) as f64
    };
    let means: Vec<f64> = (0..feature_count).map(compute_mean).collect();
    features.into_iter().map(|(index, row)| (index, row.unwrap_or_else(|| means.clone()))).collect()
}

fn check_imputed_fraction(features: &[ImageOutputs]) -> Result<(), Error> {
    let image_count = features.len();
    let imputed_count = features.iter().filter(|(_, row)| row.is_none()).count();
    if imputed_count as f64 > MAX_IMPUTED_FRACTION * image_count as f64 {
        return Err(Error::TooManyImputedImages { imputed_count, image_count });
    }
    Ok(())
}
