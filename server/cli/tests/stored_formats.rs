//! Files in format 1 remain readable, and recording test metrics invalidates no key or query.

mod common;

use common::images::read_sample;
use common::synthetic::create_class_directories;
use common::*;
use serde_json::json;
use veilray_client::Keys;
use veilray_model::Model;

const FORMAT_1: &str = "server/cli/tests/fixtures/format-1";

fn read_fixture(name: &str) -> Vec<u8> {
    std::fs::read(get_project_root().join(FORMAT_1).join(name)).unwrap()
}

#[test]
fn a_format_1_key_and_answer_decrypt() {
    let result = run_successfully(&["decrypt", FORMAT_1, "--key", &format!("{FORMAT_1}/secret.key")]);
    assert_eq!(result["logits"], json!([1.132, -2.564, 4.026, 0.37, -1.82, -1.1]));
}

#[test]
fn a_format_1_query_is_evaluated() {
    let directory = TempDirectory::new();
    let mut keys = Keys::from_secret_file(&read_fixture("secret.key")).unwrap();
    let keys_path = directory.write("evaluation.keys", keys.generate_evaluation_keys().unwrap().concat());
    run_successfully(&[
        "evaluate",
        FORMAT_1,
        "--model",
        "modality",
        "--keys",
        &keys_path,
        "--out",
        &directory.path("answers"),
    ]);
    let result = run_successfully(&[
        "decrypt",
        &directory.path("answers"),
        "--key",
        &format!("{FORMAT_1}/secret.key"),
    ]);
    assert_logits_match(&result["logits"], &json!([1.132, -2.564, 4.026, 0.37, -1.82, -1.1]));
}

#[test]
fn a_format_1_query_decrypts_to_its_image() {
    let directory = TempDirectory::new();
    let query = format!("{FORMAT_1}/sample.png.query");
    let row = run_successfully(&[
        "decrypt",
        &query,
        "--key",
        &format!("{FORMAT_1}/secret.key"),
        "--out",
        &directory.path("images"),
    ]);
    let actual = image::open(row["out"].as_str().unwrap()).unwrap().to_luma8();
    let sample = veilray_imaging::decode_image(&read_sample(), veilray_protocol::Colour::Grey).unwrap();
    let expected = sample.view(Default::default()).resize(28, 28);
    assert_eq!(actual.dimensions(), (28, 28));
    assert!(
        actual
            .iter()
            .zip(expected)
            .all(|(&actual, expected)| (f32::from(actual) - 255.0 * expected).abs() < 0.6)
    );
}

#[test]
fn a_format_1_model_keeps_its_digest_and_card_when_it_is_written_again() {
    let original = Model::from_bytes(&read_fixture("pneumonia-28.safetensors")).unwrap();
    let migrated = Model::from_bytes(&original.to_bytes()).unwrap();
    assert_eq!(migrated, original);
    assert_eq!(migrated.metadata().card.test_metrics[1].false_negatives, 13);
    assert_eq!(
        migrated.clone().with_test_metrics(Vec::new()).unwrap().compute_digest(),
        original.compute_digest()
    );
    assert_eq!(
        original.compute_digest().to_string(),
        "021feeb6e8d6aac464fe7fafde86f21d33436ae3efc6b6c3895891d0698f7d91"
    );
}

/// Keys and queries are bound to these digests, so a change here invalidates the stored ones.
#[test]
fn the_bundled_plans_have_the_digests_of_format_1() {
    let list = run_successfully(&["models"]);
    let digests: Vec<&str> = list["models"]
        .as_array()
        .unwrap()
        .iter()
        .map(|model| &model["plan_digest"].as_str().unwrap()[..16])
        .collect();
    assert_eq!(
        digests,
        ["baeacb91cbb56353", "c201b324c5971fc4", "2a3e188d4a64f7ac", "e751b9c376dc7847", "49c80e27e2a26a6d"]
    );
}

#[test]
fn recording_test_metrics_keeps_keys_and_queries_valid_and_reaches_the_model_list() {
    let directory = create_class_directories();
    let model = directory.path("models/band.safetensors");
    let data = directory.path("data");
    let get_path = |name| directory.path(name);
    run_successfully(&["train", "--data", &data, "--epochs", "10", "--out", &model]);
    run_successfully(&["keygen", "--model", &model, "--out", &get_path("keys")]);
    run_successfully(&[
        "encrypt",
        &get_path("data/test/Band/70.png"),
        "--key",
        &get_path("keys/secret.key"),
        "--out",
        &get_path("queries"),
    ]);
    run_successfully(&["eval", "--model", &model, "--data", &data, "--plain", "--record"]);

    run_successfully(&[
        "evaluate",
        &get_path("queries"),
        "--model",
        &model,
        "--keys",
        &get_path("keys/evaluation.keys"),
        "--out",
        &get_path("answers"),
    ]);
    assert_eq!(
        run_successfully(&["decrypt", &get_path("answers"), "--key", &get_path("keys/secret.key")])["label"],
        "Band"
    );
    let server = Server::start(&["--models", &get_path("models"), "--only", "band"]);
    let list: serde_json::Value = serde_json::from_slice(&server.send("GET", "v1/models", &[]).1).unwrap();
    assert_eq!(list["models"][0]["description"]["card"]["measured"][1]["with"], 10);
    assert!(Model::from_bytes(&std::fs::read(&model).unwrap()).unwrap().get_validated_ranges().is_some());
}
