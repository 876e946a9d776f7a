//! `train --epsilon`, `audit` and `curve`.

mod common;

use common::images::encoders;
use common::synthetic::{create_class_directories, draw_bands};
use common::*;
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use serde_json::{Value, json};

/// Returns the first layer's weights, and asserts that the model stores no training history.
fn read_private_weights(path: &str) -> Vec<f32> {
    let model = veilray_model::Model::from_bytes(&std::fs::read(path).unwrap()).unwrap();
    assert!(model.history().is_empty());
    model.network().layers()[0].weights.clone()
}

fn assert_record_requires_public_test_split(directory: &TempDirectory, model: &str) {
    let data = directory.path("data");
    let eval = ["eval", "--model", model, "--record", "--data"];
    let message = get_failure_message(&[&eval[..], &[&data]].concat());
    assert!(message.contains("escape its guarantee"), "{message}");
    run_successfully(&[&eval[..], &[&data, "--test-is-public"]].concat());
    let message =
        get_failure_message(&[&eval[..], &[&directory.path("data/train"), "--test-is-public"]].concat());
    assert!(message.contains("no test part"), "{message}");
}

#[test]
fn private_model_states_its_guarantee_runs_encrypted_and_is_not_determined_by_the_seed() {
    let directory = create_class_directories();
    let data = directory.path("data");
    let model = directory.path("band.safetensors");
    let train = ["train", "--data", &data, "--epsilon", "8", "--labels", "normal,Band", "--out", &model];
    let report = run_successfully(&train);
    let expected_guarantee = json!({ "epsilon": 8.0, "delta": 1e-5, "unit": "image" });
    assert!(report["privacy"] == expected_guarantee && report["training_images"].is_null(), "{report}");
    let first_weights = read_private_weights(&model);
    run_successfully(&train);
    assert!(first_weights != read_private_weights(&model));
    assert_eq!(run_successfully(&["inspect", &model])["description"]["card"]["privacy"], expected_guarantee);

    let report = run_successfully(&["eval", "--model", &model, "--data", &data]);
    assert!(report["matching"] == 20 && parse_number(&report["encrypted"]["auc"]) > 0.9, "{report}");
    assert_record_requires_public_test_split(&directory, &model);
}

#[test]
fn unsatisfiable_privacy_budget_is_rejected() {
    let directory = create_class_directories();
    let data = directory.path("data");
    let model = directory.path("model");
    for (flags, expected) in [
        ("--epsilon 0", "no training can meet"),
        ("--epsilon NaN", "no training can meet"),
        ("--epsilon 0.001", "cannot be met"),
        ("--epsilon 1 --delta 0.01", "too large for 140 images"),
        ("--epsilon 1 --delta 0", "at least 1e-10"),
        ("--epsilon 1 --privacy-unit patient", "no patient id"),
        ("--delta 1e-6", "no privacy without --epsilon"),
        ("--epsilon 1 --task multi-label", "the absence of the others"),
        ("--epsilon 1 --test-share 0.2", "no budget covers"),
        ("--epsilon 1 --chest-xrays", "a check for chest X-rays needs"),
    ] {
        let mut train = vec!["train", "--data", &data, "--out", &model, "--labels", "normal,Band"];
        train.extend(flags.split(' '));
        let message = get_failure_message(&train);
        assert!(message.contains(expected), "{flags}: {message}");
    }
    assert!(!std::fs::exists(model).unwrap());
}

/// Trains privately on a table of 160 images of 40 patients, and returns the report or the error.
fn train_on_patient_table(flags: &[&str]) -> Value {
    let directory = create_class_directories();
    let format_rows =
        |index| format!("Band/{index}.png,Band,{0}\nnormal/{index}.png,normal,{0}\n", index / 2);
    let rows: String = (0..80).map(format_rows).collect();
    let table = directory.write("data/labels.csv", format!("image,label,patient\n{rows}"));
    let train =
        ["train", "--data", &table, "--epsilon", "3", "--epochs", "1", "--out", &directory.path("model")];
    run_json(&[&train[..], flags].concat()).1.remove(0)
}

#[test]
fn private_training_does_not_infer_labels_from_a_table() {
    assert_rejected(&train_on_patient_table(&[]), "give --labels");
}

#[test]
fn patient_column_gives_the_patient_as_the_unit() {
    let report = train_on_patient_table(&["--labels", "normal,Band"]);
    assert_eq!(report["privacy"]["unit"], "patient", "{report}");
}

