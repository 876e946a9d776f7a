//! The requests to a server depend neither on decrypted values nor, before the first upload, on the age or the files.

mod common;

use common::images::{build_dicom, build_diverging_image, read_sample, write_copies};
use common::relay::{Action, Relay, break_checksum, forge_ciphertext};
use common::synthetic::create_class_directories;
use common::*;
use serde_json::Value;

struct Recording {
    transcript: Vec<String>,
    codes: Vec<String>,
}

/// Runs the command through a relay, which passes each answer to `alter_answer`.
fn record_run(server: &Server, args: &[&str], alter_answer: fn(&mut Vec<u8>)) -> Recording {
    let relay = Relay::start(&server.url, move |request| {
        if request.method == "POST" { Action::Alter(alter_answer) } else { Action::Forward }
    });
    let (_, rows) = run_json(&[args, &["--server", &relay.url]].concat());
    let mut codes: Vec<String> = rows.iter().map(|row| get_error_code(row).into()).collect();
    codes.dedup();
    Recording { transcript: relay.get_transcript(), codes }
}

fn assert_same_requests_with_forged_answers(
    server: &Server,
    args: &[&str],
    expected_code: &str,
) -> Vec<String> {
    let baseline = record_run(server, args, |_| ());
    let forged = record_run(server, args, forge_ciphertext);
    assert_eq!(baseline.codes, [""]);
    assert_eq!(forged.codes, [expected_code]);
    assert_eq!(forged.transcript, baseline.transcript);
    assert!(baseline.transcript.last().unwrap().starts_with("DELETE"));
    baseline.transcript
}

#[test]
fn forged_and_corrupt_answers_change_no_request() {
    let server = Server::start(&["--only", "pneumonia-28"]);
    let args = ["predict", SAMPLE, SAMPLE, SAMPLE, SAMPLE, "--age", "3"];
    let expected = assert_same_requests_with_forged_answers(&server, &args, "check_failed");
    let corrupt = record_run(&server, &args, break_checksum);
    assert_eq!(corrupt.codes, ["damaged_message"]);
    assert_eq!(corrupt.transcript, expected);
    assert!(expected.iter().all(|line| !line.contains("key-1")));
}

#[test]
fn a_result_out_of_range_changes_no_request() {
    let server = Server::start(&["--only", "pneumonia-28"]);
    let directory = TempDirectory::new();
    let diverging = directory.write("diverging.png", build_diverging_image());
    let recording = record_run(&server, &["predict", &diverging, SAMPLE, "--age", "3"], |_| ());
    assert_eq!(recording.codes, ["out_of_range", ""]);
    assert_eq!(
        recording.transcript,
        record_run(&server, &["predict", SAMPLE, SAMPLE, "--age", "3"], |_| ()).transcript
    );
}

#[test]
fn a_forged_cohort_answer_changes_no_request() {
    let server = Server::start(&["--only", "pneumonia-28"]);
    let directory = TempDirectory::new();
    let args = ["predict", &write_copies(&directory, 760), "--age", "3"];
    let transcript = assert_same_requests_with_forged_answers(&server, &args, "batch_failed");
    assert_eq!(transcript.iter().filter(|line| line.starts_with("POST")).count(), 1);
}

#[test]
fn a_forged_verdict_changes_no_request() {
    let server = Server::start(&["--only", "pneumonia-28", "--verdict-only", "pneumonia-28"]);
    let args = ["predict", SAMPLE, SAMPLE, "--age", "3"];
    // A forged verdict decrypts to a valid plaintext with probability 1/8, so only the requests are compared.
    assert_eq!(
        record_run(&server, &args, forge_ciphertext).transcript,
        record_run(&server, &args, |_| ()).transcript
    );
}

#[test]
fn a_forged_answer_changes_no_request_for_a_table_of_several_blocks() {
    let server = Server::start(&["--only", "pneumonia-28"]);
    let directory = TempDirectory::new();
    let table = directory.write("rows.csv", format!("age,ward\n{}", "70,west\n".repeat(5000)));
    let args = ["predict", &table, "--model", "server/cli/tests/fixtures/format-1/table.fit.json"];
    assert_same_requests_with_forged_answers(&server, &args, "check_failed");
}

