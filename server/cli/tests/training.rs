//! `train` and `eval`, on small synthetic data sets.

mod common;

use std::process::Stdio;

use common::synthetic::{create_class_directories, draw_bands};
use common::*;
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use serde_json::Value;

/// Draws 200 images, and returns their CSV table in NIH's layout. One label is HTML markup.
fn draw_multi_label_dataset(directory: &TempDirectory) -> String {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let mut csv = String::from("Image Index,Finding Labels,Patient ID,Patient Gender\n");
    for index in 0..200 {
        draw_bands(&directory.path(&format!("images/{index}.png")), [index & 1 > 0, index & 2 > 0], &mut rng);
        let labels = ["No Finding", "Down", "<b>", "Down|<b>"][index % 4];
        csv += &format!("{index}.png,{labels},{},{}\n", index / 4, ["F", "M"][index / 4 % 2]);
    }
    csv
}

#[test]
fn training_depends_on_seed_but_not_thread_count_and_its_model_runs_encrypted() {
    let directory = create_class_directories();
    let data = directory.path("data");
    let model = directory.path("band.safetensors");
    let train_model = |seed, thread_count| {
        let flags = ["--epochs", "30", "--seed", seed, "--threads", thread_count];
        let report = run_successfully(&[&["train", "--data", &data, "--out", &model], &flags[..]].concat());
        assert!(report["validation_images"] == 14 && report["validation"]["accuracy"] == 1.0, "{report}");
        std::fs::read(&model).unwrap()
    };
    let first_model_bytes = train_model("1", "1");
    assert!(first_model_bytes != train_model("2", "1"));
    assert!(first_model_bytes == train_model("1", "3"));
    let report = run_successfully(&["eval", "--model", &model, "--data", &data, "--limit", "6"]);
    assert!(
        report["images"] == 6 && report["matching"] == 6 && report["encrypted"]["auc"] == 1.0,
        "{report}"
    );
    // "normal" sorts after "Band", and must still be the negative class.
    let row = run_successfully(&["predict", &directory.path("data/test/Band/70.png"), "--model", &model]);
    assert!(row["label"] == "Band" && row["verdict"] == "positive", "{row}");
}

#[test]
fn eval_rejects_a_class_that_the_model_lacks() {
    let directory = create_class_directories();
    let message = get_failure_message(&["eval", "--data", &directory.path("data")]);
    assert!(message.contains("class \"Band\" is not one of the labels"), "{message}");
}

#[test]
fn killed_run_resumes_from_its_checkpoint_to_an_identical_model() {
    let directory = create_class_directories();
    let data = directory.path("data");
    let expected_model = directory.path("uninterrupted");
    let resumed_model = directory.path("resumed");
    let build_args = |epoch_count, model| ["train", "--data", &data, "--epochs", epoch_count, "--out", model];
    let checkpoint = format!("{resumed_model}.1.checkpoint");
    let mut child = build_command(&build_args("150", &resumed_model)).stdout(Stdio::null()).spawn().unwrap();
    while !std::fs::exists(&checkpoint).unwrap() {
        assert!(child.try_wait().unwrap().is_none());
        std::thread::yield_now();
    }
    child.kill().unwrap();
    child.wait().unwrap();
    let message = get_failure_message(&build_args("151", &resumed_model));
    assert!(message.contains("other data or settings"), "{message}");
    for model in [&expected_model, &resumed_model] {
        run_successfully(&build_args("150", model));
    }
    assert!(std::fs::read(&expected_model).unwrap() == std::fs::read(&resumed_model).unwrap());
    assert!(!std::fs::exists(checkpoint).unwrap());
}

#[test]
fn folds_and_early_stopping_are_reported() {
    let directory = create_class_directories();
    let architecture = directory.write("frozen.toml", "size = 4\nlayers = []\n[training]\nrate = 0\n");
    let train = ["train", "--data", &directory.path("data"), "--out", &directory.path("model")];
    let report = run_successfully(
        &[&train[..], &["--arch", &architecture, "--folds", "5", "--patience", "3"]].concat(),
    );
    assert_eq!(report["folds"].as_array().unwrap().len(), 5, "{report}");
    assert_eq!(report["validation_images"], 28);
    assert_eq!(report["epochs"], 4);
}