#[test]
fn privacy_unit_flag_overrides_the_patient_column() {
    let report = train_on_patient_table(&["--labels", "normal,Band", "--privacy-unit", "image"]);
    assert_eq!(report["privacy"]["unit"], "image", "{report}");
}

#[test]
fn delta_is_checked_against_the_patient_count() {
    assert_rejected(&train_on_patient_table(&["--labels", "normal,Band", "--delta", "0.025"]), "40 patients");
}

#[test]
fn audit_distinguishes_an_overfitted_model_from_a_private_model() {
    let directory = TempDirectory::new();
    let mut rng = ChaCha8Rng::seed_from_u64(2);
    for index in 0..600 {
        let split = if index < 300 { "train" } else { "test" };
        let class = ["normal", "other"][index % 2];
        draw_bands(&directory.path(&format!("data/{split}/{class}/{index}.png")), [false; 2], &mut rng);
    }
    let architecture = directory.write("arch.toml", "size = 28\nlayers = []\n");
    let data = directory.path("data");
    let model = directory.path("model");
    let plot = directory.path("audit.svg");
    let train_and_audit = |flags: &[&str]| {
        run_successfully(
            &[&["train", "--data", &data, "--arch", &architecture, "--out", &model], flags].concat(),
        );
        run_successfully(&["audit", "--data", &data, "--model", &model, "--plot", &plot])
    };
    let overfitted = train_and_audit(&["--keep-last"]);
    assert!(overfitted["leaks"] == true && parse_number(&overfitted["auc"]) > 0.7, "{overfitted}");
    let private = train_and_audit(&["--epsilon", "0.3", "--labels-from-data"]);
    assert!(parse_number(&private["auc"]) < 0.62, "{private}");
    assert!(std::fs::read_to_string(&plot).unwrap().contains("the most that epsilon 0.3 allows"));
}

#[test]
fn curve_has_a_point_for_each_epsilon_and_a_non_private_baseline() {
    let directory = create_class_directories();
    let plot = directory.path("curve.svg");
    let flags =
        ["--epsilon", "2,8", "--runs", "2", "--epochs", "20", "--labels", "normal,Band", "--plot", &plot];
    let report = run_successfully(&[&["curve", "--data", &directory.path("data")], &flags[..]].concat());
    let points = report["points"].as_array().unwrap();
    let epsilons: Vec<_> = points.iter().map(|point| &point["privacy"]["epsilon"]).collect();
    assert_eq!(json!(epsilons), json!([2.0, 8.0, null]));
    assert!(points[2]["auc"] == 1.0 && points[0]["accuracies"].as_array().unwrap().len() == 2, "{report}");
    assert!(std::fs::read_to_string(&plot).unwrap().contains("encconvnet, each image"));
}

#[test]
fn curve_rejects_data_with_no_test_split() {
    let directory = create_class_directories();
    let message = get_failure_message(&[
        "curve",
        "--data",
        &directory.path("data/train"),
        "--plot",
        &directory.path("curve.svg"),
    ]);
    assert!(message.contains("no test part"), "{message}");
}

const PATIENT_ID_TAG: u32 = 0x0010_0020;

/// Writes 40 files with names of Kermany's form, in which `IM-NNNN` numbers a series. `get_patient_id` takes a file's index.
fn write_dicom_series(get_patient_id: impl Fn(u16) -> String) -> TempDirectory {
    let directory = TempDirectory::new();
    for index in 0..40 {
        let pixels: Vec<u16> = (0..1600).map(|position| position * (index + 1) % 4096).collect();
        let dicom = encoders::DicomBuilder::monochrome(40, &pixels).with_element(
            PATIENT_ID_TAG,
            "LO",
            get_patient_id(index),
        );
        let class = ["normal", "Band"][usize::from(index % 2)];
        directory.write(&format!("data/{class}/IM-{index:04}-0001.dcm"), dicom.encode_file());
    }
    directory
}

/// Trains privately on the directory `data`, and returns the report or the error.
fn train_privately(directory: &TempDirectory, flags: &[&str]) -> Value {
    let train = ["train", "--data", &directory.path("data"), "--out", &directory.path("model")];
    run_json(&[&train[..], &["--epsilon", "8", "--epochs", "1", "--labels", "normal,Band"], flags].concat())
        .1
        .remove(0)
}

#[track_caller]
fn assert_rejected(report: &Value, expected: &str) {
    assert!(
        report["error"]["message"].as_str().is_some_and(|message| message.contains(expected)),
        "{report}"
    );
}

