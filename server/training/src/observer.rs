//! Progress reporting.

use std::time::Duration;

use veilray_datasets::ProgressObserver;

/// A [`ProgressObserver`] that also receives each epoch's losses.
pub trait TrainingObserver: ProgressObserver {
    /// Called after each epoch of non-private training. `duration` includes validation and the checkpoint.
    fn report_epoch(&self, training_loss: f64, validation_loss: f64, duration: Duration);
}

impl TrainingObserver for () {
    fn report_epoch(&self, _training_loss: f64, _validation_loss: f64, _duration: Duration) {}
}
