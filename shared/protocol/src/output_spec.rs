//! How a classifier's logits are interpreted.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::error::ensure_metadata;

/// The maximum number of outputs of a model.
pub const MAX_OUTPUT_COUNT: usize = 1024;
const MAX_LABEL_BYTES: usize = 200;
/// A finding is uncertain if its odds are within this factor of the odds at its threshold.
const THRESHOLD_ODDS_RATIO: f64 = 2.0;
/// In a binary task it is also uncertain, at any threshold, if its odds are within this factor of 1.
const EVEN_ODDS_RATIO: f64 = 4.0;

/// What kind of question a model answers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum Task {
    /// Two labels, the second being the finding. One logit (sigmoid) or two (softmax).
    Binary,
    /// Exactly one label applies (softmax).
    Multiclass,
    /// Any number of labels apply (a sigmoid each).
    MultiLabel,
}

impl Task {
    /// The number of thresholds of a model with `label_count` labels.
    pub fn get_threshold_count(self, label_count: usize) -> usize {
        match self {
            Self::Binary => 1,
            Self::Multiclass => 0,
            Self::MultiLabel => label_count,
        }
    }

    /// The scores at which a finding with `threshold` is uncertain.
    ///
    /// At a threshold of 0.5 that is 1/3 to 2/3 for a multi-label task, and 0.2 to 0.8 for a binary one.
    pub fn get_uncertain_band(self, threshold: f64) -> RangeInclusive<f64> {
        let multiply_odds = |score: f64, ratio: f64| score * ratio / (score * ratio + 1.0 - score);
        let mut min_score = multiply_odds(threshold, 1.0 / THRESHOLD_ODDS_RATIO);
        let mut max_score = multiply_odds(threshold, THRESHOLD_ODDS_RATIO);
        if self == Self::Binary {
            min_score = min_score.min(multiply_odds(0.5, 1.0 / EVEN_ODDS_RATIO));
            max_score = max_score.max(multiply_odds(0.5, EVEN_ODDS_RATIO));
        }
        min_score..=max_score
    }

    /// The linear functions of `logits` that determine a prediction: each finding's log-odds, or each class's logit
    /// minus the mean logit.
    pub fn compute_margins(self, logits: &[f64]) -> Vec<f64> {
        let mean = logits.iter().sum::<f64>() / logits.len() as f64;
        match (self, logits) {
            (Self::Binary, [negative, positive]) => vec![positive - negative],
            (Self::Multiclass, _) => logits.iter().map(|logit| logit - mean).collect(),
            _ => logits.into(),
        }
    }
}

/// All that is needed to turn logits into a prediction, whether the input is an image or a row of a table.
#[derive(Debug, Clone, PartialEq)]
pub struct OutputSpec {
    /// How logits become scores.
    pub task: Task,
    /// One name for each class or finding.
    pub labels: Vec<String>,
    /// The decision threshold of each finding: see [`Task::get_threshold_count`].
    pub thresholds: Vec<f64>,
}

impl OutputSpec {
    /// The labels that have thresholds.
    pub fn get_finding_labels(&self) -> &[String] {
        select_finding_labels(&self.labels, self.thresholds.len())
    }

    /// Checks that the fields agree with each other, and with a network that has `output_count` outputs.
    pub fn validate(&self, output_count: usize) -> Result<(), Error> {
        let label_count = self.labels.len();
        ensure_metadata!(
            (1..=MAX_OUTPUT_COUNT).contains(&output_count),
            "the network has {output_count} outputs, and the limit is {MAX_OUTPUT_COUNT}; end it with a smaller layer"
        );
        if self.task == Task::Binary {
            ensure_metadata!(
                label_count == 2 && output_count <= 2,
                "a binary task takes 2 labels and 1 or 2 outputs, not {label_count} and {output_count}"
            );
        } else {
            ensure_metadata!(
                label_count == output_count,
                "the network has {output_count} output(s) but {label_count} label(s); give one for each, in order"
            );
        }
        ensure_metadata!(
            self.task != Task::Multiclass || label_count > 1,
            "a multiclass task needs two labels or more"
        );
        for (index, label) in self.labels.iter().enumerate() {
            ensure_metadata!(
                (1..=MAX_LABEL_BYTES).contains(&label.len()) && !label.contains(char::is_control),
                "label {} must be 1 to {MAX_LABEL_BYTES} bytes of text",
                index + 1
            );
            ensure_metadata!(!self.labels[..index].contains(label), "the label {label:?} is given twice");
        }
        let expected_count = self.task.get_threshold_count(label_count);
        ensure_metadata!(
            self.thresholds.len() == expected_count
                && self.thresholds.iter().all(|threshold| (0.0..=1.0).contains(threshold)),
            "this task takes {expected_count} threshold(s), each from 0 to 1"
        );
        Ok(())
    }
}

/// The findings are the last `threshold_count` labels.
pub(crate) fn select_finding_labels(labels: &[String], threshold_count: usize) -> &[String] {
    &labels[labels.len().saturating_sub(threshold_count)..]
}
