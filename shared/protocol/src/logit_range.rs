//! The interval in which a model's logits can be trusted.

use serde::{Deserialize, Serialize};

use crate::Task;

/// The smallest distance between a validated range and each end of its accepted range. It keeps a small
/// validation set, or a model that is never confident, from rejecting ordinary images.
const MIN_PADDING: f64 = 10.0;
/// The fraction of validation inputs that may lie beyond each end of a validated range, so that one input on
/// which the network diverges does not stretch it.
const OUTLIER_FRACTION: f64 = 0.001;

/// An interval of a model's logits, measured as [`Task::compute_margins`] because a result depends on nothing else.
///
/// A polynomial network can diverge on an unusual input without overflowing the modulus. The answer then passes
/// its check, and holds a confident score that means nothing. Such a score lies far outside the validated range.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[allow(missing_docs)]
pub struct LogitRange {
    pub min: f64,
    pub max: f64,
}

impl LogitRange {
    /// Measures the range of `logits`, which has a row for each of one or more inputs.
    pub fn measure(task: Task, logits: &[Vec<f64>]) -> Self {
        let outlier_count = (logits.len() as f64 * OUTLIER_FRACTION) as usize;
        let find_bound = |sign: f64| {
            let find_extreme = |row: &Vec<f64>| {
                task.compute_margins(row).into_iter().map(|margin| sign * margin).fold(f64::MIN, f64::max)
            };
            let mut extremes: Vec<f64> = logits.iter().map(find_extreme).collect();
            extremes.sort_by(|a, b| b.total_cmp(a));
            sign * extremes[outlier_count]
        };
        Self { min: find_bound(-1.0), max: find_bound(1.0) }
    }

    /// The range in which results are accepted, given this validated range: it is at least twice as wide.
    pub fn widen(self) -> Self {
        let padding = ((self.max - self.min) / 2.0).max(MIN_PADDING);
        Self { min: self.min - padding, max: self.max + padding }
    }

    /// Whether both ends are finite and in order.
    pub fn is_valid(self) -> bool {
        self.min.is_finite() && self.max.is_finite() && self.min <= self.max
    }

    /// Whether every margin of `logits` is in the range. A margin that is not a number is not.
    pub fn contains(self, task: Task, logits: &[f64]) -> bool {
        task.compute_margins(logits).iter().all(|margin| (self.min..=self.max).contains(margin))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn measure_takes_the_difference_of_two_binary_logits() {
        let range = LogitRange::measure(Task::Binary, &[vec![5.0, 1.0], vec![100.0, 103.0]]);
        assert_eq!(range, LogitRange { min: -4.0, max: 3.0 });
    }

    #[test]
    fn measure_ignores_one_diverged_input_in_a_thousand() {
        let mut logits = vec![vec![-2.0, 3.0]; 999];
        logits.push(vec![-500.0, 500.0]);
        assert_eq!(LogitRange::measure(Task::MultiLabel, &logits), LogitRange { min: -2.0, max: 3.0 });
    }

    #[test]
    fn widen_doubles_the_width_and_pads_by_at_least_ten() {
        assert_eq!(LogitRange { min: -30.0, max: 10.0 }.widen(), LogitRange { min: -50.0, max: 30.0 });
        assert_eq!(LogitRange { min: -1.0, max: 1.0 }.widen(), LogitRange { min: -11.0, max: 11.0 });
    }

    #[test]
    fn contains_rejects_non_finite_logits() {
        let range = LogitRange { min: -1.0, max: 1.0 };
        assert!(range.contains(Task::MultiLabel, &[1.0, -1.0]));
        assert!(!range.contains(Task::MultiLabel, &[0.0, f64::NAN]));
        assert!(!range.contains(Task::Binary, &[f64::INFINITY, f64::INFINITY]));
    }
}
