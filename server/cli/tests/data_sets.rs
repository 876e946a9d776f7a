//! How `train`, `eval` and `audit` read labels, splits and file names.

mod common;

use common::images::encoders;
use common::synthetic::{create_class_directories, draw_bands};
use common::*;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use veilray_datasets::{Dataset, DatasetSpec, Split};

/// Runs `train` for two epochs, and returns the model's path.
fn train_model(directory: &TempDirectory, data: &str, flags: &[&str]) -> String {
    let model = directory.path("model");
    run_successfully(&[&["train", "--data", data, "--epochs", "2", "--out", &model], flags].concat());
    model
}

fn read_metadata(model: &str) -> Value {
    run_successfully(&["inspect", model])["description"].take()
}

/// Writes a table for the images of `create_class_directories`, cycling through the spellings of each class.
fn write_label_table(directory: &TempDirectory, negatives: &[&str], positives: &[&str]) -> String {
    let format_rows = |index: usize| {
        let negative = negatives[index % negatives.len()];
        let positive = positives[index % positives.len()];
        format!("Band/{index}.png,{positive}\nnormal/{index}.png,{negative}\n")
    };
    directory
        .write("data/labels.csv", format!("image,label\n{}", (0..40).map(format_rows).collect::<String>()))
}

/// Draws 20 images in each of `classes`, under `name`, and returns that directory's path.
fn draw_classes(directory: &TempDirectory, name: &str, classes: [&str; 2]) -> String {
    let mut rng = ChaCha8Rng::seed_from_u64(7);
    for index in 0..20 {
        draw_bands(&directory.path(&format!("{name}/{}/{index}.png", classes[0])), [false, true], &mut rng);
        draw_bands(&directory.path(&format!("{name}/{}/{index}.png", classes[1])), [true, false], &mut rng);
    }
    directory.path(name)
}

/// Encodes an array of bytes in version 1.0 of NumPy's format.
fn encode_npy(shape: &str, values: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': '|u1', 'fortran_order': False, 'shape': ({shape}), }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), values].concat()
}

/// Each split has 20 images of noise, in the classes 0 and 1.
fn write_npz_with_truncated_test_images(directory: &TempDirectory) -> String {
    let pixels: Vec<u8> = ChaCha8Rng::seed_from_u64(1).random_iter().take(20 * 28 * 28).collect();
    let images = encode_npy("20, 28, 28", &pixels);
    let labels = encode_npy("20, 1", &[0, 1].repeat(10));
    let archive = encoders::create_zip(&[
        ("train_images.npy", &images),
        ("train_labels.npy", &labels),
        ("val_images.npy", &images),
        ("val_labels.npy", &labels),
        ("test_images.npy", &images[..1000]),
        ("test_labels.npy", &labels),
    ]);
    directory.write("data.npz", archive)
}

#[test]
fn npz_file_with_two_classes_trains_a_binary_model() {
    let directory = TempDirectory::new();
    let data = write_npz_with_truncated_test_images(&directory);
    assert_eq!(read_metadata(&train_model(&directory, &data, &[]))["task"], "binary");
}

#[test]
fn import_infers_a_binary_task_from_the_labels_0_and_1() {
    let directory = TempDirectory::new();
    let network = "e2e/pytorch/fixtures/xray128.legacy.onnx";
    let report = run_successfully(&[
        "import",
        network,
        "--labels",
        "0,1",
        "--standardise",
        "--out",
        &directory.path("model"),
    ]);
    assert_eq!(report["task"], "binary");
}

#[test]
fn boolean_label_columns_train_a_binary_model_with_the_positive_class_second() {
    let directory = create_class_directories();
    for labels in [["0", "1"], ["0.0", "1.0"], ["false", "TRUE"], ["N", "Y"], ["0.00E+00", "1.00E+00"]] {
        let table = write_label_table(&directory, &labels[..1], &labels[1..]);
        let metadata = read_metadata(&train_model(&directory, &table, &[]));
        assert_eq!(metadata["task"], "binary");
        assert_eq!(metadata["labels"], json!(labels));
    }
}

#[test]
fn mixed_boolean_spellings_form_two_classes() {
    let directory = create_class_directories();
    let table = write_label_table(&directory, &["0", "0.0", "no"], &["1", "1.0", "TRUE"]);
    assert_eq!(read_metadata(&train_model(&directory, &table, &[]))["labels"], json!(["0", "1"]));
}

#[test]
fn directories_named_0_and_1_train_a_binary_model() {
    let directory = TempDirectory::new();
    let data = draw_classes(&directory, "data", ["0", "1"]);
    assert_eq!(read_metadata(&train_model(&directory, &data, &[]))["task"], "binary");
}

#[test]
fn unicode_forms_of_a_label_form_one_class() {
    let directory = create_class_directories();
    let table = write_label_table(&directory, &["normal"], &["neumon\u{ed}a", "neumoni\u{301}a"]);
    assert_eq!(read_metadata(&train_model(&directory, &table, &[]))["task"], "binary");
}

