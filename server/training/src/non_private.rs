//! Training without a privacy budget, in which the validation split selects the epoch, calibration and thresholds.

use veilray_backbone::FeatureExtractor;
use veilray_client::Prediction;
use veilray_evaluation::Metrics;
use veilray_model::Network;
use veilray_protocol::OodDetector;

use crate::autodiff::{LabelledInput, LossFunction, compute_class_weights};
use crate::calibration::{LabelledScore, fit_calibration, select_threshold};
use crate::config::TrainingConfig;
use crate::error::Error;
use crate::job::TrainingJob;
use crate::ood_detector::fit_ood_detector;
use crate::result::{TrainingResult, ValidationResult};
use crate::sample::{InputSource, TrainingSample, load_input_sources};
use crate::training_loop::{FittedParameters, TrainingLoop};

/// Validation adds augmented copies of its images, up to this many in all and this many of each image, so that the
/// selected epoch and thresholds hold for other crops too.
const MAX_AUGMENTED_VALIDATION_COUNT: usize = 2000;
const MAX_AUGMENTED_COPY_COUNT: usize = 3;
const MIN_TRAINING_IMAGE_COUNT: usize = 4;
/// The maximum number of training images on which a model's magnitudes are measured.
const MAGNITUDE_SAMPLE_SIZE: usize = 200;
pub(crate) const MAGNITUDE_QUANTILE: f64 = 0.5;

/// One cross-validation fold, or the only split of a run without folds.
struct Fold {
    index: usize,
    training_indices: Vec<usize>,
    validation_indices: Vec<usize>,
}

/// Trains one model per fold.
pub(crate) fn train_folds(
    job: &TrainingJob,
    teacher: Option<&Network>,
) -> Result<Vec<TrainingResult>, Error> {
    let ood_detector = job
        .config
        .expects_chest_xrays
        .then(|| fit_ood_detector(job.dataset, &job.metadata.input))
        .transpose()?;
    (0..job.options.fold_count.unwrap_or(1))
        .map(|fold_index| train_fold(job, &split_fold(job, fold_index)?, teacher, ood_detector.clone()))
        .collect()
}

/// Returns the evenly spaced `training_indices` on which a model's magnitudes are measured.
pub(crate) fn select_magnitude_sample(training_indices: &[usize]) -> Vec<usize> {
    training_indices.iter().copied().step_by(training_indices.len().div_ceil(MAGNITUDE_SAMPLE_SIZE)).collect()
}

fn split_fold(job: &TrainingJob, fold_index: usize) -> Result<Fold, Error> {
    let (validation_indices, training_indices): (Vec<_>, Vec<_>) =
        (0..job.partitions.len()).partition(|&index| job.partitions[index] == fold_index);
    for (class, label) in job.metadata.labels.iter().enumerate() {
        if !training_indices.iter().any(|&index| job.class_indices[index].contains(&class)) {
            return Err(Error::ClassNotInTrainingSplit {
                path: job.dataset.path.clone(),
                label: label.clone(),
            });
        }
    }
    if validation_indices.is_empty() || training_indices.len() < MIN_TRAINING_IMAGE_COUNT {
        return Err(Error::SplitTooSmall {
            path: job.dataset.path.clone(),
            training_image_count: training_indices.len(),
            validation_image_count: validation_indices.len(),
        });
    }
    Ok(Fold { index: fold_index, training_indices, validation_indices })
}

fn train_fold(
    job: &TrainingJob,
    fold: &Fold,
    teacher: Option<&Network>,
    ood_detector: Option<OodDetector>,
) -> Result<TrainingResult, Error> {
    let validation_image_count = fold.validation_indices.len();
    let mut samples = select_samples(job, job.sources, &fold.training_indices);
    let training_loop = create_training_loop(job, &job.config, &job.network, &samples);
    let validation_inputs = load_validation_inputs(job, fold, &training_loop)?;
    if let Some(teacher) = teacher {
        // Knowledge distillation (Hinton, Vinyals and Dean, 2015), as an interpolation of the targets.
        let teacher_scores = compute_teacher_scores(job, fold, teacher)?;
        for (target, score) in samples.iter_mut().flat_map(|sample| &mut sample.targets).zip(teacher_scores) {
            *target += job.config.distillation.distillation_weight * (score as f32 - *target);
        }
    }
    let checkpoint_path = job.options.get_checkpoint_path(fold.index);
    let FittedParameters { parameters, history, mean_epoch_ms } =
        training_loop.fit_parameters(&samples, &validation_inputs, checkpoint_path.as_deref())?;
    let epoch_count = history.len();

    let classes: Vec<_> =
        fold.validation_indices.iter().map(|&index| &job.class_indices[index][..]).collect();
    let mut logits = training_loop.evaluate_inputs(&parameters, &validation_inputs).logits;
    let calibration = fit_calibration(job.metadata.task, &logits[..validation_image_count], &classes);
    for (logit, scaling) in logits.iter_mut().flat_map(|row| row.iter_mut().zip(&calibration)) {
        *logit = scaling.scale_logit(*logit);
    }
    let thresholds = select_thresholds(job, &logits, &classes);

    let network = job.export_network(parameters, &calibration)?;
    let magnitude_sample =
        job.load_labelled_inputs(&job.metadata.input, &select_magnitude_sample(&fold.training_indices))?;
    let unaugmented_inputs: Vec<_> = (validation_inputs.into_iter().take(validation_image_count))
        .chain(magnitude_sample)
        .map(|example| example.input)
        .collect();
    let magnitudes =
        network.measure_magnitudes(&unaugmented_inputs[validation_image_count..], MAGNITUDE_QUANTILE);
    let model = job
        .build_model(network, magnitudes, thresholds, history, ood_detector)?
        .with_validated_ranges(&unaugmented_inputs);

    let logits: Vec<_> = logits.into_iter().take(validation_image_count).map(Some).collect();
    let validation = ValidationResult::Exact {
        training_image_count: fold.training_indices.len(),
        validation_image_count,
        metrics: Metrics::new(&model.metadata().to_output_spec(), &logits, &classes).into(),
    };
    Ok(TrainingResult { model, epoch_count, mean_epoch_ms, validation })
}