#[test]
fn file_names_alone_give_the_image_as_the_unit() {
    let report = train_privately(&write_dicom_series(|_| String::new()), &[]);
    assert_eq!(report["privacy"]["unit"], "image", "{report}");
}

#[test]
fn patient_unit_is_rejected_with_file_names_alone() {
    let report = train_privately(&write_dicom_series(|_| String::new()), &["--privacy-unit", "patient"]);
    assert_rejected(&report, "40 of 40 images have no patient id");
}

#[test]
fn dicom_patient_ids_give_the_patient_as_the_unit() {
    let report = train_privately(&write_dicom_series(|index| format!("P{}", index / 2)), &[]);
    assert_eq!(report["privacy"]["unit"], "patient", "{report}");
}

#[test]
fn series_with_one_patient_id_count_as_one_unit() {
    let report = train_privately(&write_dicom_series(|index| format!("P{}", index / 5)), &["--delta", "0.5"]);
    assert_rejected(&report, "too large for 8 patients");
}

#[test]
fn patient_pattern_defines_the_units() {
    let flags = ["--patient-pattern", r"IM-(\d{3})", "--delta", "0.5"];
    assert_rejected(
        &train_privately(&write_dicom_series(|_| String::new()), &flags),
        "too large for 4 patients",
    );
}

#[test]
fn patient_pattern_must_match_every_image() {
    let report =
        train_privately(&write_dicom_series(|_| String::new()), &["--patient-pattern", "IM-00[0-2]"]);
    assert_rejected(&report, "finds no patient id in Band/IM-003");
}

#[test]
fn patient_ids_that_cannot_support_the_guarantee_are_rejected() {
    for (patient_ids, expected) in [
        (["P1", ""], "20 of 40 images have no patient id"),
        (["P1", "N/A"], "20 of 40 images have no patient id"),
        (["P1", "p1"], "differ only in case"),
        (["ANONYMOUS", "ANONYMOUS"], "the same patient id"),
    ] {
        let directory = write_dicom_series(|index| patient_ids[usize::from(index % 2)].into());
        assert_rejected(&train_privately(&directory, &[]), expected);
    }
}

#[test]
fn private_training_does_not_infer_labels_from_directory_names() {
    let directory = create_class_directories();
    let data = directory.path("data");
    let train = ["train", "--data", &data, "--epsilon", "8", "--out", &directory.path("model")];
    let curve = ["curve", "--data", &data, "--plot", &directory.path("curve.svg")];
    for command in [&train[..], &curve] {
        assert!(get_failure_message(command).contains("give --labels"));
    }
}

/// Writes a safetensors file with VGG16's convolutions, in which every value is 1e-3.
fn write_constant_vgg16(directory: &TempDirectory) -> String {
    let mut header = json!({});
    let mut value_count = 0;
    let mut input_channels = 3;
    let layer_indices = [0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28];
    let channel_counts = [64, 64, 128, 128, 256, 256, 256, 512, 512, 512, 512, 512, 512];
    for (layer_index, output_channels) in layer_indices.into_iter().zip(channel_counts) {
        for (name, length) in [("weight", output_channels * input_channels * 9), ("bias", output_channels)] {
            let offsets = [4 * value_count, 4 * (value_count + length)];
            header[format!("features.{layer_index}.{name}")] =
                json!({ "dtype": "F32", "shape": [length], "data_offsets": offsets });
            value_count += length;
        }
        input_channels = output_channels;
    }
    let header = header.to_string();
    let values = 1e-3f32.to_le_bytes().repeat(value_count);
    directory.write("vgg16", [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &values].concat())
}

#[test]
fn private_model_features_are_cached_only_on_request() {
    let directory = create_class_directories();
    let data = directory.path("data");
    let model = directory.path("model");
    let cache = directory.path("cache");
    let architecture = directory.write("head.toml", "size = 32\nlayers = []\n");
    let backbone_flags = ["--weights", &write_constant_vgg16(&directory), "--cache", &cache];
    let train_flags = [&backbone_flags[..], &["--backbone", "vgg16", "--arch", &architecture]].concat();
    assert_eq!(train_privately(&directory, &train_flags)["privacy"]["unit"], "image");
    for command in [&["eval", "--plain"][..], &["audit", "--plot", &directory.path("audit.svg")]] {
        run_successfully(&[command, &["--data", &data, "--model", &model], &backbone_flags].concat());
    }
    assert!(!std::fs::exists(&cache).unwrap());
    train_privately(&directory, &[&train_flags[..], &["--cache-features"]].concat());
    assert!(std::fs::exists(&cache).unwrap());
}
