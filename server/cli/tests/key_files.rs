//! `keygen`, `encrypt`, `evaluate` and `decrypt`.

mod common;

use std::fs;

use common::images::{build_dicom, build_diverging_image, read_sample};
use common::relay::forge_ciphertext;
use common::*;
use serde_json::Value;
use veilray_protocol::InputSpec;

/// A directory with a key set in `keys`, and the commands that use it.
struct Workflow {
    directory: TempDirectory,
    model: String,
}

impl Workflow {
    fn new(model: &str) -> Self {
        let directory = TempDirectory::new();
        run_successfully(&["keygen", "--model", model, "--out", &directory.path("keys")]);
        Self { directory, model: model.into() }
    }

    fn path(&self, name: &str) -> String {
        self.directory.path(name)
    }

    /// Returns each query's path.
    fn encrypt_images(&self, key_name: &str, args: &[&str]) -> Vec<String> {
        let key = self.path(&format!("keys/{key_name}"));
        get_output_paths(run_json(
            &[&["encrypt", "--key", &key, "--out", &self.path("queries")], args].concat(),
        ))
    }

    /// Returns each answer's path.
    fn evaluate_queries(&self) -> Vec<String> {
        let keys = self.path("keys/evaluation.keys");
        let queries = self.path("queries");
        get_output_paths(run_json(&[
            "evaluate",
            &queries,
            "--model",
            &self.model,
            "--keys",
            &keys,
            "--out",
            &self.path("answers"),
        ]))
    }

    fn decrypt_files(&self, args: &[&str]) -> Vec<Value> {
        run_json(&[&["decrypt", "--key", &self.path("keys/secret.key")], args].concat()).1
    }
}

fn get_output_paths((success, rows): (bool, Vec<Value>)) -> Vec<String> {
    assert!(success, "{rows:?}");
    rows.iter().map(|row| row["out"].as_str().unwrap().into()).collect()
}

fn get_answer_paths(query_paths: &[String]) -> Vec<String> {
    query_paths.iter().map(|path| path.replace("queries", "answers").replace(".query", ".answer")).collect()
}

fn preprocess_file(file: &[u8], spec: &InputSpec) -> Vec<f32> {
    veilray_imaging::decode_image(file, spec.colour).unwrap().preprocess(spec).unwrap()
}

#[test]
fn answers_to_public_and_secret_key_queries_match_plain() {
    for model in ["pneumonia-28", "pneumonia"] {
        let workflow = Workflow::new(model);
        let copy = workflow.directory.write("scans/a.png", read_sample());
        workflow.encrypt_images("public.key", &[&copy, "--age", "3"]);
        workflow.encrypt_images("secret.key", &[SAMPLE, "--age", "3"]);
        workflow.evaluate_queries();
        let rows = workflow.decrypt_files(&[&workflow.path("answers")]);
        let plain = run_successfully(&["predict", SAMPLE, "--model", model, "--age", "3", "--plain"]);
        assert_eq!(rows.len(), 2);
        for row in rows {
            assert_logits_match(&row["logits"], &plain["logits"]);
            assert_eq!(row["model"], model);
            assert_eq!(row["age"], 3.0);
        }
    }
}

#[test]
fn the_error_identifies_a_wrong_key_or_key_file() {
    let workflow = Workflow::new("pneumonia-28");
    let other_keys = Workflow::new("pneumonia-28");
    let other_model = Workflow::new("modality");
    let query = workflow.encrypt_images("secret.key", &[SAMPLE, "--age", "3"]).remove(0);
    let answer = workflow.evaluate_queries().remove(0);
    assert!(
        get_failure_message(&["decrypt", &answer, "--key", &other_keys.path("keys/secret.key")])
            .contains("another key")
    );
    assert!(
        get_failure_message(&["decrypt", &answer, "--key", &workflow.path("keys/public.key")])
            .contains("can only encrypt")
    );
    let get_evaluate_error = |keys: &str| {
        get_failure_message(&["evaluate", &query, "--keys", keys, "--out", &workflow.path("none")])
    };
    assert!(get_evaluate_error(&other_keys.path("keys/evaluation.keys")).contains("another key"));
    assert!(get_evaluate_error(&other_model.path("keys/evaluation.keys")).contains("another model"));
    assert!(get_evaluate_error(&workflow.path("keys/secret.key")).contains("not a Veilray evaluation key"));
    let truncated = &fs::read(workflow.path("keys/evaluation.keys")).unwrap()[..999_999];
    assert!(get_evaluate_error(&workflow.directory.write("truncated", truncated)).contains("cut off"));
}

#[test]
fn the_query_directory_holds_no_image_name() {
    let workflow = Workflow::new("pneumonia-28");
    workflow.directory.write("scans/Jane Doe/Doe_chest.png", read_sample());
    workflow.encrypt_images("public.key", &[&workflow.path("scans"), "--age", "3"]);
    let names: Vec<String> = fs::read_dir(workflow.path("queries"))
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    assert_eq!(names.len(), 1);
    assert!(names[0].strip_suffix(".query").unwrap().bytes().all(|byte| byte.is_ascii_hexdigit()));
    assert!(
        fs::read_to_string(workflow.path("keys/query-index.jsonl"))
            .unwrap()
            .contains("Jane Doe/Doe_chest.png")
    );
}

