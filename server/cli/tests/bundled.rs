//! The bundled models on their whole test splits, where the full data sets are present.

mod common;

use common::*;

/// Scores all images in plaintext and `encrypted_count` of them encrypted, and checks each metric's minimum.
fn assert_metrics_at_least(
    model: &str,
    dataset_name: &str,
    encrypted_count: usize,
    min_metrics: &[(&str, f64)],
) {
    let Some(data) = find_data(dataset_name) else { return };
    let eval = ["eval", "--model", model, "--data", &data];
    let evaluate_subset = |flags: &[&str]| {
        run_successfully(&[&eval[..], &["--limit", &encrypted_count.to_string()], flags].concat())
    };
    let report = evaluate_subset(&["--singly"]);
    assert!(report["images"] == encrypted_count && report["matching"] == encrypted_count, "{report}");
    if ["pneumonia-28", "modality"].contains(&model) {
        let cohort_report = evaluate_subset(&[]);
        assert_eq!(cohort_report["in_cohorts"], encrypted_count, "{cohort_report}");
        assert_eq!(cohort_report["matching"], encrypted_count, "{cohort_report}");
    }
    let plain_report = run_successfully(&[&eval[..], &["--plain"]].concat());
    let is_fully_encrypted = plain_report["images"] == encrypted_count;
    let metrics = if is_fully_encrypted { &report["encrypted"] } else { &plain_report["plain"] };
    for &(metric, minimum) in min_metrics {
        assert!(parse_number(&metrics[metric]) >= minimum, "{metric} is below {minimum}: {metrics}");
    }
}

#[test]
fn pneumonia_28_matches_plaintext_on_all_624_test_xrays() {
    assert_metrics_at_least("pneumonia-28", "pneumonia", 624, &[("accuracy", 0.905), ("auc", 0.965)]);
}

#[test]
fn modality_reaches_its_documented_accuracy() {
    assert_metrics_at_least("modality", "medical_mnist_28.npz", 1000, &[("accuracy", 0.998)]);
}

#[test]
fn pneumonia_reaches_its_documented_accuracy() {
    assert_metrics_at_least("pneumonia", "pneumonia", 40, &[("accuracy", 0.93), ("auc", 0.975)]);
}

#[test]
fn pneumonia_keys_are_at_most_30_mb() {
    assert!(run_successfully(&["inspect", "pneumonia"])["key_bytes"].as_u64().unwrap() <= 30_000_000);
}

#[test]
fn chest14_reaches_its_documented_auc() {
    assert_metrics_at_least("chest14", "nih_64.npz", 40, &[("auc", 0.714)]);
}

#[test]
fn digits_reaches_its_documented_accuracy() {
    assert_metrics_at_least("digits", "mnist.npz", 40, &[("accuracy", 0.995)]);
}

#[test]
fn every_model_with_an_age_range_has_test_metrics() {
    let listing = run_successfully(&["models"]);
    let cards = listing["models"].as_array().unwrap().iter().map(|model| &model["description"]["card"]);
    let measured_label_counts: Vec<_> = cards
        .filter(|card| card["ages"].is_array())
        .map(|card| card["measured"].as_array().unwrap().len())
        .collect();
    assert_eq!(measured_label_counts, [2, 2, 14]);
}
