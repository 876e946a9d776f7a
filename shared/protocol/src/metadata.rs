//! An image model's metadata, which its model file and its manifest both hold.

use serde::{Deserialize, Serialize};

use crate::comparison::{MAX_CLASS_COUNT, MAX_FINDING_COUNT};
use crate::error::ensure_metadata;
use crate::output_spec::select_finding_labels;
use crate::{Error, InputSpec, ModelCard, OutputSpec, Task};

/// The population is copied into every prediction, so its length is limited.
const MAX_POPULATION_BYTES: usize = 1000;

/// A model, but for its layers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = Description))]
pub struct ModelMetadata {
    /// How an image becomes the input.
    pub input: InputSpec,
    /// How logits become scores.
    pub task: Task,
    /// One name for each class or finding.
    pub labels: Vec<String>,
    /// The score at which a finding counts: one for a binary task, one a label for multi-label, else none.
    pub thresholds: Vec<f64>,
    /// What a user should know before trusting it.
    pub card: ModelCard,
}

impl ModelMetadata {
    /// Copies the task, the labels and the thresholds.
    pub fn to_output_spec(&self) -> OutputSpec {
        OutputSpec { task: self.task, labels: self.labels.clone(), thresholds: self.thresholds.clone() }
    }

    /// The labels that have thresholds.
    pub fn get_finding_labels(&self) -> &[String] {
        select_finding_labels(&self.labels, self.thresholds.len())
    }

    /// Whether the model has few enough labels to be served verdict-only.
    pub fn supports_verdict_only(&self) -> bool {
        self.labels.len() <= if self.task == Task::Multiclass { MAX_CLASS_COUNT } else { MAX_FINDING_COUNT }
    }

    /// Checks that the fields agree with each other, and with a network that has `output_count` outputs.
    pub fn validate(&self, output_count: usize) -> Result<(), Error> {
        self.input.validate()?;
        self.to_output_spec().validate(output_count)?;
        let label_count = self.labels.len();
        let metrics_count = self.card.test_metrics.len();
        ensure_metadata!(
            metrics_count == 0 || metrics_count == label_count,
            "its card has test metrics for {metrics_count} labels; expected {label_count}"
        );
        ensure_metadata!(
            self.card.population.len() <= MAX_POPULATION_BYTES,
            "its card's population is longer than {MAX_POPULATION_BYTES} bytes"
        );
        Ok(())
    }
}
