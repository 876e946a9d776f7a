//! Turns logits, or the plaintexts of a verdict-only answer, into a prediction.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use veilray_protocol::comparison::UNCERTAIN_PLAINTEXT;
use veilray_protocol::{LogitRange, ModelMetadata, OutputSpec, Task};

use crate::Error;

const UNCERTAIN_LABEL: &str = "uncertain";

/// A model's result for one input.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Prediction {
    /// The predicted label. For a multi-label task, all that apply, joined by `|`, or `none`.
    pub label: String,
    /// Whether anything was found.
    pub verdict: Verdict,
    /// Whether each finding is unlikely, uncertain or likely.
    pub findings: IndexMap<String, Verdict>,
    /// Each label's score, from 0 to 1, in the model's order. A verdict-only model gives none, and no logits.
    pub scores: IndexMap<String, f64>,
    /// The network's outputs.
    pub logits: Vec<f64>,
    /// The findings whose score is within the uncertain band around their threshold.
    pub uncertain: Vec<String>,
    /// The population that the model was trained on. The result is not valid for anyone else.
    pub population: String,
    /// The model's name or, where a stored key knows only that, its digest.
    pub model: String,
    /// The patient's age in years, as it was given or as the file states it.
    pub age: Option<f64>,
}

/// The result in one word.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// A finding's score reached its threshold.
    Positive,
    /// No finding's score reached its threshold. This does not mean healthy.
    Negative,
    /// The model is multiclass, and has no findings.
    Classified,
    /// Below the uncertain band. A verdict-only result has this if all its findings do. It does not mean healthy.
    Unlikely,
    /// Within the band. A verdict-only result has this if any finding does, and none is likely.
    Uncertain,
    /// Above the band. A verdict-only result has this if any finding does.
    Likely,
}

impl Prediction {
    /// Interprets the `logits` of an image model, whose `metadata` must have been validated.
    pub fn new(metadata: &ModelMetadata, logits: Vec<f64>) -> Self {
        let population = metadata.card.describe_population();
        Self { population, ..Self::from_logits(&metadata.to_output_spec(), logits) }
    }

    /// As [`Self::new`], but fails if the logits are outside `accepted_range`.
    pub fn new_in_range(
        metadata: &ModelMetadata,
        logits: Vec<f64>,
        accepted_range: Option<LogitRange>,
    ) -> Result<Self, Error> {
        if accepted_range.is_some_and(|range| !range.contains(metadata.task, &logits)) {
            return Err(Error::OutOfRange { logits });
        }
        Ok(Self::new(metadata, logits))
    }

    /// Interprets the `logits` of any classifier, whose `spec` must have been validated. `population` is empty.
    ///
    /// ```
    /// use veilray_client::{Prediction, Verdict};
    /// use veilray_protocol::{OutputSpec, Task};
    ///
    /// let labels = vec!["normal".into(), "pneumonia".into()];
    /// let spec = OutputSpec { task: Task::Binary, labels, thresholds: vec![0.5] };
    /// let prediction = Prediction::from_logits(&spec, vec![3.0]);
    /// assert_eq!(prediction.label, "pneumonia");
    /// assert_eq!(prediction.verdict, Verdict::Positive);
    /// ```
    pub fn from_logits(spec: &OutputSpec, logits: Vec<f64>) -> Self {
        let scores = compute_scores(spec.task, &logits);
        let predicted_indices = select_labels(spec, &scores);
        let verdict = match (spec.task, &predicted_indices[..]) {
            (Task::Multiclass, _) => Verdict::Classified,
            (Task::Binary, [0]) | (Task::MultiLabel, []) => Verdict::Negative,
            _ => Verdict::Positive,
        };
        let get_finding_verdict = |(index, &threshold): (usize, &f64)| {
            if spec.task.get_uncertain_band(threshold).contains(&scores[index]) {
                Verdict::Uncertain
            } else if predicted_indices.contains(&index) {
                Verdict::Likely
            } else {
                Verdict::Unlikely
            }
        };
        let findings =
            (get_first_finding_index(spec)..).zip(&spec.thresholds).map(get_finding_verdict).collect();
        let scores = spec.labels.iter().cloned().zip(scores).collect();
        Self { verdict, scores, logits, ..Self::from_labels(spec, &predicted_indices, findings) }
    }

