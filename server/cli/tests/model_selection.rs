//! Which model scores an image: by the patient's age, by name, or by a file's digest.

mod common;

use common::images::build_dicom;
use common::*;
use serde_json::json;

#[test]
fn a_model_that_states_ages_gives_no_result_without_one() {
    let directory = TempDirectory::new();
    let key = directory.path("keys/secret.key");
    run_successfully(&["keygen", "--out", &directory.path("keys")]);
    let commands: [&[&str]; 3] = [
        &["predict", SAMPLE],
        &["predict", SAMPLE, "--model", "pneumonia-28", "--plain"],
        &["encrypt", SAMPLE, "--key", &key, "--out", &directory.path("queries")],
    ];
    for command in commands {
        assert_eq!(get_error_code(&run_json(command).1[0]), "age_required", "{command:?}");
    }
}

#[test]
fn an_age_outside_the_population_is_rejected() {
    for age in ["0.9", "6"] {
        assert!(
            get_failure_message(&["predict", SAMPLE, "--model", "pneumonia-28", "--age", age])
                .contains("only for children aged 1 to 5")
        );
    }
}

#[test]
fn each_image_of_a_mixed_directory_gets_the_best_model_for_its_age() {
    let server = Server::start(&[]);
    let directory = TempDirectory::new();
    for (name, age) in [("a", "040Y"), ("b", "018M"), ("c", "010Y"), ("d", "071Y")] {
        directory.write(&format!("scans/{name}.dcm"), build_dicom(age));
    }
    for flags in [&["--plain"][..], &[], &["--server", &server.url]] {
        let (_, rows) = run_json(&[&["predict", &directory.path("scans")], flags].concat());
        let summaries: Vec<_> = rows
            .iter()
            .map(|row| json!([row["model"], row["age"], row["population"], get_error_code(row)]))
            .collect();
        let expected = [
            json!(["chest14", 40.0, "adults", ""]),
            json!(["pneumonia", 1.5, "children aged 1 to 5", ""]),
            json!([null, null, null, "outside_population"]),
            json!(["chest14", 71.0, "adults", ""]),
        ];
        assert_eq!(summaries, expected, "{flags:?}");
    }
}

#[test]
fn a_csv_row_names_its_model_age_and_population_and_fills_only_its_own_scores() {
    let directory = TempDirectory::new();
    let adult = directory.write("adult.dcm", build_dicom("040Y"));
    let child = directory.write("child.dcm", build_dicom("003Y"));
    let output = run_without_json(&["predict", &adult, &child, "--plain", "--csv"]);
    let mut reader = csv::Reader::from_reader(&output.stdout[..]);
    let rows: Vec<std::collections::HashMap<String, String>> =
        reader.deserialize().map(Result::unwrap).collect();
    let get_cells = |index: usize| ["model", "age", "population"].map(|column| rows[index][column].as_str());
    assert_eq!(get_cells(0), ["chest14", "40", "adults"]);
    assert_eq!(get_cells(1), ["pneumonia", "3", "children aged 1 to 5"]);
    assert!(rows[0]["score PNEUMONIA"].is_empty() && rows[0]["score Effusion"].parse::<f64>().is_ok());
    assert!(rows[1]["score Effusion"].is_empty() && rows[1]["score PNEUMONIA"].parse::<f64>().is_ok());
}

#[test]
fn an_age_that_contradicts_the_file_needs_an_explicit_override() {
    let directory = TempDirectory::new();
    let adult = directory.write("adult.dcm", build_dicom("040Y"));
    let predict = |flags: &[&str]| run_json(&[&["predict", &adult, "--plain"], flags].concat()).1.remove(0);
    assert_eq!(get_error_code(&predict(&["--age", "3"])), "age_mismatch");
    assert_eq!(get_error_code(&predict(&["--age", "41"])), "age_mismatch");
    assert_eq!(predict(&["--age", "40.5"])["age"], 40.5);
    assert_eq!(predict(&["--age", "3", "--override-age"])["model"], "pneumonia");
}

#[test]
fn a_model_file_is_accepted_only_by_a_server_with_the_same_weights() {
    let server = Server::start(&["--only", "modality"]);
    let directory = TempDirectory::new();
    let same = directory.write("same/modality.safetensors", read_bundled_model_file("modality"));
    let other = directory.write("other/modality.safetensors", read_bundled_model_file("digits"));
    assert_eq!(
        run_successfully(&["predict", SAMPLE, "--model", &same, "--server", &server.url])["label"],
        "CXR"
    );
    let commands: [&[&str]; 2] = [&["predict", SAMPLE], &["keygen", "--out", &directory.path("keys")]];
    for command in commands {
        let (_, rows) = run_json(&[command, &["--model", &other, "--server", &server.url]].concat());
        assert_eq!(get_error_code(&rows[0]), "model_mismatch", "{command:?}");
    }
}
