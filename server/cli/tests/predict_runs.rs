//! `predict` over many files: rows, counts, exit statuses, server failures and resuming.

mod common;

use std::sync::atomic::{AtomicUsize, Ordering};

use common::images::encoders::create_zip;
use common::images::{build_diverging_image, read_sample, write_copies};
use common::relay::{Action, Relay, forge_ciphertext};
use common::*;

const CHILD_FLAGS: [&str; 4] = ["--model", "pneumonia-28", "--age", "3"];

#[test]
fn a_corrupt_file_gets_a_row_and_the_run_ends_with_counts() {
    let directory = TempDirectory::new();
    let sample = read_sample();
    let files: [(&str, &[u8]); 6] = [
        ("scans/a.png", &sample),
        ("scans/b.jpg", b""),
        ("scans/c.dcm", &[0; 5000]),
        ("scans/d.png", b"<!doctype html><title>Sign in</title>"),
        ("scans/notes.txt", b"notes"),
        ("scans/._a.png", b"\0\x05\x16\x07"),
    ];
    files.iter().for_each(|(name, bytes)| drop(directory.write(name, bytes)));
    for source in [directory.path("scans"), directory.write("scans.zip", create_zip(&files))] {
        let output =
            build_command(&[&["predict", &source, "--plain"][..], &CHILD_FLAGS].concat()).output().unwrap();
        let rows = parse_rows(&output.stdout);
        assert_eq!(
            rows.iter().map(get_error_code).collect::<Vec<_>>(),
            ["", "not_an_image", "not_an_image", "not_an_image"]
        );
        assert!(String::from_utf8_lossy(&output.stderr).ends_with("1 scored, 3 rejected, 2 skipped.\n"));
        assert_eq!(output.status.code(), Some(3));
    }
}

#[test]
fn the_exit_status_distinguishes_success_rejection_failure_and_usage_errors() {
    let get_status = |flags: &[&str]| {
        build_command(&[&["predict", SAMPLE, "--plain"], flags].concat()).output().unwrap().status.code()
    };
    assert_eq!(get_status(&["--age", "3"]), Some(0));
    assert_eq!(get_status(&["--age", "9"]), Some(3));
    assert_eq!(get_status(&["--model", "missing"]), Some(1));
    assert_eq!(get_status(&["--age", "3,5"]), Some(2));
    assert_eq!(get_status(&["--csv"]), Some(2));
}

#[cfg(target_os = "linux")]
#[test]
fn file_names_that_are_not_utf8_stay_distinct() {
    use std::os::unix::ffi::OsStrExt;
    let directory = TempDirectory::new();
    for name in [b"M\xfcller.png", b"M\xf6ller.png"] {
        let path = std::path::Path::new(&directory.path("")).join(std::ffi::OsStr::from_bytes(name));
        std::fs::write(path, read_sample()).unwrap();
    }
    let (_, rows) = run_json(&[&["predict", &directory.path(""), "--plain"][..], &CHILD_FLAGS].concat());
    let names: Vec<_> =
        rows.iter().map(|row| row["file"].as_str().unwrap().rsplit('/').next().unwrap()).collect();
    assert_eq!(names, ["M\u{fffd}F6ller.png", "M\u{fffd}FCller.png"]);
}

#[test]
fn a_diverging_image_is_out_of_range_in_every_mode() {
    let directory = TempDirectory::new();
    let mut cases = vec![("pneumonia-28", directory.write("diverging.png", build_diverging_image()))];
    cases.extend(find_data("../cases/images/dim_white_square.png").map(|path| ("pneumonia", path)));
    for (model, image) in cases {
        for flags in [&["--plain"][..], &[], &["--verdict-only"], &["--verdict-only", "--plain"]] {
            let (_, rows) = run_json(&[&["predict", &image, "--model", model, "--age", "3"], flags].concat());
            assert_eq!(get_error_code(&rows[0]), "out_of_range", "{model} {flags:?}");
            assert!(rows[0].get("label").is_none());
        }
    }
}

