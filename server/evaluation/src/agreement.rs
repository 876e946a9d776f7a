//! Compares decrypted predictions with those of the plaintext network.

use serde::Serialize;
use veilray_client::Prediction;
use veilray_comparison::RESOLUTION;
use veilray_protocol::{OutputSpec, Task, compute_logit_tolerance};

/// One image's plaintext and encrypted results.
#[derive(Debug, Clone, Copy)]
pub struct PredictionPair<'a> {
    /// The plaintext network's output.
    pub plain_logits: &'a [f64],
    /// `None` if the client rejected the answer. A verdict-only prediction has no logits.
    pub decrypted: Option<&'a Prediction>,
}

/// The agreement between decrypted and plaintext predictions.
#[derive(Debug, Serialize)]
pub struct Agreement {
    /// The fraction of predictions that have the plaintext network's label.
    #[serde(rename = "agreement")]
    pub label_agreement: f64,
    /// The largest absolute error of any logit. `None` if no prediction has logits.
    pub max_logit_error: Option<f64>,
    /// The number of predictions within tolerance: each logit within 0.01, or 0.1% of the largest logit; or each verdict
    /// equal, unless its logit is within 0.1 of a threshold.
    #[serde(rename = "matching")]
    pub match_count: usize,
}

impl Agreement {
    /// Compares each of `pairs`. A pair with no decrypted prediction disagrees.
    pub fn new(spec: &OutputSpec, pairs: &[PredictionPair]) -> Self {
        Self {
            label_agreement: pairs.iter().filter(|pair| pair.has_same_label(spec)).count() as f64
                / pairs.len() as f64,
            max_logit_error: pairs.iter().filter_map(PredictionPair::compute_logit_error).reduce(f64::max),
            match_count: pairs.iter().filter(|pair| pair.is_within_tolerance(spec)).count(),
        }
    }
}

impl PredictionPair<'_> {
    fn has_same_label(&self, spec: &OutputSpec) -> bool {
        self.decrypted.is_some_and(|decrypted| {
            let plain = Prediction::from_logits(spec, self.plain_logits.into());
            let expected = if decrypted.logits.is_empty() { plain.to_verdict_only(spec) } else { plain };
            decrypted.label == expected.label
        })
    }

    fn compute_logit_error(&self) -> Option<f64> {
        let logits = &self.decrypted?.logits;
        (!logits.is_empty()).then(|| compute_max_abs_difference(self.plain_logits, logits))
    }

    fn is_within_tolerance(&self, spec: &OutputSpec) -> bool {
        match self.compute_logit_error() {
            Some(error) => error <= compute_logit_tolerance(self.plain_logits),
            None => {
                self.decrypted.is_some_and(|verdict| is_consistent_verdict(spec, self.plain_logits, verdict))
            }
        }
    }
}

/// Whether `verdict` could result from margins within the comparison circuit's `RESOLUTION` of the plaintext margins.
fn is_consistent_verdict(spec: &OutputSpec, plain_logits: &[f64], verdict: &Prediction) -> bool {
    let mut margins = spec.task.compute_margins(plain_logits);
    if spec.task == Task::Multiclass {
        margins.sort_by(|left, right| right.total_cmp(left));
        return margins[0] - margins[1] <= RESOLUTION
            || verdict.label == Prediction::from_logits(spec, plain_logits.into()).label;
    }
    let accepted_findings = [-RESOLUTION, 0.0, RESOLUTION].map(|offset| {
        Prediction::from_logits(spec, margins.iter().map(|margin| margin + offset).collect()).findings
    });
    spec.get_finding_labels().iter().all(|label| {
        accepted_findings.iter().any(|findings| findings.get(label) == verdict.findings.get(label))
    })
}

/// Whether two vectors of logits predict the same label.
pub fn have_same_label(spec: &OutputSpec, first: &[f64], second: &[f64]) -> bool {
    Prediction::from_logits(spec, first.into()).label == Prediction::from_logits(spec, second.into()).label
}

/// Returns the Chebyshev distance between two vectors.
pub fn compute_max_abs_difference(first: &[f64], second: &[f64]) -> f64 {
    first.iter().zip(second).map(|(left, right)| (left - right).abs()).max_by(f64::total_cmp).unwrap_or(0.0)
}
