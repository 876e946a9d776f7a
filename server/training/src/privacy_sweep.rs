//! The trade-off between privacy and accuracy: models at several budgets, each evaluated encrypted on the test split.

use serde::Serialize;
use veilray_backbone::FeatureExtractor;
use veilray_datasets::{Dataset, ProgressObserver};
use veilray_engine::Evaluator;
use veilray_evaluation::charts::{Axis, Series, render_svg};
use veilray_evaluation::{Evaluation, EvaluationOptions, compute_mean, evaluate_model};
use veilray_model::Model;
use veilray_protocol::PrivacyGuarantee;
use veilray_sdk::in_process::CohortEvaluator;

use crate::error::Error;
use crate::options::TrainOptions;
use crate::result::ValidationResult;
use crate::trainer::Trainer;

/// The runs of one architecture at one privacy budget.
#[derive(Debug, Serialize)]
pub struct SweepResult {
    /// The name of the architecture or the backbone.
    #[serde(rename = "model")]
    pub model_name: String,
    /// `None` for non-private training.
    pub privacy: Option<PrivacyGuarantee>,
    /// The mean of [`Self::accuracies`].
    #[serde(rename = "accuracy")]
    pub mean_accuracy: f64,
    /// Each run's encrypted test accuracy. An image with no result counts as incorrect.
    pub accuracies: Vec<f64>,
    /// The mean area under the ROC curve.
    #[serde(rename = "auc")]
    pub mean_auc: Option<f64>,
    /// Noisy if the runs were private.
    #[serde(rename = "validation_accuracy")]
    pub mean_validation_accuracy: Option<f64>,
    /// The number of images with no result, over all runs.
    #[serde(rename = "failed")]
    pub failure_count: usize,
    /// The mean duration of an epoch.
    #[serde(rename = "epoch_ms")]
    pub mean_epoch_ms: f64,
}

/// The settings that all points of a sweep share.
pub struct PrivacySweep<'a> {
    /// The images on which each model is evaluated.
    pub test_split: &'a Dataset,
    /// The same as the trainer's.
    pub feature_extractor: &'a FeatureExtractor,
    /// The number of models per point, which are trained with consecutive seeds.
    pub run_count: u64,
    /// The memory limit of cohort evaluation.
    pub max_cohort_bytes: usize,
    /// Receives the progress of each evaluation.
    pub progress: &'a dyn ProgressObserver,
}

impl PrivacySweep<'_> {
    /// Trains and evaluates `run_count` models with `options`.
    pub fn measure_accuracy(
        &self,
        model_name: &str,
        trainer: &mut Trainer,
        options: &TrainOptions,
    ) -> Result<SweepResult, Error> {
        let mut privacy = None;
        let mut failure_count = 0;
        let mut accuracies = Vec::new();
        let mut aucs = Vec::new();
        let mut validation_accuracies = Vec::new();
        let mut epoch_durations_ms = Vec::new();
        for run_index in 0..self.run_count {
            let run_options = TrainOptions { seed: options.seed.wrapping_add(run_index), ..options.clone() };
            let result = trainer.train_models(&run_options)?.remove(0);
            let evaluation = self.evaluate_encrypted(&result.model)?;
            let summary = evaluation.overall.encrypted.expect("the evaluation was encrypted").summary;
            privacy = result.model.metadata().card.privacy;
            failure_count += evaluation.encrypted_run.map_or(0, |run| run.failed_images.len());
            accuracies.push(summary.accuracy);
            aucs.extend(summary.binary.auc);
            validation_accuracies.extend(match result.validation {
                ValidationResult::Exact { metrics, .. } => Some(metrics.summary.accuracy),
                ValidationResult::Private { accuracy, .. } => accuracy,
            });
            epoch_durations_ms.push(result.mean_epoch_ms);
        }
        Ok(SweepResult {
            model_name: model_name.into(),
            privacy,
            mean_accuracy: compute_mean(accuracies.iter().copied()).unwrap_or(0.0),
            accuracies,
            mean_auc: compute_mean(aucs.iter().copied()),
            mean_validation_accuracy: compute_mean(validation_accuracies.iter().copied()),
            failure_count,
            mean_epoch_ms: compute_mean(epoch_durations_ms.iter().copied()).unwrap_or(0.0),
        })
    }

    /// One image can fail its whole cohort, so any failure with cohorts repeats the evaluation without them.
    fn evaluate_encrypted(&self, model: &Model) -> Result<Evaluation, Error> {
        let evaluator = Evaluator::new(model)?;
        let evaluate_test_split = |cohort: Option<&CohortEvaluator>| {
            let options = EvaluationOptions { evaluator: Some(&evaluator), cohort, group_column: None };
            evaluate_model(model, self.feature_extractor, self.test_split, options, self.progress)
        };
        let evaluation =
            evaluate_test_split(CohortEvaluator::new(model, &evaluator, self.max_cohort_bytes).as_ref())?;
        match &evaluation.encrypted_run {
            Some(run) if run.cohort_image_count > 0 && !run.failed_images.is_empty() => {
                Ok(evaluate_test_split(None)?)
            }
            _ => Ok(evaluation),
        }
    }
}

/// Plots accuracy against epsilon: a line for each model and privacy unit, and a horizontal one for each non-private model.
pub fn render_sweep_svg(results: &[SweepResult]) -> String {
    let max_epsilon =
        1.1 * results.iter().filter_map(|result| Some(result.privacy?.epsilon)).fold(1.0, f64::max);
    let get_unit = |result: &SweepResult| result.privacy.map(|privacy| privacy.unit);
    let create_series = |results: &[SweepResult]| {
        let SweepResult { model_name, privacy, mean_accuracy, .. } = &results[0];
        let get_point = |result: &SweepResult| Some((result.privacy?.epsilon, result.mean_accuracy));
        match privacy {
            Some(privacy) => Series {
                name: format!("{model_name}, each {}", privacy.unit.as_str()),
                points: results.iter().filter_map(get_point).collect(),
            },
            None => Series {
                name: format!("{model_name}, no privacy"),
                points: vec![(0.0, *mean_accuracy), (max_epsilon, *mean_accuracy)],
            },
        }
    };
    let series: Vec<_> = results
        .chunk_by(|a, b| a.model_name == b.model_name && get_unit(a) == get_unit(b))
        .map(create_series)
        .collect();
    let min_accuracy = results.iter().map(|result| result.mean_accuracy).fold(1.0, f64::min);
    // The legend is below the lowest point, and takes about 5% of the height per series.
    let legend_fraction = (0.05 * (series.len() + 1) as f64).min(0.8);
    let y_min =
        ((10.0 * (1.0 - (1.0 - min_accuracy) / (1.0 - legend_fraction))).floor() / 10.0).clamp(0.0, 0.9);
    let x_axis = Axis { title: "epsilon", range: 0.0..max_epsilon };
    let y_axis = Axis { title: "accuracy, encrypted", range: y_min..1.0 };
    render_svg(&x_axis, &y_axis, &series)
}