#[test]
fn forged_answers_change_no_request_while_a_head_is_fitted() {
    let directory = create_class_directories();
    let data = directory.path("data");
    run_successfully(&[
        "train",
        "--data",
        &data,
        "--epochs",
        "5",
        "--out",
        &directory.path("models/band.safetensors"),
    ]);
    let server =
        Server::start(&["--models", &directory.path("models"), "--only", "band", "--allow-features", "band"]);
    // With a third class, the head needs one regression job for each class.
    for index in 0..10 {
        directory.write(&format!("data/train/third/{index}.png"), read_sample());
    }
    let head = directory.path("head.json");
    let args = ["fit", &data, "--model", "band", "--epochs", "2", "--out", &head];
    assert_same_requests_with_forged_answers(&server, &args, "check_failed");
}

#[test]
fn requests_before_the_first_upload_reveal_neither_the_age_nor_the_files() {
    let server = Server::start(&["--only", "pneumonia-28,chest14"]);
    let directory = TempDirectory::new();
    let adult = directory.write("adult.dcm", build_dicom("040Y"));
    let image_directory = write_copies(&directory, 40);
    let cases: [&[&str]; 6] = [
        &[SAMPLE, "--age", "2"],
        &[SAMPLE, "--age", "9"],
        &[SAMPLE],
        &[&adult],
        &[&image_directory, "--age", "5"],
        &["README.md"],
    ];
    for case in cases {
        let relay = Relay::start(&server.url, |request| {
            if request.method == "GET" { Action::Forward } else { Action::Reply(400, String::new()) }
        });
        run_json(&[&["predict", "--server", &relay.url], case].concat());
        let expected = [
            "",
            "/chest14/manifest",
            "/chest14~cohort/manifest",
            "/pneumonia-28/manifest",
            "/pneumonia-28~cohort/manifest",
        ]
        .map(|path| format!("GET /v1/models{path} 0"));
        assert_eq!(relay.get_transcript()[..expected.len()], expected, "{case:?}");
        assert_eq!(relay.count_requests("GET"), expected.len(), "{case:?}");
    }
}

#[test]
fn a_model_list_with_a_model_for_one_year_is_rejected() {
    let server = Server::start(&["--only", "pneumonia-28,chest14"]);
    let narrow_first_band = |body: &mut Vec<u8>| {
        let mut list: Value = serde_json::from_slice(body).unwrap();
        list["models"][0]["description"]["card"]["ages"] = serde_json::json!([3, 3]);
        *body = serde_json::to_vec(&list).unwrap();
    };
    let relay = Relay::start(&server.url, move |_| Action::Alter(narrow_first_band));
    let (_, rows) = run_json(&["predict", SAMPLE, "--age", "3", "--server", &relay.url]);
    assert_eq!(get_error_code(&rows[0]), "age_bands_too_narrow");
    assert_eq!(relay.get_transcript(), ["GET /v1/models 0"]);
}

#[test]
fn a_manifest_for_one_year_is_rejected_even_if_the_model_list_is_valid() {
    let server = Server::start(&["--only", "pneumonia-28"]);
    let narrow_band = |body: &mut Vec<u8>| {
        let mut manifest = veilray_protocol::Manifest::from_bytes(body).unwrap();
        manifest.metadata.card.age_range = Some([1, 4]);
        *body = manifest.to_bytes();
    };
    let relay = Relay::start(&server.url, move |request| {
        if request.path.ends_with("manifest") { Action::Alter(narrow_band) } else { Action::Forward }
    });
    let (_, rows) = run_json(&["predict", SAMPLE, "--age", "3", "--server", &relay.url]);
    assert_eq!(get_error_code(&rows[0]), "age_bands_too_narrow");
}

#[test]
fn a_redirect_is_not_followed() {
    let server = Server::start(&["--only", "pneumonia-28"]);
    let target = Relay::start(&server.url, |_| Action::Forward);
    let location = format!("location: {}/v1/models\r\n", target.url);
    let relay = Relay::start(&server.url, move |_| Action::Reply(307, location.clone()));
    assert!(
        get_failure_message(&["predict", SAMPLE, "--age", "3", "--server", &relay.url])
            .contains("redirects are not followed")
    );
    assert!(target.get_transcript().is_empty());
}
