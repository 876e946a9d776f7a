//! One-vs-rest metrics of a label.

use serde::{Serialize, Serializer};

use super::curves::ThresholdSweep;
use super::outcome::LabelOutcome;
use super::statistics::compute_mean;

/// The counts of a binary classifier's decisions. Serialises as [`Self::to_rows`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct ConfusionMatrix {
    pub true_negatives: usize,
    pub false_positives: usize,
    pub false_negatives: usize,
    pub true_positives: usize,
}

impl ConfusionMatrix {
    pub(super) fn from_outcomes(outcomes: impl Iterator<Item = LabelOutcome>) -> Self {
        let mut matrix = Self::default();
        for outcome in outcomes {
            match (outcome.is_positive, outcome.is_predicted) {
                (false, false) => matrix.true_negatives += 1,
                (false, true) => matrix.false_positives += 1,
                (true, false) => matrix.false_negatives += 1,
                (true, true) => matrix.true_positives += 1,
            }
        }
        matrix
    }

    /// The number of examples that have the label (its support).
    pub fn get_positive_count(&self) -> usize {
        self.false_negatives + self.true_positives
    }

    /// The number of examples that lack the label.
    pub fn get_negative_count(&self) -> usize {
        self.true_negatives + self.false_positives
    }

    /// scikit-learn's layout: `[[TN, FP], [FN, TP]]`.
    pub fn to_rows(&self) -> [[usize; 2]; 2] {
        [[self.true_negatives, self.false_positives], [self.false_negatives, self.true_positives]]
    }
}

impl Serialize for ConfusionMatrix {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_rows().serialize(serializer)
    }
}

/// One label's metrics, or their average over labels. A ratio whose denominator is zero is 0.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[allow(missing_docs)]
pub struct BinaryMetrics {
    pub precision: f64,
    pub recall: f64,
    pub specificity: f64,
    pub f1: f64,
    /// The area under the ROC curve. `None` unless both classes occur.
    pub auc: Option<f64>,
    /// Average precision. `None` if there are no positives.
    pub pr_auc: Option<f64>,
}

impl BinaryMetrics {
    pub(super) fn from_outcomes(outcomes: impl Iterator<Item = LabelOutcome> + Clone) -> Self {
        let ConfusionMatrix { true_negatives, false_positives, false_negatives, true_positives } =
            ConfusionMatrix::from_outcomes(outcomes.clone());
        let sweep = ThresholdSweep::new(outcomes.map(Into::into).collect());
        let compute_rate = |correct_count: usize, error_count: usize| {
            correct_count as f64 / (correct_count + error_count).max(1) as f64
        };
        Self {
            precision: compute_rate(true_positives, false_positives),
            recall: compute_rate(true_positives, false_negatives),
            specificity: compute_rate(true_negatives, false_positives),
            f1: compute_rate(2 * true_positives, false_positives + false_negatives),
            auc: sweep.compute_auc(),
            pr_auc: sweep.compute_average_precision(),
        }
    }

    /// The unweighted mean over `labels`. Undefined areas are skipped.
    pub(super) fn compute_macro_average(labels: &[Self]) -> Self {
        let average_field =
            |get_field: fn(&Self) -> f64| compute_mean(labels.iter().map(get_field)).unwrap_or(0.0);
        Self {
            precision: average_field(|label| label.precision),
            recall: average_field(|label| label.recall),
            specificity: average_field(|label| label.specificity),
            f1: average_field(|label| label.f1),
            auc: compute_mean(labels.iter().filter_map(|label| label.auc)),
            pr_auc: compute_mean(labels.iter().filter_map(|label| label.pr_auc)),
        }
    }

    /// Lists each metric's JSON key and value.
    pub fn list_values(&self) -> [(&'static str, Option<f64>); 6] {
        [
            ("precision", Some(self.precision)),
            ("recall", Some(self.recall)),
            ("specificity", Some(self.specificity)),
            ("f1", Some(self.f1)),
            ("auc", self.auc),
            ("pr_auc", self.pr_auc),
        ]
    }
}
