//! Formats values for text output.

use veilray_client::Verdict;
use veilray_evaluation::Agreement;

pub const MEDICAL_NOTICE: &str =
    "Research software, not a medical device. For trouble breathing, seek urgent care, whatever the score.";

pub fn format_verdict(verdict: &Verdict) -> String {
    format!("{verdict:?}").to_lowercase()
}

pub fn format_bytes(byte_count: usize) -> String {
    indicatif::DecimalBytes(byte_count as u64).to_string()
}

pub fn format_percent(fraction: f64) -> String {
    format!("{:.2}%", 100.0 * fraction)
}

/// Four decimal places, or a dash for a metric that is undefined.
pub fn format_metric(value: Option<f64>) -> String {
    value.map_or("-".into(), |value| format!("{value:.4}"))
}

pub fn format_agreement(agreement: &Agreement, result_count: usize) -> String {
    let Agreement { label_agreement, max_logit_error, match_count } = agreement;
    let error = max_logit_error.map(|error| format!("; largest logit error {error:.4}")).unwrap_or_default();
    format!(
        "{match_count} of {result_count} match plain{error}; labels agree on {}",
        format_percent(*label_agreement)
    )
}

/// Replaces control characters, with which a file name or a server's message could rewrite the terminal.
pub fn replace_control_characters(text: &str) -> String {
    text.replace(char::is_control, "?")
}