fn select_samples(
    job: &TrainingJob,
    sources: &[InputSource],
    image_indices: &[usize],
) -> Vec<TrainingSample> {
    let create_sample = |&index: &usize| TrainingSample {
        source: sources[index].clone(),
        targets: job.encode_targets(index),
    };
    image_indices.iter().map(create_sample).collect()
}

/// Returns the validation images without augmentation, followed by whole augmented copies of that list.
fn load_validation_inputs(
    job: &TrainingJob,
    fold: &Fold,
    training_loop: &TrainingLoop,
) -> Result<Vec<LabelledInput>, Error> {
    let mut inputs = job.load_labelled_inputs(&job.metadata.input, &fold.validation_indices)?;
    let samples = select_samples(job, job.sources, &fold.validation_indices);
    for copy_number in 1..=MAX_AUGMENTED_COPY_COUNT.min(MAX_AUGMENTED_VALIDATION_COUNT / samples.len()) {
        // An epoch index that training never reaches gives independent random streams.
        let epoch_index = usize::MAX - copy_number;
        for (sample, &image_index) in samples.iter().zip(&fold.validation_indices) {
            inputs.push(training_loop.augment_sample(sample, epoch_index, image_index));
        }
    }
    Ok(inputs)
}

fn create_training_loop<'a>(
    job: &TrainingJob<'a>,
    config: &'a TrainingConfig,
    network: &'a Network,
    samples: &[TrainingSample],
) -> TrainingLoop<'a> {
    let is_multi_label = job.is_multi_label();
    let count_class = |class: usize| samples.iter().map(|sample| sample.targets[class]).sum();
    let class_counts: Vec<_> = (0..network.output_count()).map(count_class).collect();
    let exponent = config.optimiser.class_weight_exponent;
    let loss_function = LossFunction {
        is_multi_label,
        class_weights: compute_class_weights(&class_counts, samples.len() as f32, is_multi_label, exponent),
        logit_penalty: config.optimiser.logit_penalty,
    };
    TrainingLoop { config, network, loss_function, seed: job.options.seed, observer: job.observer }
}

/// Fine-tunes `teacher` on `fold`, and returns its scores for the training images, concatenated.
fn compute_teacher_scores(job: &TrainingJob, fold: &Fold, teacher: &Network) -> Result<Vec<f64>, Error> {
    let config = job.config.to_teacher_config();
    let spec = config.to_input_spec();
    let sources = load_input_sources(job.dataset, &FeatureExtractor::default(), &config, job.observer)?;
    let samples = select_samples(job, &sources, &fold.training_indices);
    let training_loop = create_training_loop(job, &config, teacher, &samples);
    let validation_inputs = job.load_labelled_inputs(&spec, &fold.validation_indices)?;
    let checkpoint_path = job.options.get_teacher_checkpoint_path(fold.index);
    let fitted = training_loop.fit_parameters(&samples, &validation_inputs, checkpoint_path.as_deref())?;
    let training_inputs = job.load_labelled_inputs(&spec, &fold.training_indices)?;
    let logits = training_loop.evaluate_inputs(&fitted.parameters, &training_inputs).logits;
    Ok(logits.iter().flat_map(|logits| compute_scores(job, logits)).collect())
}

/// Returns each finding's threshold. `logits` holds whole copies of the list of images that `classes` describes.
fn select_thresholds(job: &TrainingJob, logits: &[Vec<f64>], classes: &[&[usize]]) -> Vec<f64> {
    let scores: Vec<_> = logits.iter().map(|logits| compute_scores(job, logits)).collect();
    let select_finding_threshold = |finding_index: usize| {
        let class = job.get_finding_class(finding_index);
        let labelled_scores = scores.iter().zip(classes.iter().cycle()).map(|(scores, classes)| {
            LabelledScore { score: scores[class], is_positive: classes.contains(&class) }
        });
        select_threshold(job.metadata.task, labelled_scores.collect())
    };
    (0..job.metadata.thresholds.len()).map(select_finding_threshold).collect()
}

/// Returns each label's probability.
fn compute_scores(job: &TrainingJob, logits: &[f64]) -> Vec<f64> {
    Prediction::new(&job.metadata, logits.into()).scores.into_values().collect()
}
