//! `fit --model`: a new last layer, fitted on encrypted features.

mod common;

use common::synthetic::{create_class_directories, draw_bands};
use common::*;
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use veilray_client::ImageInput;
use veilray_client::regression::FitOptions;
use veilray_datasets::{Dataset, DatasetSpec, Split};
use veilray_regression::{BaseModel, HeadDataset, InProcessTransport};

/// Draws 20 images in each of three classes, and returns their directory's path.
fn draw_head_dataset(directory: &TempDirectory) -> String {
    let mut rng = ChaCha8Rng::seed_from_u64(3);
    let classes = [("vertical", [true, false]), ("horizontal", [false, true]), ("both", [true; 2])];
    for (index, (class, bands)) in classes.repeat(20).into_iter().enumerate() {
        draw_bands(&directory.path(&format!("head-data/{class}/{index}.png")), bands, &mut rng);
    }
    directory.path("head-data")
}

/// Returns the test accuracy of a head that is fitted on plaintext features of `pneumonia-28`.
fn measure_plaintext_head_accuracy(data: &str) -> f64 {
    let model = read_bundled_model("pneumonia-28");
    let feature_model = model.to_feature_model().unwrap();
    let metadata = model.metadata();
    let dataset =
        Dataset::open(&DatasetSpec { path: data.into(), ..DatasetSpec::default() }, Split::All).unwrap();
    let features = dataset.examples.iter().enumerate().filter_map(|(image_index, example)| {
        let image = example.load_image(metadata.input.colour).unwrap();
        let input = ImageInput::new(&image, None)
            .preprocess_without_age_check(&metadata.input, model.ood_detector())
            .ok()?;
        Some((image_index, feature_model.network().forward(&input)))
    });
    let base = BaseModel {
        name: String::new(),
        digest: String::new(),
        feature_count: feature_model.network().output_count(),
    };
    let head_dataset = HeadDataset::new(&dataset, &metadata.to_output_spec(), 0).unwrap();
    let split = head_dataset.split_features(base, features.collect());
    let options = FitOptions { epoch_count: 100, l2_penalty: 0.03 };
    let (_, report) = split.fit_model(&InProcessTransport::default(), options, &()).unwrap();
    report.plain.metrics.accuracy
}

#[test]
fn head_requires_allow_features_learns_new_classes_and_is_bound_to_its_base_model() {
    let directory = create_class_directories();
    let base_model = directory.path("models/band.safetensors");
    run_successfully(&["train", "--data", &directory.path("data"), "--epochs", "30", "--out", &base_model]);
    let head = directory.path("head.json");
    let head_data = draw_head_dataset(&directory);
    let fit = ["fit", &head_data, "--model", "band", "--out", &head, "--epochs", "20"];
    let server_flags = ["--models", &directory.path("models"), "--only", "band"];

    let default_server = Server::start(&server_flags);
    let message = get_failure_message(&[&fit[..], &["--server", &default_server.url]].concat());
    assert!(message.contains("owner does not allow"), "{message}");

    let feature_server = Server::start(&[&server_flags[..], &["--allow-features", "band"]].concat());
    let report = run_successfully(&[&fit[..], &["--server", &feature_server.url]].concat());
    assert_eq!(report["encrypted"]["accuracy"], 1.0, "{report}");
    assert!(report["rows"] == 48 && report["unadapted"].is_null(), "{report}");
    assert!(feature_server.fetch_metrics().contains("veilray_key_bytes 0\n"));

    let image = directory.path("data/test/normal/75.png");
    let run_predict =
        |flags: &[&str]| run_json(&[&["predict", &image, "--model", &head], flags].concat()).1.remove(0);
    let served = run_predict(&["--server", &feature_server.url]);
    let plain = run_predict(&["--base", &base_model, "--plain"]);
    assert_logits_match(&served["logits"], &plain["logits"]);
    assert_eq!(served["label"], "horizontal");
    assert_eq!(get_error_code(&run_predict(&["--base", "digits"])), "model_mismatch");
}

#[test]
fn serve_rejects_allow_features_for_a_verdict_only_model() {
    let flags = ["--only", "digits", "--allow-features", "digits", "--verdict-only", "digits"];
    let message = get_failure_message(&[&["serve", "--bind", "127.0.0.1:0"], &flags[..]].concat());
    assert!(message.contains("would give away the scores"), "{message}");
}

/// The official test split has a distribution shift: more of its X-rays are normal, and those score higher.
#[test]
fn head_on_500_encrypted_xrays_matches_plaintext_and_outperforms_the_base_model() {
    let Some(data) = find_data("pneumonia/test") else { return };
    let directory = TempDirectory::new();
    let report =
        run_successfully(&["fit", &data, "--model", "pneumonia-28", "--out", &directory.path("head.json")]);
    let accuracy = parse_number(&report["encrypted"]["accuracy"]);
    assert!(parse_number(&report["rows"]) >= 490.0, "{report}");
    assert!((accuracy - measure_plaintext_head_accuracy(&data)).abs() <= 0.01, "{report}");
    assert!(accuracy > parse_number(&report["unadapted"]["accuracy"]), "{report}");
}
