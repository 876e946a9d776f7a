use serde::Deserialize;
use serde_json::Value;

use super::*;

/// A case from `e2e/sklearn/metrics.py`.
#[derive(Deserialize)]
struct ReferenceCase {
    given: ReferenceInput,
    /// scikit-learn's values, keyed by JSON pointer.
    expected: BTreeMap<String, f64>,
}

#[derive(Deserialize)]
struct ReferenceInput {
    task: Task,
    logits: Vec<Option<Vec<f64>>>,
    targets: Vec<Vec<usize>>,
}

fn create_output_spec(task: Task, label_count: usize) -> OutputSpec {
    OutputSpec {
        task,
        labels: (0..label_count).map(|index| index.to_string()).collect(),
        thresholds: vec![0.5; task.get_threshold_count(label_count)],
    }
}

#[test]
fn metrics_match_scikit_learn() {
    let cases: Vec<ReferenceCase> =
        serde_json::from_str(include_str!("../../../../e2e/sklearn/metrics.json")).unwrap();
    for ReferenceCase { given: ReferenceInput { task, logits, targets }, expected } in cases {
        let spec = create_output_spec(task, logits[0].as_ref().unwrap().len());
        let metrics = Metrics::new(&spec, &logits, &targets);
        let mut json = serde_json::to_value(&metrics).unwrap();
        json["baseline"] = serde_json::to_value(metrics.compute_baseline(task)).unwrap();
        assert!(expected.len() > 20);
        for (pointer, expected) in expected {
            let actual = json.pointer(&pointer).and_then(Value::as_f64).expect(&pointer);
            assert!((actual - expected).abs() < 1e-9, "{task:?} {pointer}: {actual} != {expected}");
        }
    }
}

#[test]
fn accuracy_interval_matches_the_binomial_interval() {
    let logits: Vec<_> = (0..1600).map(|index| Some(vec![if index % 5 == 0 { -1.0 } else { 1.0 }])).collect();
    let metrics = Metrics::new(&create_output_spec(Task::Binary, 2), &logits, &[[1]; 1600]);
    // 0.8 +- 1.96 * sqrt(0.8 * 0.2 / 1600)
    let [lower, upper] = metrics.confidence_intervals["accuracy"];
    assert!((lower - 0.7804).abs() < 0.004 && (upper - 0.8196).abs() < 0.004, "{lower} to {upper}");
}

#[test]
fn auc_is_undefined_with_one_class() {
    let logits = [Some(vec![-1.0]), Some(vec![1.0])];
    let summary = SummaryMetrics::new(&create_output_spec(Task::Binary, 2), &logits, &[[1], [1]]);
    assert_eq!(summary.binary.auc, None);
}

#[test]
fn image_without_logits_counts_as_incorrect() {
    let logits = [Some(vec![-1.0]), Some(vec![1.0]), Some(vec![2.0]), Some(vec![3.0]), None];
    let summary =
        SummaryMetrics::new(&create_output_spec(Task::Binary, 2), &logits, &[[0], [0], [1], [1], [1]]);
    assert_eq!(summary.accuracy, 0.6);
    assert_eq!(summary.binary.recall, 2.0 / 3.0);
    assert_eq!(summary.binary.auc, Some(2.0 / 3.0));
}