#[test]
fn the_default_index_is_not_written_to_the_query_directory() {
    let workflow = Workflow::new("pneumonia-28");
    let key =
        workflow.directory.write("outbox/public.key", fs::read(workflow.path("keys/public.key")).unwrap());
    assert!(
        get_failure_message(&[
            "encrypt",
            SAMPLE,
            "--age",
            "3",
            "--key",
            &key,
            "--out",
            &workflow.path("outbox")
        ])
        .contains("--index")
    );
}

#[test]
fn swapped_or_renamed_answers_never_swap_results() {
    let workflow = Workflow::new("pneumonia-28");
    let images =
        ["002Y", "004Y"].map(|age| workflow.directory.write(&format!("{age}.dcm"), build_dicom(age)));
    let queries = workflow.encrypt_images("secret.key", &[&images[0], &images[1]]);
    workflow.evaluate_queries();
    let answers = get_answer_paths(&queries);
    let renamed = workflow.path("renamed.answer");
    fs::rename(&answers[0], &renamed).unwrap();
    fs::rename(&answers[1], &answers[0]).unwrap();
    let rows = workflow.decrypt_files(&[&answers[0], &renamed]);
    assert_eq!(get_error_code(&rows[0]), "wrong_answer");
    assert_eq!(rows[1]["image"], images[0]);
    assert_eq!(rows[1]["age"], 2.0);
}

#[test]
fn a_failed_answer_does_not_affect_the_others() {
    let workflow = Workflow::new("pneumonia-28");
    let diverging = workflow.directory.write("diverging.png", build_diverging_image());
    let queries = workflow.encrypt_images("secret.key", &[&diverging, SAMPLE, "--age", "3"]);
    workflow.evaluate_queries();
    let answers = get_answer_paths(&queries);
    let mut forged = fs::read(&answers[1]).unwrap();
    forge_ciphertext(&mut forged);
    let rows = workflow.decrypt_files(&[
        &workflow.directory.write("forged.answer", forged),
        &answers[0],
        &answers[1],
    ]);
    assert_eq!(rows.iter().map(get_error_code).collect::<Vec<_>>(), ["check_failed", "out_of_range", ""]);
}

#[test]
fn a_repeated_encrypt_writes_only_the_missing_queries() {
    let workflow = Workflow::new("pneumonia-28");
    ["a", "b"]
        .iter()
        .for_each(|name| drop(workflow.directory.write(&format!("scans/{name}.png"), read_sample())));
    let args = [&workflow.path("scans"), "--age", "3"];
    let first = workflow.encrypt_images("secret.key", &args);
    // The state after a full disk: the last query is missing, and its index line is truncated.
    fs::remove_file(&first[1]).unwrap();
    let index = fs::read(workflow.path("keys/query-index.jsonl")).unwrap();
    workflow.directory.write("keys/query-index.jsonl", &index[..index.len() - 20]);
    let second = workflow.encrypt_images("secret.key", &args);
    assert_eq!(second[0], first[0]);
    assert_eq!(workflow.encrypt_images("secret.key", &args), second);
    assert_eq!(fs::read_dir(workflow.path("queries")).unwrap().count(), 2);
}

#[test]
fn a_query_decrypts_to_the_models_input_image() {
    for (model, key_name) in [("modality", "public.key"), ("pneumonia", "secret.key")] {
        let workflow = Workflow::new(model);
        let query = workflow.encrypt_images(key_name, &[SAMPLE, "--age", "3"]).remove(0);
        let row = workflow.decrypt_files(&[&query, "--out", &workflow.path("images")]).remove(0);
        assert_eq!(row["image"], SAMPLE);
        let spec = read_bundled_model(model).metadata().input.clone();
        let expected = preprocess_file(&read_sample(), &spec);
        let png = fs::read(row["out"].as_str().unwrap()).unwrap();
        let actual = preprocess_file(&png, &InputSpec { trim_borders: false, ..spec });
        let max_error = actual.iter().zip(&expected).map(|(a, b)| (a - b).abs()).fold(0.0, f32::max);
        // One grey level of a standardised image is about 0.02.
        assert!(max_error < 0.02, "{model}: {max_error}");
    }
}

#[test]
fn a_secret_key_is_private_and_never_overwritten() {
    let directory = TempDirectory::new();
    let server = Server::start(&[]);
    let keys = directory.path("keys");
    let secret = directory.path("keys/secret.key");
    run_successfully(&["keygen", "--server", &server.url, "--out", &keys]);
    let before = fs::read(&secret).unwrap();
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&fs::metadata(&secret).unwrap()) & 0o777, 0o600);
    assert!(get_failure_message(&["keygen", "--out", &keys]).contains("never overwritten"));
    assert!(get_failure_message(&["train", "--data", "none", "--out", &secret]).contains("is not a model"));
    assert_eq!(fs::read(&secret).unwrap(), before);
}

#[cfg(unix)]
#[test]
fn keygen_that_runs_out_of_space_leaves_nothing_and_can_be_repeated() {
    let directory = TempDirectory::new();
    let keys = directory.path("keys");
    // A file size limit of at most 1 MB fails the write of the evaluation keys, as a full disk would.
    let script = "trap '' XFSZ; ulimit -f 1000; exec \"$0\" keygen --out \"$1\"";
    let output = std::process::Command::new("sh")
        .args(["-c", script, env!("CARGO_BIN_EXE_veilray"), &keys])
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_eq!(fs::read_dir(&keys).unwrap().count(), 0);
    run_successfully(&["keygen", "--out", &keys]);
}
