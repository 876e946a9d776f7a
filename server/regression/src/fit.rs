//! Fits a model on encrypted rows, and evaluates it against two plaintext baselines.

use std::time::{Duration, Instant};

use serde::Serialize;
use veilray_client::Transport;
use veilray_client::regression::{
    DesignMatrix, FitOptions, FitResult, SigmoidKind, fit_encrypted, fit_plaintext,
};
use veilray_datasets::{ProgressObserver, ProgressStage};
use veilray_evaluation::{SummaryMetrics, compute_max_abs_difference};
use veilray_protocol::Task;

use crate::error::Error;
use crate::model::{InputStatistics, LogisticModel, MAX_Z_SCORE, MODEL_FORMAT_VERSION};
use crate::split::{LabelledRow, TrainTestSplit};

const MIN_TRAINING_ROWS_PER_CLASS: usize = 4;

/// The results and timings of a fit.
#[derive(Debug, Serialize)]
pub struct FitReport {
    /// The number of rows that the model was fitted on.
    #[serde(rename = "rows")]
    pub training_row_count: usize,
    /// The number of rows that the metrics were measured on.
    #[serde(rename = "held_out")]
    pub test_row_count: usize,
    /// The name of each weight's standardised input, with the intercept first.
    #[serde(rename = "inputs")]
    pub input_names: Vec<String>,
    /// The number of training cells that were clipped to five standard deviations.
    #[serde(rename = "clipped")]
    pub clipped_cell_count: usize,
    /// The mean duration of an epoch, including the client's decryption and encryption.
    pub epoch_ms: f64,
    /// The time to generate, encrypt and upload the keys and the table.
    pub upload_ms: f64,
    /// The largest difference between a weight of `encrypted` and of `plain`.
    #[serde(rename = "weight_error")]
    pub max_weight_error: f64,
    /// The fit on ciphertexts.
    pub encrypted: FitEvaluation,
    /// The same algorithm in plaintext.
    pub plain: FitEvaluation,
    /// A plaintext fit with the exact sigmoid, which shows the cost of the polynomial approximation.
    pub exact: FitEvaluation,
}

/// The weights and test metrics of one fitting method.
#[derive(Debug, Serialize)]
pub struct FitEvaluation {
    /// The metrics on the test set.
    #[serde(flatten)]
    pub metrics: SummaryMetrics,
    /// The weights in row-major order, with a row for each logit.
    pub weights: Vec<f64>,
    /// The number of epochs after which the weights were scaled down, to keep all margins in the polynomial's domain.
    #[serde(rename = "shrunk")]
    pub projection_count: usize,
}

impl TrainTestSplit {
    /// Fits a model over `transport`, and both plaintext baselines. A multiclass task is fitted one-vs-rest.
    ///
    /// A failed check of the server's answers is reported after the last request, so that the traffic does not depend
    /// on any decrypted value.
    pub fn fit_model(
        &self,
        transport: &impl Transport,
        options: FitOptions,
        progress: &dyn ProgressObserver,
    ) -> Result<(LogisticModel, FitReport), Error> {
        let unfitted = self.create_unfitted_model()?;
        let class_indices = usize::from(self.task == Task::Binary)..self.labels.len();
        let total_epoch_count = class_indices.len() * options.epoch_count;
        let stage = ProgressStage::start(progress, "epoch", total_epoch_count);
        let mut upload_duration = Duration::ZERO;
        let mut epochs_duration = Duration::ZERO;
        let mut encrypted_fits = Vec::new();
        let mut plain_fits = Vec::new();
        let mut exact_fits = Vec::new();
        let mut deferred_check = Ok(());
        for class_index in class_indices {
            let matrix = self.build_signed_matrix(&unfitted, class_index);
            let mut start_time = Instant::now();
            // Epoch 0 is the upload.
            let on_epoch = |epoch: usize| {
                let duration = std::mem::replace(&mut start_time, Instant::now()).elapsed();
                if epoch == 0 {
                    upload_duration += duration;
                } else {
                    epochs_duration += duration;
                    stage.advance(1);
                }
            };
            match pollster::block_on(fit_encrypted(transport, &matrix, options, on_epoch)) {
                Err(error @ veilray_client::Error::RegressionCheckFailed) => deferred_check = Err(error),
                result => encrypted_fits.push(result?),
            }
            rayon::join(
                || plain_fits.push(fit_plaintext(&matrix, options, SigmoidKind::Quintic)),
                || exact_fits.push(fit_plaintext(&matrix, options, SigmoidKind::Exact)),
            );
        }
        deferred_check?;

        let encrypted = self.evaluate_fits(&unfitted, &encrypted_fits);
        let plain = self.evaluate_fits(&unfitted, &plain_fits);
        let training_cells =
            self.training_rows.iter().flat_map(|row| unfitted.standardise_inputs(&row.inputs));
        let report = FitReport {
            training_row_count: self.training_rows.len(),
            test_row_count: self.test_rows.len(),
            input_names: std::iter::once("intercept".into())
                .chain(self.input_schema.get_input_names())
                .collect(),
            clipped_cell_count: training_cells.filter(|z_score| z_score.abs() == MAX_Z_SCORE).count(),
            epoch_ms: epochs_duration.as_secs_f64() * 1e3 / total_epoch_count as f64,
            upload_ms: upload_duration.as_secs_f64() * 1e3,
            max_weight_error: compute_max_abs_difference(&encrypted.weights, &plain.weights),
            encrypted,
            plain,
            exact: self.evaluate_fits(&unfitted, &exact_fits),
        };
        Ok((LogisticModel { weights: collect_weights(&encrypted_fits), ..unfitted }, report))
    }

