//! ROC, precision-recall and calibration curves of one label. A curve is a list of (x, y) points.

use super::statistics::compute_mean;

const CALIBRATION_BIN_COUNT: usize = 10;

/// A classifier's score for one example, and the ground truth.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ScoredExample {
    /// Higher means more likely to be positive.
    pub score: f64,
    /// The ground truth.
    pub is_positive: bool,
}

/// The examples that score at or above a threshold.
#[derive(Clone, Copy, Default)]
struct OperatingPoint {
    true_positives: f64,
    false_positives: f64,
}

/// The true and false positive counts at an infinite threshold, and then at each distinct score in descending order.
///
/// Positives that score 0.8 and 0.35, with negatives that score 0.4 and 0.1, give (0, 0), (1, 0), (1, 1), (2, 1) and
/// (2, 2), for an AUC of 0.75.
pub struct ThresholdSweep(Vec<OperatingPoint>);

impl ThresholdSweep {
    /// Sorts `examples` by score, and accumulates the counts.
    pub fn new(mut examples: Vec<ScoredExample>) -> Self {
        examples.sort_unstable_by(|left, right| right.score.total_cmp(&left.score));
        let mut point = OperatingPoint::default();
        let mut points = vec![point];
        for tied_examples in examples.chunk_by(|left, right| left.score == right.score) {
            let positive_count = tied_examples.iter().filter(|example| example.is_positive).count();
            point.true_positives += positive_count as f64;
            point.false_positives += (tied_examples.len() - positive_count) as f64;
            points.push(point);
        }
        Self(points)
    }

    /// At the lowest threshold, every example is predicted positive.
    fn get_totals(&self) -> OperatingPoint {
        self.0[self.0.len() - 1]
    }

    /// Returns (false positive rate, true positive rate) points. Empty unless both classes occur.
    pub fn compute_roc_curve(&self) -> Vec<(f64, f64)> {
        let OperatingPoint { true_positives: positive_count, false_positives: negative_count } =
            self.get_totals();
        if positive_count == 0.0 || negative_count == 0.0 {
            return Vec::new();
        }
        self.0
            .iter()
            .map(|point| (point.false_positives / negative_count, point.true_positives / positive_count))
            .collect()
    }

    /// Returns (recall, precision) points. Empty if there are no positives.
    pub(crate) fn compute_precision_recall_curve(&self) -> Vec<(f64, f64)> {
        let positive_count = self.get_totals().true_positives;
        if positive_count == 0.0 {
            return Vec::new();
        }
        let compute_point = |point: &OperatingPoint| {
            let predicted_count = point.true_positives + point.false_positives;
            let precision = if predicted_count > 0.0 { point.true_positives / predicted_count } else { 1.0 };
            (point.true_positives / positive_count, precision)
        };
        self.0.iter().map(compute_point).collect()
    }

    /// Integrates the ROC curve by the trapezoidal rule. The area is the probability that a positive outscores a
    /// negative, with a tie counted as one half.
    pub fn compute_auc(&self) -> Option<f64> {
        self.compute_roc_curve()
            .array_windows()
            .map(|[(x0, y0), (x1, y1)]| (x1 - x0) * (y0 + y1) / 2.0)
            .reduce(|sum, area| sum + area)
    }

    /// Integrates the precision-recall curve as a step function. Linear interpolation would overestimate the area.
    pub(crate) fn compute_average_precision(&self) -> Option<f64> {
        self.compute_precision_recall_curve()
            .array_windows()
            .map(|[(previous_recall, _), (recall, precision)]| (recall - previous_recall) * precision)
            .reduce(|sum, area| sum + area)
    }
}

/// Returns a reliability diagram: (mean score, fraction of positives) for each non-empty, equal-width bin of [0, 1].
pub(crate) fn compute_calibration_curve(examples: &[ScoredExample]) -> Vec<(f64, f64)> {
    let get_bin_index =
        |score: f64| ((score * CALIBRATION_BIN_COUNT as f64) as usize).min(CALIBRATION_BIN_COUNT - 1);
    let compute_point = |bin_index: usize| {
        let bin = examples.iter().filter(|example| get_bin_index(example.score) == bin_index);
        let mean_score = compute_mean(bin.clone().map(|example| example.score))?;
        let positive_fraction = compute_mean(bin.map(|example| example.is_positive.into()))?;
        Some((mean_score, positive_fraction))
    };
    (0..CALIBRATION_BIN_COUNT).filter_map(compute_point).collect()
}
