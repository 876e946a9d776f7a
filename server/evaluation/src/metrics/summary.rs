//! Metrics that summarise all labels, and their confidence intervals.

use std::collections::BTreeMap;

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;
use serde::Serialize;
use veilray_protocol::{OutputSpec, Task};

use super::binary::BinaryMetrics;
use super::outcome::{ImageOutcome, compute_outcomes};
use super::statistics::{compute_mean, compute_quantile};

const BOOTSTRAP_RESAMPLE_COUNT: u64 = 400;
const CONFIDENCE_QUANTILES: [f64; 2] = [0.025, 0.975];

/// The metrics of a set of predictions, over all labels.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct SummaryMetrics {
    /// Cross-entropy; for a multi-label task, its mean over labels.
    pub loss: f64,
    /// The fraction of images on which every label is correct.
    pub accuracy: f64,
    /// Those of the positive class for a binary task, and otherwise the macro average.
    #[serde(flatten)]
    pub binary: BinaryMetrics,
    /// For a multi-label task, the fraction of individual labels that are incorrect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hamming_loss: Option<f64>,
    /// For a multi-label task, the mean Jaccard index of an image's predicted and true labels; 1 if both are empty.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub jaccard: Option<f64>,
    /// For a multi-label task, `accuracy` under its conventional name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subset_accuracy: Option<f64>,
}

impl SummaryMetrics {
    /// Computes only the `summary` of [`crate::Metrics::new`], and so avoids the bootstrap.
    pub fn new(spec: &OutputSpec, logits: &[Option<Vec<f64>>], targets: &[impl AsRef<[usize]>]) -> Self {
        Self::from_outcomes(spec.task, compute_outcomes(spec, logits, targets).iter())
    }

    pub(super) fn from_outcomes<'a>(task: Task, outcomes: impl Iterator<Item = &'a ImageOutcome>) -> Self {
        let outcomes: Vec<_> = outcomes.collect();
        let is_multi_label = task == Task::MultiLabel;
        let label_count = outcomes.first().map_or(0, |outcome| outcome.labels.len());
        let average_over_images = |compute_value: &dyn Fn(&ImageOutcome) -> f64| {
            compute_mean(outcomes.iter().copied().map(compute_value)).unwrap_or(0.0)
        };
        let label_metrics: Vec<_> = (usize::from(task == Task::Binary)..label_count)
            .map(|index| BinaryMetrics::from_outcomes(outcomes.iter().map(|outcome| outcome.labels[index])))
            .collect();
        let accuracy = average_over_images(&|outcome| f64::from(outcome.count_errors() == 0));
        Self {
            loss: average_over_images(&|outcome| outcome.compute_loss(task)),
            accuracy,
            binary: BinaryMetrics::compute_macro_average(&label_metrics),
            hamming_loss: is_multi_label
                .then(|| average_over_images(&|outcome| outcome.count_errors() as f64) / label_count as f64),
            jaccard: is_multi_label.then(|| average_over_images(&ImageOutcome::compute_jaccard_index)),
            subset_accuracy: is_multi_label.then_some(accuracy),
        }
    }

    /// Lists the JSON key and value of each metric that is defined.
    pub fn list_values(&self) -> Vec<(&'static str, f64)> {
        [("loss", Some(self.loss)), ("accuracy", Some(self.accuracy))]
            .into_iter()
            .chain(self.binary.list_values())
            .chain([
                ("hamming_loss", self.hamming_loss),
                ("jaccard", self.jaccard),
                ("subset_accuracy", self.subset_accuracy),
            ])
            .filter_map(|(name, value)| Some((name, value?)))
            .collect()
    }

    /// Returns the metric whose JSON key is `name`.
    pub fn get_value(&self, name: &str) -> Option<f64> {
        self.list_values().into_iter().find(|(key, _)| *key == name).map(|(_, value)| value)
    }
}

/// Returns a 95% confidence interval for each summary metric, by the percentile bootstrap (Efron and Tibshirani, 1993).
///
/// Each resample draws `outcomes.len()` images with replacement, from a generator seeded with the resample's index.
pub(super) fn compute_confidence_intervals(
    task: Task,
    outcomes: &[ImageOutcome],
) -> BTreeMap<&'static str, [f64; 2]> {
    let score_resample = |seed| {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let resample = outcomes.iter().map(|_| &outcomes[rng.random_range(0..outcomes.len())]);
        SummaryMetrics::from_outcomes(task, resample).list_values()
    };
    let mut replicates = BTreeMap::<_, Vec<_>>::new();
    for (name, value) in
        (0..BOOTSTRAP_RESAMPLE_COUNT).into_par_iter().flat_map(score_resample).collect::<Vec<_>>()
    {
        replicates.entry(name).or_default().push(value);
    }
    let compute_interval = |values: &[f64]| {
        CONFIDENCE_QUANTILES.map(|quantile| compute_quantile(values.iter().copied(), quantile))
    };
    replicates.into_iter().map(|(name, values)| (name, compute_interval(&values))).collect()
}