    /// The result that the same model would give if it were served verdict-only.
    pub fn to_verdict_only(&self, spec: &OutputSpec) -> Self {
        let prediction = match spec.task {
            Task::Multiclass => Self::from_labels(spec, &self.get_predicted_indices(spec), Vec::new()),
            _ => Self::from_findings(spec, self.findings.values().copied().collect()),
        };
        Self { population: self.population.clone(), ..prediction }
    }

    /// The indices of the predicted labels. The prediction must have scores.
    pub fn get_predicted_indices(&self, spec: &OutputSpec) -> Vec<usize> {
        select_labels(spec, &self.scores.values().copied().collect::<Vec<_>>())
    }

    /// Interprets a verdict-only answer, or returns `None` if a plaintext is not a valid value.
    ///
    /// A multiclass model has one plaintext: 0 for a tie, or 1 plus the class index. Any other has one per finding.
    pub(crate) fn from_verdict_plaintexts(metadata: &ModelMetadata, plaintexts: &[u32]) -> Option<Self> {
        let spec = metadata.to_output_spec();
        let prediction = if spec.task == Task::Multiclass {
            match plaintexts[0] as usize {
                0 => Self {
                    label: UNCERTAIN_LABEL.into(),
                    verdict: Verdict::Uncertain,
                    uncertain: spec.labels.clone(),
                    ..Self::from_labels(&spec, &[], Vec::new())
                },
                number if number <= spec.labels.len() => Self::from_labels(&spec, &[number - 1], Vec::new()),
                _ => return None,
            }
        } else {
            const VERDICTS: [Verdict; 3] = [Verdict::Unlikely, Verdict::Uncertain, Verdict::Likely];
            let decode_verdict = |plaintext: &u32| {
                VERDICTS.get(plaintext.checked_sub(UNCERTAIN_PLAINTEXT - 1)? as usize).copied()
            };
            Self::from_findings(&spec, plaintexts.iter().map(decode_verdict).collect::<Option<_>>()?)
        };
        Some(Self { population: metadata.card.describe_population(), ..prediction })
    }

    /// A verdict-only result, from each finding's verdict.
    fn from_findings(spec: &OutputSpec, findings: Vec<Verdict>) -> Self {
        let likely_indices: Vec<_> = (get_first_finding_index(spec)..)
            .zip(&findings)
            .filter_map(|(index, &verdict)| (verdict == Verdict::Likely).then_some(index))
            .collect();
        let mut prediction = Self::from_labels(spec, &likely_indices, findings);
        if !likely_indices.is_empty() {
            prediction.verdict = Verdict::Likely;
        } else if !prediction.uncertain.is_empty() {
            prediction.verdict = Verdict::Uncertain;
            prediction.label = UNCERTAIN_LABEL.into();
        } else {
            prediction.verdict = Verdict::Unlikely;
            if spec.task == Task::Binary {
                prediction.label = spec.labels[0].clone();
            }
        }
        prediction
    }

    /// A result with no scores, whose verdict is [`Verdict::Classified`].
    fn from_labels(spec: &OutputSpec, predicted_indices: &[usize], findings: Vec<Verdict>) -> Self {
        let labels: Vec<_> = predicted_indices.iter().map(|&index| spec.labels[index].as_str()).collect();
        let findings: IndexMap<_, _> = spec.get_finding_labels().iter().cloned().zip(findings).collect();
        let uncertain_findings = findings.iter().filter(|(_, verdict)| **verdict == Verdict::Uncertain);
        Self {
            label: if labels.is_empty() { "none".into() } else { labels.join("|") },
            verdict: Verdict::Classified,
            scores: IndexMap::new(),
            logits: Vec::new(),
            uncertain: uncertain_findings.map(|(label, _)| label.clone()).collect(),
            findings,
            population: String::new(),
            model: String::new(),
            age: None,
        }
    }
}

