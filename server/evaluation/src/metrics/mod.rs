//! Classification metrics, by scikit-learn's definitions.

mod binary;
mod curves;
mod outcome;
mod statistics;
mod summary;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub use binary::{BinaryMetrics, ConfusionMatrix};
pub(crate) use curves::compute_calibration_curve;
pub use curves::{ScoredExample, ThresholdSweep};
pub use outcome::compute_cross_entropy;
use outcome::{ImageOutcome, LabelOutcome, compute_outcomes};
use serde::Serialize;
pub use statistics::compute_mean;
pub(crate) use statistics::compute_quantile;
pub use summary::SummaryMetrics;
use summary::compute_confidence_intervals;
use veilray_protocol::{OutputSpec, Task};

/// The one-vs-rest metrics of one label.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[allow(missing_docs)]
pub struct ClassMetrics {
    pub label: String,
    pub confusion: ConfusionMatrix,
    #[serde(flatten)]
    pub binary: BinaryMetrics,
}

/// All metrics of one set of predictions.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Metrics {
    /// The metrics over all labels.
    #[serde(flatten)]
    pub summary: SummaryMetrics,
    /// The unweighted mean over labels.
    #[serde(rename = "macro")]
    pub macro_average: BinaryMetrics,
    /// The metrics of all labels' decisions, pooled.
    #[serde(rename = "micro")]
    pub micro_average: BinaryMetrics,
    /// The metrics of each label.
    pub classes: Vec<ClassMetrics>,
    /// The lower and upper bounds of a 95% bootstrap interval for each metric in `summary`.
    #[serde(rename = "intervals")]
    pub confidence_intervals: BTreeMap<&'static str, [f64; 2]>,
    #[serde(skip)]
    outcomes: Vec<ImageOutcome>,
}

impl Metrics {
    /// Scores each image's `logits` against its `targets`. An image with no logits is incorrect on every label.
    pub fn new(spec: &OutputSpec, logits: &[Option<Vec<f64>>], targets: &[impl AsRef<[usize]>]) -> Self {
        let outcomes = compute_outcomes(spec, logits, targets);
        let score_label = |(index, label): (usize, &String)| {
            let label_outcomes = outcomes.iter().map(|outcome| outcome.labels[index]);
            ClassMetrics {
                label: label.clone(),
                confusion: ConfusionMatrix::from_outcomes(label_outcomes.clone()),
                binary: BinaryMetrics::from_outcomes(label_outcomes),
            }
        };
        let classes: Vec<_> = spec.labels.iter().enumerate().map(score_label).collect();
        let label_metrics: Vec<_> = classes.iter().map(|class| class.binary).collect();
        Self {
            summary: SummaryMetrics::from_outcomes(spec.task, outcomes.iter()),
            macro_average: BinaryMetrics::compute_macro_average(&label_metrics),
            micro_average: BinaryMetrics::from_outcomes(
                outcomes.iter().flat_map(|outcome| &outcome.labels).copied(),
            ),
            classes,
            confidence_intervals: compute_confidence_intervals(spec.task, &outcomes),
            outcomes,
        }
    }

    /// Scores a constant classifier on the same images. Its score for each label is the label's prevalence, and it
    /// predicts the majority class or, for a multi-label task, no finding.
    pub(crate) fn compute_baseline(&self, task: Task) -> SummaryMetrics {
        let prevalences: Vec<_> = self
            .classes
            .iter()
            .map(|class| class.confusion.get_positive_count() as f64 / self.outcomes.len() as f64)
            .collect();
        let majority_index = (0..prevalences.len())
            .max_by(|&left, &right| prevalences[left].total_cmp(&prevalences[right]))
            .filter(|_| task != Task::MultiLabel);
        let predict_constant = |outcome: &ImageOutcome| {
            let labels = outcome.labels.iter().enumerate().map(|(index, label)| LabelOutcome {
                score: prevalences[index],
                is_predicted: majority_index == Some(index),
                is_positive: label.is_positive,
            });
            ImageOutcome { labels: labels.collect() }
        };
        let outcomes: Vec<_> = self.outcomes.iter().map(predict_constant).collect();
        SummaryMetrics::from_outcomes(task, outcomes.iter())
    }

    /// Returns one cell of the multiclass confusion matrix.
    pub(crate) fn count_predictions(&self, true_index: usize, predicted_index: usize) -> usize {
        self.outcomes
            .iter()
            .filter(|outcome| {
                outcome.labels[true_index].is_positive && outcome.labels[predicted_index].is_predicted
            })
            .count()
    }

    /// Returns each image's score and ground truth for one label.
    pub(crate) fn list_scores(&self, label_index: usize) -> Vec<ScoredExample> {
        self.outcomes.iter().map(|outcome| outcome.labels[label_index].into()).collect()
    }
}
