//! Probability calibration and decision thresholds, fitted on validation images.

use veilray_protocol::Task;

/// A gain stays within this factor of 1, so that a few easy images cannot inflate the logits.
const MAX_GAIN: f64 = 3.0;
const MAX_OFFSET: f64 = 8.0;
const DEFAULT_THRESHOLD: f64 = 0.5;

/// The map `gain * logit + offset`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct LogitScaling {
    pub gain: f64,
    pub offset: f64,
}

/// One example's margin or probability for a finding, and its ground truth.
#[derive(Clone, Copy)]
pub(crate) struct LabelledScore {
    pub score: f64,
    pub is_positive: bool,
}

impl LogitScaling {
    pub const IDENTITY: Self = Self { gain: 1.0, offset: 0.0 };

    pub fn scale_logit(self, logit: f64) -> f64 {
        self.gain * logit + self.offset
    }

    /// Returns the scalings of a binary task's two logits that apply this one to their difference.
    pub fn to_binary_scalings(self) -> Vec<Self> {
        vec![Self { offset: -self.offset / 2.0, ..self }, Self { offset: self.offset / 2.0, ..self }]
    }
}

/// Returns a scaling for each logit: temperature scaling (Guo et al., 2017) for a multiclass task, and Platt scaling
/// otherwise. `classes` holds each example's class indices.
pub(crate) fn fit_calibration(task: Task, logits: &[Vec<f64>], classes: &[&[usize]]) -> Vec<LogitScaling> {
    let class_count = logits[0].len();
    let iter_examples = || logits.iter().zip(classes);
    let fit_class = |class: usize, get_margin: &dyn Fn(&[f64]) -> f64| {
        let margins = iter_examples().map(|(logits, classes)| LabelledScore {
            score: get_margin(logits),
            is_positive: classes.contains(&class),
        });
        fit_platt_scaling(&margins.collect::<Vec<_>>())
    };
    match task {
        Task::MultiLabel => (0..class_count).map(|class| fit_class(class, &|logits| logits[class])).collect(),
        Task::Binary => fit_class(1, &|logits| logits[1] - logits[0]).to_binary_scalings(),
        Task::Multiclass => {
            let compute_loss = |gain: f64| {
                let compute_cross_entropy = |logits: &[f64], class: usize| {
                    logits
                        .iter()
                        .fold(f64::MIN, |sum, logit| log_add_exp(sum, gain * (logit - logits[class])))
                };
                iter_examples().map(|(logits, classes)| compute_cross_entropy(logits, classes[0])).sum()
            };
            let gain = minimise_convex(compute_loss, 1.0 / MAX_GAIN, MAX_GAIN);
            vec![LogitScaling { gain, offset: 0.0 }; class_count]
        }
    }
}

/// Platt scaling (Platt, 1999): minimises the cross-entropy against targets smoothed by the class sizes.
///
/// With 8 positives and 3 negatives, the targets are 9/10 and 1/5.
pub(crate) fn fit_platt_scaling(margins: &[LabelledScore]) -> LogitScaling {
    let positive_count = count_positives(margins) as f64;
    let negative_target = 1.0 / (margins.len() as f64 - positive_count + 2.0);
    let positive_target = (positive_count + 1.0) / (positive_count + 2.0);
    let compute_loss = |scaling: LogitScaling| {
        let compute_cross_entropy = |margin: &LabelledScore| {
            let logit = scaling.scale_logit(margin.score);
            let target = if margin.is_positive { positive_target } else { negative_target };
            log_add_exp(0.0, logit) - target * logit
        };
        margins.iter().map(compute_cross_entropy).sum::<f64>()
    };
    let fit_offset = |gain: f64| {
        let offset =
            minimise_convex(|offset| compute_loss(LogitScaling { gain, offset }), -MAX_OFFSET, MAX_OFFSET);
        LogitScaling { gain, offset }
    };
    fit_offset(minimise_convex(|gain| compute_loss(fit_offset(gain)), 1.0 / MAX_GAIN, MAX_GAIN))
}