#[test]
fn a_disconnected_server_stops_the_run_and_resume_sends_only_unanswered_images() {
    let server = Server::start(&["--only", "pneumonia-28"]);
    let directory = TempDirectory::new();
    let scans = write_copies(&directory, 60);
    let query_count = AtomicUsize::new(0);
    let failing_relay = Relay::start(&server.url, move |request| {
        match (request.method == "POST").then(|| query_count.fetch_add(1, Ordering::Relaxed)) {
            None | Some(0 | 2) => Action::Forward,
            Some(1) => Action::Alter(forge_ciphertext),
            Some(_) => Action::Disconnect,
        }
    });
    let predict_args = [&["predict", &scans, "--csv"][..], &CHILD_FLAGS].concat();
    let first = run_without_json(&[&predict_args[..], &["--server", &failing_relay.url]].concat());
    assert_eq!(first.status.code(), Some(1));
    // Three answers, and five attempts each for two more images.
    assert_eq!(failing_relay.count_requests("POST"), 3 + 2 * 5);
    let get_errors = |csv: &[u8]| -> Vec<String> {
        csv::Reader::from_reader(csv).records().map(|record| record.unwrap()[4].to_owned()).collect()
    };
    assert_eq!(get_errors(&first.stdout), [&["", "check_failed", ""][..], &["network"; 57]].concat());

    let healthy_relay = Relay::start(&server.url, |_| Action::Forward);
    let first_path = directory.write("first.csv", &first.stdout);
    let second = run_without_json(
        &[&predict_args[..], &["--server", &healthy_relay.url, "--resume", &first_path]].concat(),
    );
    assert_eq!(get_errors(&second.stdout), [&["", "check_failed"][..], &[""; 58]].concat());
    assert_eq!(healthy_relay.count_requests("POST"), 57);
    assert_eq!(second.status.code(), Some(3));
}

#[test]
fn resume_recomputes_a_truncated_row() {
    let directory = TempDirectory::new();
    let predict_args = ["predict", &write_copies(&directory, 3), "--plain", "--model", "modality"];
    let complete = build_command(&predict_args).output().unwrap().stdout;
    let partial = directory.write("partial.jsonl", &complete[..complete.len() / 2]);
    assert_eq!(
        build_command(&[&predict_args[..], &["--resume", &partial]].concat()).output().unwrap().stdout,
        complete
    );
}

#[test]
fn resume_rejects_the_results_of_another_model_or_age() {
    let directory = TempDirectory::new();
    let results =
        build_command(&[&["predict", SAMPLE, "--plain"][..], &CHILD_FLAGS].concat()).output().unwrap().stdout;
    let resume_args = ["predict", SAMPLE, "--plain", "--resume", &directory.write("results.jsonl", results)];
    assert!(
        get_failure_message(&[&resume_args[..], &["--model", "modality"]].concat())
            .contains("by the model \"pneumonia-28\"")
    );
    assert!(
        get_failure_message(&[&resume_args[..], &["--model", "pneumonia-28", "--age", "4"]].concat())
            .contains("for another age")
    );
}

#[test]
fn a_cohort_upload_that_times_out_falls_back_to_single_queries() {
    let server = Server::start(&["--only", "pneumonia-28"]);
    let directory = TempDirectory::new();
    let relay = Relay::start(&server.url, |request| {
        if request.body_size > 100_000_000 { Action::Reply(408, String::new()) } else { Action::Forward }
    });
    let (success, rows) = run_json(
        &[&["predict", &write_copies(&directory, 760), "--server", &relay.url][..], &CHILD_FLAGS].concat(),
    );
    assert!(success && rows.len() == 760);
    assert!(relay.get_transcript().iter().any(|line| line.starts_with("POST") && line.contains("~cohort")));
}
