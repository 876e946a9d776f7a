//! The import pipeline: parse, approximate, calibrate, compile and verify.

use std::path::Path;

use veilray_datasets::Dataset;
use veilray_datasets::labels::{create_metadata, infer_task};
use veilray_engine::Evaluator;
use veilray_evaluation::compute_max_abs_difference;
use veilray_evaluation::synthetic::{ScoredInput, generate_inputs, select_smallest_logits};
use veilray_model::{Model, ModelError};
use veilray_protocol::{
    Colour, InputSpec, ModelCard, ModelMetadata, Normalisation, Task, compute_logit_tolerance,
};
use veilray_sdk::in_process::InProcessSession;

use crate::approximation::{
    ApproximationOptions, ApproximationReport, VALIDATION_STRIDE, approximate_network,
};
use crate::error::Error;
use crate::parse_error::{MAX_FILE_BYTES, ParseError};
use crate::parser::{InputSize, ParsedNetwork, parse_onnx};

const MAX_SAMPLE_COUNT: usize = 2000;
const SYNTHETIC_INPUT_COUNT: usize = 32;
/// Scales are calibrated to this quantile of the magnitudes that sample images produce.
const SAMPLE_QUANTILE: f64 = 0.5;
/// The quantile for synthetic inputs is lower. An underestimate is safe, since the client detects an overflow; an
/// overestimate would lose precision on real images.
const SYNTHETIC_QUANTILE: f64 = 0.15;

/// The settings and metadata that an ONNX file does not contain.
pub struct ImportOptions {
    /// One label for each output.
    pub labels: Vec<String>,
    /// By default, the task is inferred from the outputs and labels.
    pub task: Option<Task>,
    /// A single mean or standard deviation applies to all channels.
    pub normalisation: Normalisation,
    /// Required if the file's input has a dynamic height and width, or is flat.
    pub input_size: Option<InputSize>,
    /// Representative images, for calibrating scales and fitting polynomials.
    pub samples: Option<Dataset>,
    /// Ignored without `samples`.
    pub approximation: Option<ApproximationOptions>,
    /// The model card to store.
    pub card: ModelCard,
}

/// The result of [`import_model`].
pub struct ImportedModel {
    /// The model to save.
    pub model: Model,
    /// The compiled model.
    pub evaluator: Evaluator,
    /// The largest difference between a decrypted and a plaintext logit, in the test queries.
    pub max_logit_error: f64,
    /// Present if activations were approximated.
    pub approximation: Option<ApproximationReport>,
}

/// Converts the ONNX file at `path` to a model whose encrypted logits match its plaintext ones.
pub fn import_model(path: &Path, mut options: ImportOptions) -> Result<ImportedModel, Error> {
    let parsed = read_onnx_file(path, options.input_size)?;
    let metadata = build_metadata(&parsed, &options);
    let mut network = parsed.network;
    metadata.validate(network.output_count()).map_err(ModelError::from)?;

    let inputs = match &mut options.samples {
        Some(samples) => {
            samples.subsample(MAX_SAMPLE_COUNT);
            samples.load_inputs(&metadata.input)?
        }
        None => Vec::from_iter(generate_inputs(&metadata.input, SYNTHETIC_INPUT_COUNT)),
    };
    let mut approximation = None;
    if let Some(samples) = &options.samples
        && let Some(approximation_options) = options.approximation
    {
        if inputs.len() < VALIDATION_STRIDE {
            return Err(Error::TooFewSamples { path: samples.path.clone(), sample_count: inputs.len() });
        }
        let targets = samples.get_targets(&metadata.labels).ok();
        let output_spec = metadata.to_output_spec();
        let (approximated, report) =
            approximate_network(&network, &output_spec, &inputs, targets.as_deref(), approximation_options)?;
        network = approximated;
        approximation = Some(report);
    }

    let quantile = if options.samples.is_some() { SAMPLE_QUANTILE } else { SYNTHETIC_QUANTILE };
    let magnitudes = network.measure_magnitudes(&inputs, quantile);
    let mut model = Model::new(metadata, network, magnitudes)?;
    if options.samples.is_some() {
        model = model.with_validated_ranges(&inputs);
    }
    let evaluator = Evaluator::new(&model)?;
    let max_logit_error = verify_encrypted_logits(&model, &evaluator, &inputs, quantile)?;
    Ok(ImportedModel { model, evaluator, max_logit_error, approximation })
}

fn read_onnx_file(path: &Path, input_size: Option<InputSize>) -> Result<ParsedNetwork, Error> {
    if path.metadata().is_ok_and(|metadata| metadata.len() > MAX_FILE_BYTES) {
        return Err(ParseError::TooLarge.into());
    }
    let bytes = std::fs::read(path)
        .map_err(|error| Error::ReadFile { path: path.into(), reason: error.to_string() })?;
    Ok(parse_onnx(&bytes, path.parent().unwrap_or(path), input_size)?)
}

fn build_metadata(parsed: &ParsedNetwork, options: &ImportOptions) -> ModelMetadata {
    let shape = parsed.network.shapes()[0];
    let broadcast_to_channels =
        |values: &[f32]| if let &[value] = values { vec![value; shape.channels] } else { values.into() };
    let normalisation = match &options.normalisation {
        Normalisation::Standardise => Normalisation::Standardise,
        Normalisation::Fixed { mean, std_dev } => Normalisation::Fixed {
            mean: broadcast_to_channels(mean),
            std_dev: broadcast_to_channels(std_dev),
        },
    };
    let input = InputSpec {
        height: shape.height,
        width: shape.width,
        colour: if shape.channels == 1 { Colour::Grey } else { Colour::Rgb },
        normalisation,
        trim_borders: false,
        backbone: None,
    };
    let output_count = parsed.network.output_count();
    let inferred_task = if parsed.has_final_sigmoid && output_count == options.labels.len() {
        Task::MultiLabel
    } else {
        infer_task(&options.labels, output_count)
    };
    create_metadata(
        input,
        options.task.unwrap_or(inferred_task),
        options.labels.clone(),
        options.card.clone(),
    )
}

/// Runs encrypted inference on the input with the smallest logits, and on the one at the calibration `quantile`.
/// Returns the largest logit error, which must be within the protocol's tolerance.
fn verify_encrypted_logits(
    model: &Model,
    evaluator: &Evaluator,
    inputs: &[Vec<f32>],
    quantile: f64,
) -> Result<f64, Error> {
    let candidate_count = (inputs.len() as f64 * quantile).ceil() as usize;
    let candidates = select_smallest_logits(model.network(), inputs, candidate_count);
    let mut session = InProcessSession::new(evaluator);
    let mut max_logit_error = 0.0;
    for ScoredInput { input, logits } in candidates.first().into_iter().chain(candidates.last()) {
        let logit_error = match session.compute_logits(input) {
            Err(veilray_sdk::Error::Client(veilray_client::Error::CheckFailed)) => f64::INFINITY,
            decrypted => compute_max_abs_difference(logits, &decrypted?),
        };
        if logit_error.is_nan() || logit_error > compute_logit_tolerance(logits) {
            return Err(Error::EncryptedCheckFailed { logit_error });
        }
        max_logit_error = logit_error.max(max_logit_error);
    }
    Ok(max_logit_error)
}