#[test]
fn train_rejects_a_misspelt_label() {
    let directory = create_class_directories();
    let positives = [&["pneumonia"; 39][..], &["pneumonai"]].concat();
    let table = write_label_table(&directory, &["normal"], &positives);
    let message = get_failure_message(&["train", "--data", &table, "--out", &directory.path("model")]);
    assert!(
        message.contains(r#""pneumonai" (1 image(s)) looks like another spelling of "pneumonia""#),
        "{message}"
    );
}

#[test]
fn train_rejects_a_stray_value_in_a_boolean_column() {
    let directory = create_class_directories();
    let positives = [&["1"; 39][..], &["#DIV/0!"]].concat();
    let table = write_label_table(&directory, &["0"], &positives);
    let message = get_failure_message(&["train", "--data", &table, "--out", &directory.path("model")]);
    assert!(message.contains("(1 image(s)) is too rare to train on"), "{message}");
}

#[test]
fn train_rejects_a_missing_value_as_a_label() {
    let directory = create_class_directories();
    let table = write_label_table(&directory, &["normal", "NA"], &["Band"]);
    let message = get_failure_message(&["train", "--data", &table, "--out", &directory.path("model")]);
    assert!(message.contains(r#"row 5: the label "NA" is a missing value"#), "{message}");
}

#[test]
fn nfc_name_in_a_table_matches_an_nfd_file_name() {
    let directory = TempDirectory::new();
    directory.write("Zu\u{308}rich/Rene\u{301}.png", "");
    let table = directory.write("labels.csv", "image,label\nZ\u{fc}rich/Ren\u{e9}.png,normal\n");
    let dataset =
        Dataset::open(&DatasetSpec { path: table.into(), ..DatasetSpec::default() }, Split::All).unwrap();
    assert!(dataset.examples[0].name.ends_with("Rene\u{301}.png"));
}

#[test]
fn eval_rejects_the_training_images_even_with_unseen() {
    let directory = TempDirectory::new();
    let data = draw_classes(&directory, "data", ["normal", "Band"]);
    let model = train_model(&directory, &data, &[]);
    for flags in [&[][..], &["--unseen"]] {
        let message =
            get_failure_message(&[&["eval", "--plain", "--data", &data, "--model", &model], flags].concat());
        assert!(message.contains("the model was trained on these images"), "{message}");
    }
}

#[test]
fn eval_scores_other_data_without_a_split_only_with_unseen() {
    let directory = create_class_directories();
    let model = train_model(&directory, &directory.path("data"), &[]);
    let other_data = draw_classes(&directory, "other", ["normal", "Band"]);
    let eval = ["eval", "--plain", "--data", &other_data, "--model", &model];
    assert!(get_failure_message(&eval).contains("pass --unseen"));
    assert_eq!(run_successfully(&[&eval[..], &["--unseen"]].concat())["images"], 40);
}

#[test]
fn eval_scores_a_directory_named_test() {
    let directory = create_class_directories();
    let model = train_model(&directory, &directory.path("data"), &[]);
    let report =
        run_successfully(&["eval", "--plain", "--data", &directory.path("data/test"), "--model", &model]);
    assert_eq!(report["images"], 20);
}

#[test]
fn eval_rejects_a_test_fraction_that_differs_from_training() {
    let directory = create_class_directories();
    let data = directory.path("data/train");
    for train_flags in [&[][..], &["--test-share", "0.2"]] {
        let model = train_model(&directory, &data, train_flags);
        let message = get_failure_message(&[
            "eval",
            "--plain",
            "--data",
            &data,
            "--model",
            &model,
            "--test-share",
            "0.3",
        ]);
        assert!(message.contains("not trained on the remainder of --test-share 0.3"), "{message}");
    }
}

#[test]
fn eval_names_a_file_that_is_not_an_image() {
    let directory = create_class_directories();
    let data = directory.path("data");
    let model = train_model(&directory, &data, &[]);
    for (name, content) in
        [("empty.jpg", &b""[..]), ("zeros.dcm", &[0; 4096]), ("page.png", b"<html></html>")]
    {
        let file = directory.write(&format!("data/test/Band/{name}"), content);
        assert!(
            get_failure_message(&["eval", "--plain", "--data", &data, "--model", &model]).starts_with(&file)
        );
        std::fs::remove_file(file).unwrap();
    }
}

#[test]
fn audit_rejects_a_truncated_test_split() {
    let directory = TempDirectory::new();
    let data = write_npz_with_truncated_test_images(&directory);
    let model = train_model(&directory, &data, &[]);
    let message = get_failure_message(&[
        "audit",
        "--data",
        &data,
        "--model",
        &model,
        "--plot",
        &directory.path("audit.svg"),
    ]);
    assert!(message.contains("test_images"), "{message}");
}

#[test]
fn audit_accepts_data_with_no_test_split() {
    let directory = create_class_directories();
    let data = directory.path("data/train");
    let model = train_model(&directory, &data, &[]);
    let report = run_successfully(&[
        "audit",
        "--data",
        &data,
        "--model",
        &model,
        "--plot",
        &directory.path("audit.svg"),
    ]);
    assert_eq!(report["used_test_split"], false);
}

#[test]
#[cfg(target_os = "linux")]
fn paths_that_are_not_utf_8_stay_distinct() {
    use std::os::unix::ffi::OsStrExt;

    let directory = TempDirectory::new();
    let data = std::path::PathBuf::from(directory.path("data"));
    for class in [b"caf\xe8", b"caf\xe9"] {
        let class_directory = data.join(std::ffi::OsStr::from_bytes(class));
        std::fs::create_dir_all(&class_directory).unwrap();
        std::fs::write(class_directory.join("1.png"), "").unwrap();
    }
    let dataset = Dataset::open(&DatasetSpec { path: data, ..DatasetSpec::default() }, Split::All).unwrap();
    assert_eq!(dataset.get_labels(), ["caf\u{fffd}E8", "caf\u{fffd}E9"]);
    assert_ne!(dataset.examples[0].name, dataset.examples[1].name);
}

#[test]
fn eval_rejects_the_predefined_test_split_for_a_model_trained_with_a_test_fraction() {
    let directory = create_class_directories();
    let data = directory.path("data");
    let model = directory.path("model.safetensors");
    run_successfully(&["train", "--data", &data, "--epochs", "1", "--test-share", "0.3", "--out", &model]);
    assert!(
        get_failure_message(&["eval", "--data", &data, "--model", &model, "--plain"])
            .contains("--test-share 0.3")
    );
}
