//! Training with differential privacy.
//!
//! The data affects the model only through a [`GaussianMechanism`] and through DP-SGD's noisy gradients. Everything
//! else is fixed in advance, or is post-processing of those.

mod batch_norm;
mod dp_sgd;
mod ood_detector;
mod units;
mod validation;

use veilray_datasets::labels::is_no_finding;
use veilray_datasets::{Dataset, VALIDATION_PARTITION};
use veilray_protocol::Task;

use self::units::{UnitImages, average_per_unit};
use crate::autodiff::compute_class_weights;
use crate::error::{Error, PrivacyError};
use crate::job::TrainingJob;
use crate::options::TrainOptions;
use crate::privacy::{BudgetAllocation, GaussianMechanism, PrivacyBudget};
use crate::result::{TrainingResult, ValidationResult};

/// The fraction of the budget for the class weights and the batch norms. An OOD detector takes as much again.
const STATISTICS_BUDGET_FRACTION: f64 = 0.1;
/// Noisy class frequencies are converted to counts in a nominal data set with this many units per class.
const NOMINAL_CLASS_SIZE: f32 = 1e3;
/// A class's count is at least this fraction of `NOMINAL_CLASS_SIZE`, because noise can hide a rare class.
const MIN_CLASS_FRACTION: f32 = 0.02;

/// Allocates `budget`. Fails if it cannot be met, or if any of `options` would access the data outside it.
pub(crate) fn allocate_budget(
    dataset: &Dataset,
    options: &TrainOptions,
    budget: PrivacyBudget,
) -> Result<BudgetAllocation, Error> {
    if options.fold_count.is_some() || options.teacher_weights_path.is_some() {
        return Err(PrivacyError::UnaccountedDataAccess.into());
    }
    if options.labels.is_none() && !budget.labels_are_public {
        return Err(PrivacyError::LabelsRequired.into());
    }
    if options.task == Some(Task::MultiLabel)
        && let Some(label) = options.labels.iter().flatten().find(|label| is_no_finding(label))
    {
        return Err(PrivacyError::NoFindingLabel { label: label.clone() }.into());
    }
    let config = &options.config;
    let statistics_fraction = STATISTICS_BUDGET_FRACTION * if config.expects_chest_xrays { 2.0 } else { 1.0 };
    let guarantee = budget.resolve_guarantee(dataset)?;
    let step_count = config.dp_sgd.get_step_count();
    Ok(BudgetAllocation::new(guarantee, statistics_fraction, config.dp_sgd.sample_rate, step_count)?)
}

pub(crate) fn train_private_model(
    job: &TrainingJob,
    allocation: BudgetAllocation,
) -> Result<TrainingResult, Error> {
    let (validation_units, training_units): (Vec<_>, Vec<_>) = job
        .dataset
        .group_by_privacy_unit(allocation.guarantee.unit)
        .into_iter()
        .partition(|unit| job.partitions[unit[0]] == VALIDATION_PARTITION);
    let mut statistics_mechanism = allocation.statistics;
    let mut detector = None;
    if job.config.expects_chest_xrays {
        let [remainder, detector_mechanism] = statistics_mechanism.split_by_weights([1.0, 1.0]);
        statistics_mechanism = remainder;
        detector = Some(ood_detector::fit_private_detector(job, &training_units, detector_mechanism)?);
    }
    let [class_mechanism, batch_norm_mechanism] = statistics_mechanism.split_by_weights([1.0, 9.0]);
    let class_weights = estimate_class_weights(job, &training_units, class_mechanism)?;
    let mut parameters = batch_norm::initialise_batch_norms(job, &training_units, batch_norm_mechanism)?;
    let duration =
        dp_sgd::run_dp_sgd(job, &training_units, &mut parameters, class_weights, allocation.dp_sgd)?;

    let validation_set = validation::ValidationSet::load(job, &validation_units)?;
    let [calibration_mechanism, magnitude_mechanism, accuracy_mechanism] =
        allocation.validation.split_by_weights([6.0, 2.0, 2.0]);
    let calibrated = validation_set.calibrate_network(parameters, calibration_mechanism)?;
    let magnitudes = validation_set.estimate_magnitudes(&calibrated.network, magnitude_mechanism)?;
    let model =
        job.build_model(calibrated.network, magnitudes, calibrated.thresholds, Vec::new(), detector)?;
    let accuracy = validation_set.estimate_accuracy(&model, accuracy_mechanism)?;

    let epoch_count = job.config.dp_sgd.epoch_count;
    Ok(TrainingResult {
        model,
        epoch_count,
        mean_epoch_ms: duration.as_secs_f64() * 1e3 / epoch_count as f64,
        validation: ValidationResult::Private {
            accuracy,
            noise_multiplier: allocation.dp_sgd.noise_multiplier,
        },
    })
}

fn estimate_class_weights(
    job: &TrainingJob,
    units: &[UnitImages],
    mechanism: GaussianMechanism,
) -> Result<Vec<f32>, Error> {
    let class_count = job.metadata.labels.len();
    let max_norm = if job.is_multi_label() { (class_count as f32).sqrt() } else { 1.0 };
    let unit_targets = average_per_unit(units, |image_index| job.encode_targets(image_index));
    let frequencies = mechanism.release_mean(class_count, max_norm, unit_targets)?;
    let total_count = NOMINAL_CLASS_SIZE * class_count as f32;
    let counts: Vec<_> = frequencies
        .iter()
        .map(|frequency| (frequency * total_count).max(NOMINAL_CLASS_SIZE * MIN_CLASS_FRACTION))
        .collect();
    Ok(compute_class_weights(
        &counts,
        total_count,
        job.is_multi_label(),
        job.config.dp_sgd.class_weight_exponent,
    ))
}