    /// A model with everything but its weights. Fails if any class has too few rows.
    fn create_unfitted_model(&self) -> Result<LogisticModel, Error> {
        for (class_index, label) in self.labels.iter().enumerate().rev() {
            let training_count = count_class_rows(&self.training_rows, class_index);
            let test_count = count_class_rows(&self.test_rows, class_index);
            if training_count < MIN_TRAINING_ROWS_PER_CLASS || test_count == 0 {
                return Err(Error::TooFewRows {
                    label: label.clone(),
                    row_count: training_count + test_count,
                });
            }
        }
        let input_count = self.training_rows[0].inputs.len();
        let model = LogisticModel {
            format_version: MODEL_FORMAT_VERSION,
            input_schema: self.input_schema.clone(),
            task: self.task,
            labels: self.labels.clone(),
            input_statistics: (0..input_count)
                .map(|index| compute_statistics(&self.training_rows, index))
                .collect(),
            weights: Vec::new(),
            logit_offset: self.logit_offset,
            threshold: self.compute_threshold(self.logit_offset),
        };
        model.to_output_spec().validate(model.labels.len()).map_err(veilray_client::Error::from)?;
        Ok(model)
    }

    /// The standardised training rows, each multiplied by its label: +1 for `class_index`, and -1 for any other class.
    fn build_signed_matrix(&self, model: &LogisticModel, class_index: usize) -> DesignMatrix {
        let cells = self.training_rows.iter().flat_map(|row| {
            let sign = if row.class_index == class_index { 1.0 } else { -1.0 };
            model.standardise_inputs(&row.inputs).map(move |input| sign * input)
        });
        DesignMatrix::new(model.get_column_count(), cells.collect())
    }

    /// The decision threshold for logits that have `logit_offset` added.
    ///
    /// It is the positive class's prevalence, which maximises balanced accuracy for calibrated scores, but at most a
    /// calibrated probability of one half.
    fn compute_threshold(&self, logit_offset: f64) -> f64 {
        let positive_count = count_class_rows(&self.training_rows, self.labels.len() - 1) as f64;
        let negative_count = self.training_rows.len() as f64 - positive_count;
        let margin = (positive_count / negative_count).ln().min(-self.logit_offset);
        1.0 / (1.0 + (-margin - logit_offset).exp())
    }

    /// Evaluates one fit for each logit. The test set is balanced as the training set is, so it needs no prior correction.
    fn evaluate_fits(&self, unfitted: &LogisticModel, fits: &[FitResult]) -> FitEvaluation {
        let model = LogisticModel {
            weights: collect_weights(fits),
            threshold: self.compute_threshold(0.0),
            ..unfitted.clone()
        };
        let logits: Vec<_> =
            self.test_rows.iter().map(|row| Some(model.compute_margins(&row.inputs))).collect();
        let targets: Vec<_> = self.test_rows.iter().map(|row| [row.class_index]).collect();
        FitEvaluation {
            metrics: SummaryMetrics::new(&model.to_output_spec(), &logits, &targets),
            weights: model.weights.concat(),
            projection_count: fits.iter().map(|fit| fit.projection_count).sum(),
        }
    }
}

fn collect_weights(fits: &[FitResult]) -> Vec<Vec<f64>> {
    fits.iter().map(|fit| fit.weights.clone()).collect()
}

fn count_class_rows(rows: &[LabelledRow], class_index: usize) -> usize {
    rows.iter().filter(|row| row.class_index == class_index).count()
}

/// The shifted-data algorithm, with the first row's value as the shift, so that a constant input has a standard
/// deviation of exactly 0.
fn compute_statistics(rows: &[LabelledRow], input_index: usize) -> InputStatistics {
    let shift = rows[0].inputs[input_index];
    let row_count = rows.len() as f64;
    let mut shifted_mean = 0.0;
    let mut shifted_mean_square = 0.0;
    for row in rows {
        let shifted = row.inputs[input_index] - shift;
        shifted_mean += shifted / row_count;
        shifted_mean_square += shifted * shifted / row_count;
    }
    let variance = shifted_mean_square - shifted_mean * shifted_mean;
    InputStatistics { mean: shift + shifted_mean, std_dev: variance.max(0.0).sqrt() }
}
