//! Networks exported by PyTorch (`e2e/pytorch/export.py`), compared with PyTorch's own logits.

mod common;

use common::*;
use serde_json::Value;

const FIXTURES: &str = "e2e/pytorch/fixtures";
const EXPORTERS: [&str; 2] = ["dynamo", "legacy"];
const DIGIT_LABELS: &str = "0,1,2,3,4,5,6,7,8,9";

fn read_fixture(name: &str) -> Vec<u8> {
    std::fs::read(get_project_root().join(FIXTURES).join(name)).unwrap()
}

fn read_test_case(network_name: &str) -> Value {
    serde_json::from_slice::<Value>(&read_fixture("cases.json")).unwrap()[network_name].take()
}

fn import_network(network_name: &str, exporter: &str, output_path: &str, extra_flags: &[&str]) -> Value {
    let test_case = read_test_case(network_name);
    let flags: Vec<_> = test_case["flags"].as_array().unwrap().iter().filter_map(Value::as_str).collect();
    let file = format!("{FIXTURES}/{network_name}.{exporter}.onnx");
    run_successfully(&[&["import", &file, "--out", output_path], &flags[..], extra_flags].concat())
}

fn assert_matches_pytorch(network_name: &str, flags: &[&str]) {
    let test_case = read_test_case(network_name);
    let expected = test_case["logits"].as_object().unwrap();
    let files: Vec<_> = expected.keys().map(|image| format!("{FIXTURES}/{image}")).collect();
    let (succeeded, rows) =
        run_json(&[&["predict"], flags, &files.iter().map(String::as_str).collect::<Vec<_>>()].concat());
    assert!(succeeded && rows.len() == files.len(), "{rows:?}");
    for (row, expected_logits) in rows.iter().zip(expected.values()) {
        assert_logits_match(&row["logits"], expected_logits);
    }
}

/// Asserts that `import` fails with each of `expected_fragments` in its message, and writes no model.
#[track_caller]
fn assert_import_fails(file: &str, labels: &str, expected_fragments: &[&str]) {
    let directory = TempDirectory::new();
    let model = directory.path("model");
    let message = get_failure_message(&["import", file, "--labels", labels, "--out", &model]);
    assert!(expected_fragments.iter().all(|fragment| message.contains(fragment)), "{message}");
    assert!(!std::fs::exists(&model).unwrap());
}

#[track_caller]
fn assert_both_exports_fail(network_name: &str, expected_fragments: &[&str]) {
    for exporter in EXPORTERS {
        assert_import_fails(
            &format!("{FIXTURES}/{network_name}.{exporter}.onnx"),
            DIGIT_LABELS,
            expected_fragments,
        );
    }
}

/// Imports LeNet with `weights` as its external data file, or with no such file.
#[track_caller]
fn assert_external_data_is_rejected(weights: Option<&[u8]>, expected_fragments: &[&str]) {
    let directory = TempDirectory::new();
    let file = directory.write("lenet.onnx", read_fixture("lenet.dynamo.onnx"));
    if let Some(weights) = weights {
        directory.write("lenet.dynamo.onnx.data", weights);
    }
    assert_import_fails(&file, DIGIT_LABELS, expected_fragments);
}

#[test]
fn trained_networks_match_pytorch_from_both_exporters() {
    for network_name in ["lenet", "xray128", "residual", "colour"] {
        let test_case = read_test_case(network_name);
        let logits =
            test_case["logits"].as_object().unwrap().values().flat_map(|logits| logits.as_array().unwrap());
        let logits: Vec<_> = logits.filter_map(Value::as_f64).collect();
        assert!(logits.iter().any(|&logit| logit > 5.0), "{network_name}: {logits:?}");
        assert!(logits.iter().any(|&logit| logit < -5.0), "{network_name}: {logits:?}");
        for exporter in EXPORTERS {
            let directory = TempDirectory::new();
            import_network(network_name, exporter, &directory.path("model"), &[]);
            assert_matches_pytorch(network_name, &["--model", &directory.path("model")]);
        }
    }
}