fn get_first_finding_index(spec: &OutputSpec) -> usize {
    spec.labels.len() - spec.thresholds.len()
}

fn compute_scores(task: Task, logits: &[f64]) -> Vec<f64> {
    match (task, logits) {
        (Task::MultiLabel, _) => logits.iter().map(|&logit| compute_softmax(&[0.0, logit])[1]).collect(),
        (Task::Binary, &[logit]) => compute_softmax(&[0.0, logit]),
        _ => compute_softmax(logits),
    }
}

fn compute_softmax(logits: &[f64]) -> Vec<f64> {
    let max_logit = logits.iter().copied().fold(f64::MIN, f64::max);
    let exponentials = logits.iter().map(|logit| (logit - max_logit).exp());
    let sum: f64 = exponentials.clone().sum();
    exponentials.map(|exponential| exponential / sum).collect()
}

/// The indices of the labels that `scores` predict. A multiclass tie goes to the first label.
fn select_labels(OutputSpec { task, thresholds, .. }: &OutputSpec, scores: &[f64]) -> Vec<usize> {
    let indices = 0..scores.len();
    match task {
        Task::Binary => vec![usize::from(scores[1] >= thresholds[0])],
        Task::Multiclass => {
            vec![indices.fold(0, |argmax, index| if scores[index] > scores[argmax] { index } else { argmax })]
        }
        Task::MultiLabel => indices.filter(|&index| scores[index] >= thresholds[index]).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn predict_label(task: Task, labels: &[&str], thresholds: &[f64], logits: &[f64]) -> Prediction {
        let labels = labels.iter().map(|&label| label.into()).collect();
        Prediction::from_logits(&OutputSpec { task, labels, thresholds: thresholds.into() }, logits.into())
    }

    fn predict_binary(threshold: f64, logits: &[f64]) -> Prediction {
        predict_label(Task::Binary, &["no", "yes"], &[threshold], logits)
    }

    fn predict_multi_label(logits: &[f64; 3]) -> Prediction {
        predict_label(Task::MultiLabel, &["a", "b", "c"], &[0.5; 3], logits)
    }

    #[test]
    fn a_binary_score_is_the_same_from_one_logit_or_two() {
        for logits in [&[3f64.ln()][..], &[1000.0, 1000.0 + 3f64.ln()]] {
            assert!((predict_binary(0.5, logits).scores["yes"] - 0.75).abs() < 1e-9);
        }
    }

    #[test]
    fn a_binary_score_above_its_threshold_is_positive() {
        let prediction = predict_binary(0.7, &[3f64.ln()]);
        assert_eq!(prediction.label, "yes");
        assert_eq!(prediction.verdict, Verdict::Positive);
    }

    #[test]
    fn a_binary_score_below_its_threshold_is_negative() {
        let prediction = predict_binary(0.8, &[3f64.ln()]);
        assert_eq!(prediction.label, "no");
        assert_eq!(prediction.verdict, Verdict::Negative);
    }

    #[test]
    fn a_binary_score_near_its_threshold_or_near_even_odds_is_uncertain() {
        let counts =
            [0.2, 0.3, 17.0, 19.0].map(|odds: f64| predict_binary(0.9, &[odds.ln()]).uncertain.len());
        assert_eq!(counts, [0, 1, 1, 0]);
    }

    #[test]
    fn a_multi_label_score_near_its_threshold_is_uncertain() {
        assert_eq!(predict_multi_label(&[0.8, -0.6, 0.6]).uncertain, ["b", "c"]);
    }

    #[test]
    fn multiclass_predicts_the_largest_logit() {
        assert_eq!(predict_label(Task::Multiclass, &["a", "b", "c"], &[], &[1.0, 2.0, -5.0]).label, "b");
    }

    #[test]
    fn multi_label_predicts_every_label_above_its_threshold() {
        assert_eq!(predict_multi_label(&[1.0, -2.0, 5.0]).label, "a|c");
    }

    #[test]
    fn multi_label_with_no_finding_is_negative() {
        assert_eq!(predict_multi_label(&[-1.0, -2.0, -3.0]).verdict, Verdict::Negative);
    }
}
