//! `--verdict-only`, through each command.

mod common;

use common::*;
use serde_json::{Value, json};

fn assert_matches_plaintext_verdict(row: &Value) {
    let predict = ["predict", SAMPLE, "--model=pneumonia-28", "--age=3", "--plain"];
    assert_eq!(*row, run_successfully(&[&predict[..], &["--verdict-only"]].concat()));
    assert_eq!(row["scores"], json!({}));
    assert_eq!(row["logits"], json!([]));
    assert_eq!(row["findings"], run_successfully(&predict)["findings"]);
}

#[test]
fn verdict_only_server_exposes_no_scores() {
    let server = Server::start(&["--only", "pneumonia-28,modality", "--verdict-only", "pneumonia-28"]);
    assert_matches_plaintext_verdict(&run_successfully(&[
        "predict",
        SAMPLE,
        "--age=3",
        "--server",
        &server.url,
    ]));
    assert_eq!(server.get_rejection("GET", &format!("{MODEL}~cohort/manifest"), &[]), "404 unknown_model");
    let listing: Value = serde_json::from_slice(&server.send("GET", "v1/models", &[]).1).unwrap();
    assert_eq!(listing["models"][0]["verdict_only"], false);
    assert_eq!(listing["models"][1]["verdict_only"], true);

    // Anyone with the model file can compile the plan that returns scores, so the server must reject its keys.
    let scores_manifest = fetch_manifest(&Server::start(&["--only", "pneumonia-28"]));
    let mut keys = veilray_client::Keys::generate(scores_manifest).unwrap();
    let evaluation_key = keys.generate_evaluation_key(0).unwrap();
    assert_eq!(
        server.get_rejection("PUT", &format!("{MODEL}/keys/{}/0", keys.id()), &evaluation_key),
        "400 model_mismatch"
    );
}

#[test]
fn predict_rejects_verdict_only_for_a_model_served_with_scores() {
    let server = Server::start(&["--only", "modality"]);
    let message = get_failure_message(&[
        "predict",
        SAMPLE,
        "--model",
        "modality",
        "--verdict-only",
        "--server",
        &server.url,
    ]);
    assert!(message.contains("gives this model's scores"), "{message}");
}

#[test]
fn serve_rejects_verdict_only_for_an_unknown_model() {
    let message = get_failure_message(&["serve", "--bind", "127.0.0.1:0", "--verdict-only", "pneumonia28"]);
    assert!(message.contains("no such model"), "{message}");
}

#[test]
fn file_based_commands_give_the_plaintext_verdict() {
    let directory = TempDirectory::new();
    let key_directory = directory.path("keys");
    let query_directory = directory.path("queries");
    let answer_directory = directory.path("answers");
    let public_key = directory.path("keys/public.key");
    let evaluation_keys = directory.path("keys/evaluation.keys");
    run_successfully(&["keygen", "--verdict-only", "--out", &key_directory]);
    run_successfully(&["encrypt", SAMPLE, "--age=3", "--key", &public_key, "--out", &query_directory]);
    run_successfully(&[
        "evaluate",
        &query_directory,
        "--verdict-only",
        "--keys",
        &evaluation_keys,
        "--out",
        &answer_directory,
    ]);
    let mut row =
        run_successfully(&["decrypt", &answer_directory, "--key", &directory.path("keys/secret.key")]);
    row["file"] = row.as_object_mut().unwrap().remove("image").unwrap();
    assert_matches_plaintext_verdict(&row);
}

#[test]
fn comparison_keys_are_within_their_size_limits() {
    let scores_report = run_successfully(&["bench", "--batch", "1"]);
    let verdict_report = run_successfully(&["bench", "--batch", "1", "--verdict-only"]);
    let compute_increase =
        |key: &str| verdict_report[key].as_u64().unwrap() - scores_report[key].as_u64().unwrap();
    assert!(compute_increase("key_bytes") < 30_000_000);
    assert!(compute_increase("key_memory_bytes") < 150_000_000);
    assert_eq!(verdict_report["matching"], 1);
    assert!(verdict_report["max_logit_error"].is_null());
}

#[test]
fn bundled_model_verdicts_match_plaintext() {
    for (model, dataset_name, image_count) in [
        ("pneumonia-28", "pneumonia", 12),
        ("pneumonia", "pneumonia", 6),
        ("chest14", "nih_64.npz", 3),
        ("modality", "medical_mnist_28.npz", 3),
    ] {
        let Some(data) = find_data(dataset_name) else { return };
        let limit = image_count.to_string();
        let report = run_successfully(&[
            "eval",
            "--model",
            model,
            "--data",
            &data,
            "--verdict-only",
            "--limit",
            &limit,
        ]);
        assert!(report["matching"] == image_count && report["encrypted"].is_null(), "{report}");
    }
}
