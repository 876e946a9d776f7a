//! Orders and matches class labels, and infers a task from them.

use std::collections::BTreeSet;

use veilray_protocol::{InputSpec, ModelCard, ModelMetadata, Task};

use crate::text::{normalise_text, parse_boolean, simplify_name};

const NO_FINDING_LABELS: [&str; 7] = ["normal", "negative", "healthy", "benign", "no", "none", "nofinding"];

/// Whether `label` is a conventional name for the absence of a finding.
pub fn is_no_finding(label: &str) -> bool {
    NO_FINDING_LABELS.contains(&simplify_name(label).as_str())
}

/// Returns one label for each class in `names`, with any negative class ("normal", false) first.
///
/// Names that differ only in case or Unicode form are merged. If all names are Booleans, so are those of equal value.
pub fn order_labels(mut names: Vec<String>) -> Vec<String> {
    if names.iter().all(|name| parse_boolean(name).is_some()) {
        names.sort_by_key(|name| parse_boolean(name));
        names.dedup_by_key(|name| parse_boolean(name));
    } else {
        let mut seen_keys = BTreeSet::new();
        names.retain(|name| seen_keys.insert(normalise_text(name)));
        names.sort_by_key(|name| !is_no_finding(name));
    }
    names
}

/// Returns the index in `labels` of the class `name`, under the equivalences of [`order_labels`].
pub fn find_label(labels: &[String], name: &str) -> Option<usize> {
    let find_normalised = || {
        let key = normalise_text(name);
        labels.iter().position(|label| normalise_text(label) == key)
    };
    let find_boolean = || {
        let values: Vec<_> = labels.iter().map(|label| parse_boolean(label)).collect::<Option<_>>()?;
        values.iter().position(|&value| Some(value) == parse_boolean(name))
    };
    labels.iter().position(|label| label == name).or_else(find_normalised).or_else(find_boolean)
}

/// Infers the task of a model with `output_count` outputs.
///
/// Two outputs are a binary task only if the second label is clearly the positive class, since a wrong guess would
/// invert the verdicts.
pub fn infer_task(labels: &[String], output_count: usize) -> Task {
    let is_second_positive = match labels {
        [first, second] => {
            is_no_finding(first)
                || (parse_boolean(first) == Some(false) && parse_boolean(second) == Some(true))
        }
        _ => false,
    };
    let is_binary = output_count == 1 || (output_count == 2 && is_second_positive);
    if is_binary { Task::Binary } else { Task::Multiclass }
}

/// Returns metadata in which every decision threshold is 0.5.
pub fn create_metadata(input: InputSpec, task: Task, labels: Vec<String>, card: ModelCard) -> ModelMetadata {
    let thresholds = vec![0.5; task.get_threshold_count(labels.len())];
    ModelMetadata { input, task, labels, thresholds, card }
}
