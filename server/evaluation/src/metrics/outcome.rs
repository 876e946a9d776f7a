//! One image's prediction, paired with its ground truth.

use veilray_client::Prediction;
use veilray_protocol::{OutputSpec, Task};

use super::curves::ScoredExample;
use super::statistics::compute_mean;

/// Keeps the cross-entropy of a confident, incorrect prediction finite.
const MIN_PROBABILITY: f64 = f64::EPSILON;

/// The result for one label of one image.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct LabelOutcome {
    pub score: f64,
    pub is_predicted: bool,
    pub is_positive: bool,
}

impl From<LabelOutcome> for ScoredExample {
    fn from(outcome: LabelOutcome) -> Self {
        Self { score: outcome.score, is_positive: outcome.is_positive }
    }
}

/// The result for one image.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct ImageOutcome {
    pub labels: Vec<LabelOutcome>,
}

impl ImageOutcome {
    /// An image with no `logits` is incorrect on every label, with the worst score.
    fn new(spec: &OutputSpec, logits: Option<Vec<f64>>, targets: &[usize]) -> Self {
        let label_indices = 0..spec.labels.len();
        let Some(prediction) = logits.map(|logits| Prediction::from_logits(spec, logits)) else {
            let create_failure = |index| {
                let is_positive = targets.contains(&index);
                LabelOutcome { score: f64::from(!is_positive), is_predicted: !is_positive, is_positive }
            };
            return Self { labels: label_indices.map(create_failure).collect() };
        };
        let predicted_indices = prediction.get_predicted_indices(spec);
        let create_outcome = |index: usize| LabelOutcome {
            score: prediction.scores[index],
            is_predicted: predicted_indices.contains(&index),
            is_positive: targets.contains(&index),
        };
        Self { labels: label_indices.map(create_outcome).collect() }
    }

    /// Categorical cross-entropy or, for a multi-label task, the mean binary cross-entropy of the labels.
    pub fn compute_loss(&self, task: Task) -> f64 {
        let losses =
            self.labels.iter().filter(|label| task == Task::MultiLabel || label.is_positive).map(|label| {
                let likelihood = if label.is_positive { label.score } else { 1.0 - label.score };
                -likelihood.max(MIN_PROBABILITY).ln()
            });
        compute_mean(losses).unwrap_or(0.0)
    }

    pub fn count_errors(&self) -> usize {
        self.labels.iter().filter(|label| label.is_predicted != label.is_positive).count()
    }

    /// The intersection over union of the predicted and true label sets, or 1 if both are empty.
    pub fn compute_jaccard_index(&self) -> f64 {
        let union_size = self.labels.iter().filter(|label| label.is_predicted || label.is_positive).count();
        if union_size == 0 { 1.0 } else { (union_size - self.count_errors()) as f64 / union_size as f64 }
    }
}

pub(super) fn compute_outcomes(
    spec: &OutputSpec,
    logits: &[Option<Vec<f64>>],
    targets: &[impl AsRef<[usize]>],
) -> Vec<ImageOutcome> {
    logits
        .iter()
        .zip(targets)
        .map(|(logits, targets)| ImageOutcome::new(spec, logits.clone(), targets.as_ref()))
        .collect()
}

/// Returns the cross-entropy of one image's `logits`, given the indices of its true labels.
pub fn compute_cross_entropy(spec: &OutputSpec, logits: Vec<f64>, targets: &[usize]) -> f64 {
    ImageOutcome::new(spec, Some(logits), targets).compute_loss(spec.task)
}
