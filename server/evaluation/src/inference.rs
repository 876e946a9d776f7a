//! Runs a model on every image of a data set, in plaintext and under encryption.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use rayon::prelude::*;
use veilray_backbone::FeatureExtractor;
use veilray_client::Error::{BatchCheckFailed, CheckFailed, OutOfRange};
use veilray_client::{ImageInput, Prediction};
use veilray_datasets::{Example, INPUT_CHUNK_SIZE, ProgressObserver, ProgressStage, extract_features};
use veilray_engine::Evaluator;
use veilray_imaging::validator::validate_chest_xray;
use veilray_model::Model;
use veilray_sdk::in_process::{CohortEvaluator, InProcessSession};

use crate::error::Error;

/// Each rayon task generates its own keys, so a task must have enough images to amortise them.
const MIN_IMAGES_PER_TASK: usize = 100;

/// Each image's outputs, and the totals of the run.
#[derive(Default)]
pub(crate) struct InferenceResults {
    pub plain_logits: Vec<Vec<f64>>,
    /// Empty with no evaluator. An entry is `None` if the client rejected the answer.
    pub decrypted: Vec<Option<Prediction>>,
    /// The images that the model's out-of-distribution detector rejects.
    pub rejected_count: usize,
    pub cohort_image_count: usize,
    pub load_duration: Duration,
    pub plain_duration: Duration,
    pub encrypted_duration: Duration,
}

/// Processes `examples` in chunks. A chunk is encrypted as one batch if `cohort` accepts its size, and otherwise image
/// by image on `evaluator`, if there is one.
pub(crate) fn run_inference(
    model: &Model,
    extractor: &FeatureExtractor,
    examples: &[Example],
    evaluator: Option<&Evaluator>,
    cohort: Option<&CohortEvaluator>,
    progress: &dyn ProgressObserver,
) -> Result<InferenceResults, Error> {
    let mut results = InferenceResults::default();
    let rejected_count = AtomicUsize::new(0);
    let stage = ProgressStage::start(
        progress,
        if evaluator.is_some() { "encrypted" } else { "plain" },
        examples.len(),
    );
    for chunk in examples.chunks(cohort.map_or(INPUT_CHUNK_SIZE, |cohort| *cohort.sizes.end())) {
        let load_start = Instant::now();
        let preprocess = |example: &Example| preprocess_example(example, model, &rejected_count);
        let inputs = extract_features(extractor, chunk, preprocess, progress)?;
        results.load_duration += load_start.elapsed();

        let plain_start = Instant::now();
        results.plain_logits.par_extend(inputs.par_iter().map(|input| model.network().forward(input)));
        results.plain_duration += plain_start.elapsed();

        let encrypted_start = Instant::now();
        if let Some(cohort) = cohort.filter(|cohort| cohort.sizes.contains(&inputs.len())) {
            results.decrypted.extend(predict_cohort(&cohort.evaluator, &inputs)?);
            results.cohort_image_count += inputs.len();
            stage.advance(inputs.len());
        } else if let Some(evaluator) = evaluator {
            results.decrypted.extend(predict_individually(evaluator, &inputs, &stage)?);
        } else {
            stage.advance(inputs.len());
        }
        results.encrypted_duration += encrypted_start.elapsed();
    }
    results.rejected_count = rejected_count.into_inner();
    Ok(results)
}

/// Preprocesses an image as a client does, but increments `rejected_count` where a client would reject it.
fn preprocess_example(
    example: &Example,
    model: &Model,
    rejected_count: &AtomicUsize,
) -> Result<Vec<f32>, veilray_datasets::Error> {
    let spec = &model.metadata().input;
    let image = example.load_image(spec.colour)?;
    let view = ImageInput::new(&image, None).to_view(spec);
    if model.ood_detector().is_some_and(|detector| validate_chest_xray(&view, detector, spec).is_err()) {
        rejected_count.fetch_add(1, Ordering::Relaxed);
    }
    view.to_model_input(spec).map_err(|error| example.wrap_image_error(error))
}

fn predict_individually(
    evaluator: &Evaluator,
    inputs: &[Vec<f32>],
    stage: &ProgressStage,
) -> Result<Vec<Option<Prediction>>, Error> {
    let predict_input = |session: &mut InProcessSession<&Evaluator>, input: &Vec<f32>| match session
        .measure_batch(&[input])
    {
        Err(veilray_sdk::Error::Client(CheckFailed | OutOfRange { .. })) => Ok(None),
        result => Ok(result?.pop()),
    };
    inputs
        .par_iter()
        .with_min_len(MIN_IMAGES_PER_TASK)
        .map_init(|| InProcessSession::new(evaluator), predict_input)
        .inspect(|_| stage.advance(1))
        .collect()
}

fn predict_cohort(evaluator: &Evaluator, inputs: &[Vec<f32>]) -> Result<Vec<Option<Prediction>>, Error> {
    match InProcessSession::new(evaluator).measure_batch(inputs) {
        Err(veilray_sdk::Error::Client(BatchCheckFailed { image_count })) => Ok(vec![None; image_count]),
        result => Ok(result?.into_iter().map(Some).collect()),
    }
}
