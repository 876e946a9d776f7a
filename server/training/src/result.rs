//! The result of a training run.

use veilray_evaluation::Metrics;
use veilray_model::Model;

/// A trained model, and its performance on the validation split.
pub struct TrainingResult {
    /// The calibrated model.
    pub model: Model,
    /// Includes any epochs restored from a checkpoint.
    pub epoch_count: usize,
    /// The mean duration of the epochs that this run executed, without loading and validation.
    pub mean_epoch_ms: f64,
    /// The performance on the validation split.
    pub validation: ValidationResult,
}

/// The statistics that a run may release about its data.
#[allow(missing_docs)]
pub enum ValidationResult {
    /// Of a run without a privacy budget.
    Exact { training_image_count: usize, validation_image_count: usize, metrics: Box<Metrics> },
    /// `accuracy` is noisy, and `None` if the validation split is too small. `noise_multiplier` is that of DP-SGD.
    Private { accuracy: Option<f64>, noise_multiplier: f64 },
}