#[test]
fn train_rejects_an_invalid_architecture() {
    let directory = create_class_directories();
    let data = directory.path("data");
    let model = directory.path("model");
    for (layers, expected) in [
        (r#"{ kind = "max_pool" }"#, "line 2"),
        (r#"{ kind = "convolution", channels = 2, kernel = 9 }"#, "layer 1 (convolution) has a window"),
        (r#"{ kind = "add", name = "skip" }"#, "no mark before it"),
        (&r#"{ kind = "activation" },"#.repeat(14), "too deep"),
    ] {
        let architecture = directory.write("arch.toml", format!("size = 8\nlayers = [{layers}]"));
        let message =
            get_failure_message(&["train", "--data", &data, "--arch", &architecture, "--out", &model]);
        assert!(message.contains(expected), "{layers}: {message}");
    }
}

#[test]
fn train_names_a_file_that_is_not_an_image() {
    let directory = create_class_directories();
    let file = directory.write("data/train/Band/notes.png", "not an image");
    let message =
        get_failure_message(&["train", "--data", &directory.path("data"), "--out", &directory.path("model")]);
    assert!(message.starts_with(&file), "{message}");
}

#[test]
fn train_does_not_overwrite_a_file_that_is_not_a_model() {
    let directory = create_class_directories();
    let file = directory.write("notes.txt", "not a model");
    let message = get_failure_message(&["train", "--data", &directory.path("data"), "--out", &file]);
    assert!(message.contains("is not a model"), "{message}");
    assert_eq!(std::fs::read(file).unwrap(), b"not a model");
}

fn assert_html_is_escaped_and_self_contained(path: &str) {
    let html = std::fs::read_to_string(path).unwrap();
    assert!(html.contains("&lt;b&gt;") && !html.contains("<b>"));
    assert!(!html.contains("src="));
    assert_eq!(html.matches("<svg").count(), 4);
}

/// Evaluates `model` in plaintext on the table `csv`, and returns the report or the error.
fn evaluate_table(directory: &TempDirectory, model: &str, csv: &str) -> Value {
    let table = directory.write("labels.csv", csv);
    run_json(&["eval", "--model", model, "--plain", "--data", &table, "--test-share", "0.2"]).1.remove(0)
}

fn assert_invalid_rows_are_named(directory: &TempDirectory, model: &str, csv: &str) {
    for (row, expected) in [
        ("missing.png,Down,1,F", "no image \"missing.png\""),
        ("0.png,Down,1,F", "also on row 2"),
        ("0.png,Down,<b>,1,F", "more cells"),
    ] {
        let report = evaluate_table(directory, model, &format!("{csv}{row}\n"));
        let message = report["error"]["message"].as_str().unwrap_or_default();
        assert!(message.contains("row 202") && message.contains(expected), "{report}");
    }
}

#[test]
fn csv_table_trains_a_multi_label_model_and_eval_reports_each_group() {
    let directory = TempDirectory::new();
    let csv = draw_multi_label_dataset(&directory);
    let model = directory.path("model");
    let html_path = directory.path("report.html");
    let data_flags = ["--data", &directory.write("labels.csv", &csv), "--test-share", "0.2"];
    let training_report =
        run_successfully(&[&["train", "--epochs", "60", "--out", &model], &data_flags[..]].concat());
    let parse_count = |value: &Value| value.as_u64().unwrap();
    assert_eq!(
        parse_count(&training_report["training_images"]) + parse_count(&training_report["validation_images"]),
        160
    );

    let eval = ["eval", "--model", &model, "--group-by", "Patient Gender", "--report", &html_path];
    let report = run_successfully(&[&eval[..], &data_flags].concat());
    assert_eq!(report["images"], 40);
    assert!(parse_number(&report["encrypted"]["hamming_loss"]) < 0.05, "{report}");
    assert_eq!(report["baseline"]["hamming_loss"], 0.5);
    assert_eq!(
        parse_count(&report["groups"]["F"]["images"]) + parse_count(&report["groups"]["M"]["images"]),
        40
    );
    assert_html_is_escaped_and_self_contained(&html_path);

    let spreadsheet_export =
        format!("\u{feff}My study;;;\r\n\r\n{};;;\r\n", csv.replace(',', " ; ").replace('\n', "\r\n"));
    assert_eq!(evaluate_table(&directory, &model, &spreadsheet_export)["plain"], report["plain"]);
    assert_invalid_rows_are_named(&directory, &model, &csv);
}
