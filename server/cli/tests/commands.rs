//! `predict`, `bench`, `inspect` and `models`, as a user runs them.

mod common;

use common::images::read_sample;
use common::*;
use image::{GrayImage, Luma};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

#[test]
fn predictions_agree_in_plaintext_in_process_and_over_http() {
    let server = Server::start(&[]);
    let directory = TempDirectory::new();
    let noise_image = directory.path("noise.png");
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    GrayImage::from_fn(300, 200, |_, _| Luma([rng.random()])).save(&noise_image).unwrap();
    for (file, model) in [(SAMPLE, "pneumonia-28"), (&noise_image, "modality")] {
        let plain = run_successfully(&["predict", file, "--age=3", "--model", model, "--plain"]);
        for flags in [&[][..], &["--server", &server.url]] {
            let encrypted =
                run_successfully(&[&["predict", file, "--age=3", "--model", model], flags].concat());
            assert_logits_match(&encrypted["logits"], &plain["logits"]);
            for key in ["file", "label", "verdict"] {
                assert!(encrypted[key].is_string() && encrypted[key] == plain[key], "{key}: {encrypted}");
            }
        }
    }
}

#[test]
fn invalid_file_fails_only_its_own_row() {
    let server = Server::start(&[]);
    let directory = TempDirectory::new();
    let [white, black] = [255, 0].map(|intensity| {
        let path = directory.path(&format!("{intensity}.png"));
        GrayImage::from_pixel(99, 99, Luma([intensity])).save(&path).unwrap();
        path
    });
    let truncated = directory.write("truncated.png", &read_sample()[..2000]);
    let files = ["README.md", "missing.png", &white, &black, &truncated, SAMPLE];
    for flags in [&["--plain"][..], &[], &["--server", &server.url]] {
        let (succeeded, rows) =
            run_json(&[&["predict", "--model=pneumonia-28", "--age=3"], &files[..], flags].concat());
        let codes: Vec<_> = rows.iter().map(get_error_code).collect();
        assert_eq!(
            codes,
            ["not_an_image", "unreadable_file", "blank_image", "blank_image", "damaged_image", ""]
        );
        assert!(!succeeded);
        assert!(rows[..5].iter().all(|row| row.get("label").is_none()));
        assert_eq!(rows[5]["label"], "NORMAL");
    }
}

#[test]
fn unknown_model_error_lists_the_bundled_models() {
    let message = get_failure_message(&["predict", SAMPLE, "--model", "lungs"]);
    assert!(message.contains("nor a bundled model (pneumonia-28"), "{message}");
}

#[test]
fn predict_rejects_a_file_that_is_not_a_model() {
    let message = get_failure_message(&["predict", SAMPLE, "--model", SAMPLE]);
    assert!(message.contains("not a Veilray model"), "{message}");
}

#[test]
fn predict_reports_a_model_that_the_server_lacks() {
    let server = Server::start(&["--only", "pneumonia-28"]);
    let message = get_failure_message(&["predict", SAMPLE, "--model", "lungs", "--server", &server.url]);
    assert!(message.contains("no such model"), "{message}");
}

#[test]
fn serve_reports_an_address_in_use() {
    let server = Server::start(&["--only", "pneumonia-28"]);
    let message = get_failure_message(&["serve", "--bind", server.url.trim_start_matches("http://")]);
    assert!(message.contains("cannot listen"), "{message}");
}

#[test]
fn bench_inspect_and_models_report_the_same_sizes() {
    let benchmark = run_successfully(&["bench", "--model", "pneumonia-28", "--threads", "1", "--batch", "3"]);
    assert_eq!(benchmark["threads"], 1);
    assert_eq!(benchmark["images"], 3);
    assert!(parse_number(&benchmark["max_logit_error"]) < 0.01);
    let inspection = run_successfully(&["inspect", "pneumonia-28"]);
    let listing = run_successfully(&["models"]);
    for key in ["key_bytes", "query_bytes", "answer_bytes"] {
        assert_eq!(inspection[key], listing["models"][0][key]);
        assert!(
            (1.0..1.01).contains(&(parse_number(&benchmark[key]) / parse_number(&inspection[key]))),
            "{key}"
        );
    }
}

#[test]
fn inspect_reports_shape_level_and_key_switches_of_each_layer() {
    let inspection = run_successfully(&["inspect", "pneumonia-28"]);
    let layers = inspection["layers"].as_array().unwrap();
    let join_column = |key: &str| layers.iter().map(|layer| layer[key].to_string()).collect::<String>();
    assert_eq!(join_column("shape"), "[4,8,8][4,8,8][64,1,1][64,1,1][2,1,1]");
    assert_eq!(join_column("level"), "65432");
    let key_switch_count: u64 = layers.iter().map(|layer| layer["key_switches"].as_u64().unwrap()).sum();
    assert_eq!(inspection["key_switches"], key_switch_count);
}