/// Returns the threshold that maximises Youden's J for a binary task, and otherwise F1, which suits rare findings.
pub(crate) fn select_threshold(task: Task, mut scores: Vec<LabelledScore>) -> f64 {
    scores.sort_by(|a, b| b.score.total_cmp(&a.score));
    let positive_count = count_positives(&scores) as f64;
    let negative_count = scores.len() as f64 - positive_count;
    let mut true_positive_count = 0.0;
    let mut best_objective = 0.0;
    let mut best_threshold = DEFAULT_THRESHOLD;
    for ([higher, lower], predicted_count) in scores.array_windows().zip((1..).map(f64::from)) {
        true_positive_count += f64::from(higher.is_positive);
        let false_positive_count = predicted_count - true_positive_count;
        let objective = match task {
            Task::Binary => true_positive_count / positive_count - false_positive_count / negative_count,
            _ => 2.0 * true_positive_count / (predicted_count + positive_count),
        };
        if higher.score > lower.score && objective > best_objective {
            best_objective = objective;
            best_threshold = f64::midpoint(higher.score, lower.score);
        }
    }
    best_threshold
}

pub(crate) fn count_positives(scores: &[LabelledScore]) -> usize {
    scores.iter().filter(|score| score.is_positive).count()
}

/// Returns `ln(exp(a) + exp(b))` without overflow.
fn log_add_exp(a: f64, b: f64) -> f64 {
    a.max(b) + (-(a - b).abs()).exp().ln_1p()
}

/// Returns the minimiser of `function` in `low..=high`, by bisection on the sign of its finite difference.
fn minimise_convex(function: impl Fn(f64) -> f64, mut low: f64, mut high: f64) -> f64 {
    while high - low > 1e-3 {
        let midpoint = f64::midpoint(low, high);
        if function(midpoint + 1e-5) > function(midpoint) {
            high = midpoint;
        } else {
            low = midpoint;
        }
    }
    f64::midpoint(low, high)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Calibrates on data whose odds are 1:3 at a margin of 0, and 3:1 at a margin of 2.
    fn calibrate_known_odds(task: Task) -> Vec<LogitScaling> {
        let groups: [(f64, &[usize], usize); 4] =
            [(0.0, &[0], 3000), (0.0, &[1], 1000), (2.0, &[0], 1000), (2.0, &[1], 3000)];
        let examples =
            groups.into_iter().flat_map(|(margin, classes, count)| vec![(vec![0.0, margin], classes); count]);
        let (logits, classes): (Vec<_>, Vec<_>) = examples.unzip();
        fit_calibration(task, &logits, &classes)
    }

    fn label_scores(negatives: &[f64], positives: &[f64]) -> Vec<LabelledScore> {
        let negatives = negatives.iter().map(|&score| LabelledScore { score, is_positive: false });
        negatives.chain(positives.iter().map(|&score| LabelledScore { score, is_positive: true })).collect()
    }

    #[test]
    fn platt_scaling_recovers_the_true_log_odds() {
        let LogitScaling { gain, offset } = calibrate_known_odds(Task::MultiLabel)[1];
        assert!((gain - 3f64.ln()).abs() < 0.01, "{gain}");
        assert!((offset + 3f64.ln()).abs() < 0.01, "{offset}");
    }

    #[test]
    fn binary_calibration_splits_the_offset_between_the_logits() {
        let LogitScaling { gain, offset } = calibrate_known_odds(Task::MultiLabel)[1];
        let expected = [-offset / 2.0, offset / 2.0].map(|offset| LogitScaling { gain, offset });
        assert_eq!(calibrate_known_odds(Task::Binary), expected);
    }

    #[test]
    fn temperature_scaling_recovers_the_true_gain() {
        assert!((calibrate_known_odds(Task::Multiclass)[0].gain - 3f64.ln() / 2.0).abs() < 0.01);
    }

    #[test]
    fn threshold_is_the_midpoint_of_the_best_split() {
        for task in [Task::Binary, Task::MultiLabel] {
            let scores = label_scores(&[0.125, 0.25, 0.625, 0.0], &[0.5, 0.75, 0.875]);
            assert_eq!(select_threshold(task, scores), 0.375);
        }
    }

    #[test]
    fn threshold_is_one_half_without_positives() {
        assert_eq!(select_threshold(Task::MultiLabel, label_scores(&[0.1, 0.2], &[])), 0.5);
    }
}