#[test]
fn xray128_is_served_within_its_key_and_memory_limits() {
    let directory = TempDirectory::new();
    let report = import_network("xray128", "dynamo", &directory.path("xray128.safetensors"), &[]);
    assert!(report["key_bytes"].as_u64().unwrap() < 30_000_000);
    let server = Server::start(&["--threads", "2", "--models", &directory.path("")]);
    // Eight clients exceed the capacity of the server's key cache.
    for _ in 0..8 {
        assert_matches_pytorch("xray128", &["--model", "xray128", "--server", &server.url]);
    }
    assert!(server.read_peak_bytes().is_none_or(|bytes| bytes < 1_000_000_000));
}

#[test]
fn every_supported_activation_is_approximated() {
    let directory = TempDirectory::new();
    for (index, digit) in [0, 1, 2, 0, 1].into_iter().enumerate() {
        directory.write(&format!("samples/{index}.png"), read_fixture(&format!("digit-{digit}.png")));
    }
    let flags = ["--approximate", "--samples", &directory.path("samples"), "--degree", "3"];
    let report = import_network("operators", "dynamo", &directory.path("model"), &flags);
    let approximation = &report["approximation"];
    let layers = approximation["layers"].as_array().unwrap();
    let functions: Vec<_> = layers.iter().filter_map(|layer| layer["function"].as_str()).collect();
    assert_eq!(functions, ["gelu", "silu", "tanh", "relu", "sigmoid"]);
    assert_eq!(approximation["agreement"], 1.0);
    assert!(approximation["accuracy_after"].is_null());
}

#[test]
fn relu_approximation_costs_lenet_under_two_percentage_points() {
    let Some(mnist) = find_data("mnist.npz") else { return };
    let directory = TempDirectory::new();
    let model = directory.path("model");
    import_network("lenet-relu", "dynamo", &model, &["--approximate", "--samples", &mnist]);
    let report = run_successfully(&["eval", "--model", &model, "--data", &mnist, "--plain"]);
    let original_accuracy = parse_number(&read_test_case("lenet-relu")["accuracy"]);
    let accuracy = parse_number(&report["plain"]["accuracy"]);
    assert!(
        original_accuracy > 0.97 && original_accuracy - accuracy < 0.02,
        "accuracy fell from {original_accuracy} to {accuracy}"
    );
    assert_eq!(
        run_successfully(&["eval", "--model", &model, "--data", &mnist, "--limit", "10"])["matching"],
        10
    );
}

#[test]
fn import_rejects_max_pooling() {
    assert_both_exports_fail("max-pooled", &["layer", "MaxPool", "average pooling"]);
}

#[test]
fn import_rejects_relu_without_approximate() {
    assert_both_exports_fail("lenet-relu", &["layer 2", "Relu", "--approximate"]);
}

#[test]
fn import_rejects_a_network_that_is_too_deep() {
    assert_both_exports_fail("deep", &["too deep from layer 30", "remove activations"]);
}

#[test]
fn import_rejects_a_wrong_label_count() {
    assert_import_fails(&format!("{FIXTURES}/lenet.legacy.onnx"), "a,b", &["10 output(s) but 2 label(s)"]);
}

#[test]
fn import_rejects_a_file_that_is_not_onnx() {
    assert_import_fails(SAMPLE, DIGIT_LABELS, &["not an ONNX file"]);
}

#[test]
fn import_rejects_a_truncated_file() {
    let directory = TempDirectory::new();
    let file = directory.write("truncated.onnx", &read_fixture("lenet.legacy.onnx")[..100_000]);
    assert_import_fails(&file, DIGIT_LABELS, &["damaged or cut off"]);
}

#[test]
fn import_rejects_missing_external_data() {
    assert_external_data_is_rejected(None, &["lenet.dynamo.onnx.data", "keep that beside"]);
}

#[test]
fn import_rejects_truncated_external_data() {
    let weights = read_fixture("lenet.dynamo.onnx.data");
    assert_external_data_is_rejected(Some(&weights[..100_000]), &["weight", "cut off"]);
}

#[test]
fn import_rejects_a_nan_weight() {
    let mut weights = read_fixture("lenet.dynamo.onnx.data");
    weights[100_000..100_004].copy_from_slice(&f32::NAN.to_le_bytes());
    assert_external_data_is_rejected(Some(&weights), &["layer 8", "not finite"]);
}
