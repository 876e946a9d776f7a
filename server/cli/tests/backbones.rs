//! Frozen backbones. Their weights total 650 MB, so they are downloaded only where the full data sets are present.

mod common;

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;

use common::synthetic::create_class_directories;
use common::*;
use serde_json::Value;
use veilray_backbone::FeatureExtractor;
use veilray_evaluation::compute_max_abs_difference;
use veilray_protocol::{BackboneKind, Digest};

const WEIGHTS_CACHE: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/backbones");

/// Compares the pooled features of a sinusoidal image with timm's, at two image sizes.
fn assert_features_match_timm(kind: BackboneKind, repository: &str) {
    let weights_path = Path::new(WEIGHTS_CACHE).join(repository).join("model.safetensors");
    let extractor = FeatureExtractor::load(kind, &weights_path).unwrap();
    let reference_file = std::fs::read(get_project_root().join("e2e/timm/features.json")).unwrap();
    let reference: Value = serde_json::from_slice(&reference_file).unwrap();
    for side in [75, 224] {
        let compute_pixel =
            |index: i32| ((f64::from(index) * 0.11).sin() + (f64::from(index / side) * 0.23).sin()) as f32;
        let pixels: Vec<_> = (0..3 * side * side).map(compute_pixel).collect();
        let actual: Vec<_> =
            extractor.compute_pooled_features(&[&pixels]).remove(0).into_iter().map(f64::from).collect();
        let expected: Vec<_> =
            reference[kind.as_str()][side.to_string()].as_array().unwrap().iter().map(parse_number).collect();
        assert_eq!(actual.len(), expected.len());
        let max_error = compute_max_abs_difference(&actual, &expected);
        assert!(max_error < 1e-3, "side {side}: {max_error}");
    }
}

fn assert_served_head_matches_plaintext(directory: &TempDirectory, model: &str) {
    let cache = directory.path("cache");
    let image = directory.path("data/test/Band/70.png");
    let predict = ["predict", &image, "--weights", WEIGHTS_CACHE, "--cache", &cache];
    let server = Server::start(&["--models", &directory.path("models"), "--only", "head"]);
    let served = run_successfully(&[&predict[..], &["--model", "head", "--server", &server.url]].concat());
    let plain = run_successfully(&[&predict[..], &["--model", model, "--plain"]].concat());
    assert_logits_match(&served["logits"], &plain["logits"]);
    assert_eq!(served["label"], "Band");
    assert!(!std::fs::exists(&cache).unwrap(), "predict must not cache features");
}

fn assert_eval_recomputes_corrupt_cache_entry(directory: &TempDirectory, model: &str) {
    let cache = directory.path("cache");
    let data = directory.path("data");
    let eval = ["eval", "--data", &data, "--model", model, "--weights", WEIGHTS_CACHE, "--cache", &cache];
    let first_report = run_successfully(&eval);
    assert_eq!(first_report["matching"], 20);
    let cache_entries: Vec<_> = std::fs::read_dir(format!("{cache}/features")).unwrap().collect();
    assert_eq!(cache_entries.len(), 20);
    std::fs::write(cache_entries[0].as_ref().unwrap().path(), "corrupt").unwrap();
    let second_report = run_successfully(&eval);
    assert!(
        (parse_number(&second_report["plain"]["loss"]) - parse_number(&first_report["plain"]["loss"])).abs()
            < 1e-4
    );
}

/// Trains one head on the backbone `kind`, which downloads its weights, and runs every check that needs them.
fn verify_backbone(kind: BackboneKind, repository: &str) {
    let Some(_) = find_data("pneumonia") else { return };
    let directory = create_class_directories();
    let data = directory.path("data");
    let model = directory.path("models/head.safetensors");
    let architecture =
        directory.write("head.toml", "size = 96\nlayers = [{ kind = 'norm' }]\n[training]\nrate = 0.001\n");
    let flags = ["--backbone", kind.as_str(), "--arch", &architecture, "--cache", WEIGHTS_CACHE];
    let (succeeded, rows) = run_json(&[&["train", "--data", &data, "--out", &model], &flags[..]].concat());
    let error = &rows[0]["error"];
    if error["code"] == "download_failed" && !error["message"].to_string().contains("BLAKE3") {
        return skip_test(error["message"].as_str().unwrap());
    }
    assert!(succeeded && rows[0]["validation"]["auc"] == 1.0, "{rows:?}");

    assert_features_match_timm(kind, repository);
    assert_served_head_matches_plaintext(&directory, &model);
    assert_eval_recomputes_corrupt_cache_entry(&directory, &model);
}

/// Runs `train` with its cache in `directory`, and returns the error message.
fn get_training_failure(directory: &TempDirectory, flags: &[&str]) -> String {
    let train = ["train", "--data", &directory.path("data"), "--out", &directory.path("model")];
    get_failure_message(&[&train[..], &["--cache", &directory.path("cache")], flags].concat())
}

#[test]
fn resnet50_matches_timm_and_its_head_is_served_encrypted() {
    verify_backbone(BackboneKind::Resnet50, "resnet50.a1_in1k");
}

#[test]
fn vgg16_matches_timm_and_its_head_is_served_encrypted() {
    verify_backbone(BackboneKind::Vgg16, "vgg16.tv_in1k");
}

#[test]
fn failed_download_is_reported_and_leaves_no_file() {
    let directory = create_class_directories();
    let hub = Server::start(&["--only", "digits"]);
    let message = get_training_failure(&directory, &["--backbone", "vgg16", "--hub", &hub.url]);
    assert!(message.contains("cannot get timm/vgg16.tv_in1k"), "{message}");
    assert!(!std::fs::exists(directory.path("cache/vgg16.tv_in1k/model.safetensors")).unwrap());
}

#[test]
fn weights_file_of_another_network_is_rejected() {
    let directory = create_class_directories();
    for file in [SAMPLE, "server/cli/models/digits.safetensors"] {
        let message = get_training_failure(&directory, &["--backbone", "vgg16", "--weights", file]);
        assert!(message.contains("not vgg16's safetensors file"), "{message}");
    }
}

#[test]
fn download_with_another_hash_is_rejected_and_leaves_no_file() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let hub_url = format!("http://{}", listener.local_addr().unwrap());
    let hub = std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        let lines = BufReader::new(&stream).lines().map(Result::unwrap);
        let request_head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nother").unwrap();
        request_head
    });
    let directory = create_class_directories();
    let message = get_training_failure(&directory, &["--backbone", "resnet50", "--hub", &hub_url]);

    let expected = format!("BLAKE3 hash {}, expected 03ac9df7", Digest::hash_bytes(b"other"));
    assert!(message.contains(&expected), "{message}");
    assert_eq!(std::fs::read_dir(directory.path("cache/resnet50.a1_in1k")).unwrap().count(), 0);
    assert!(hub.join().unwrap()[0].contains("/resolve/767268603ca0cb0bfe326fa87277f19c419566ef/"));
}
