//! Labelled rows, divided into a training set and a test set.

use veilray_protocol::Task;

use crate::model::InputSchema;

/// The fraction of each class that goes in the test set.
pub(crate) const TEST_FRACTION: f64 = 0.2;

/// One example, before standardisation.
#[derive(Debug, PartialEq)]
pub(crate) struct LabelledRow {
    pub inputs: Vec<f64>,
    pub class_index: usize,
}

/// Labelled rows of numbers, ready for [`Self::fit_model`].
pub struct TrainTestSplit {
    pub(crate) input_schema: InputSchema,
    pub(crate) task: Task,
    pub(crate) labels: Vec<String>,
    pub(crate) training_rows: Vec<LabelledRow>,
    pub(crate) test_rows: Vec<LabelledRow>,
    /// The log-odds of the positive class before undersampling, or 0 if the classes were not balanced.
    pub(crate) logit_offset: f64,
}

impl TrainTestSplit {
    /// The number of training and test rows together.
    pub fn get_row_count(&self) -> usize {
        self.training_rows.len() + self.test_rows.len()
    }
}
