//! Cohorts: many images under one key.

mod common;

use std::process::Command;

use common::images::{encoders, read_sample};
use common::*;
use image::{GrayImage, Luma};

/// Writes `image_count` distinct images and one truncated file to the directory `scans`, and returns its path.
fn write_scans(directory: &TempDirectory, image_count: u32) -> String {
    let sample = image::open(get_project_root().join(SAMPLE)).unwrap().thumbnail(64, 64).to_luma8();
    for index in 0..image_count {
        let gamma = 0.7 + 0.6 * index as f32 / image_count as f32;
        let compute_pixel = |x, y| Luma([(255.0 * (f32::from(sample[(x, y)][0]) / 255.0).powf(gamma)) as u8]);
        let image = GrayImage::from_fn(sample.width(), sample.height(), compute_pixel);
        image.save(directory.path(&format!("scans/{index:04}.png"))).unwrap();
    }
    directory.write("scans/0007-truncated.png", &read_sample()[..500]);
    directory.path("scans")
}

fn assert_rows_match_plaintext(scan_directory: &str, flags: &[&str]) {
    let predict = ["predict", scan_directory, "--model=pneumonia-28", "--age=3"];
    let (_, plain_rows) = run_json(&[&predict[..], &["--plain"]].concat());
    let (succeeded, rows) = run_json(&[&predict[..], flags].concat());
    assert!(!succeeded);
    assert_eq!(rows.len(), plain_rows.len());
    for (row, plain_row) in rows.iter().zip(&plain_rows) {
        assert_eq!(row["file"], plain_row["file"]);
        assert_eq!(row["error"], plain_row["error"]);
        if plain_row["error"].is_null() {
            assert_logits_match(&row["logits"], &plain_row["logits"]);
        }
    }
    let failed_rows: Vec<_> = rows.iter().filter(|row| !row["error"].is_null()).collect();
    assert_eq!(failed_rows.len(), 1, "{failed_rows:?}");
    assert!(failed_rows[0]["file"].as_str().unwrap().ends_with("truncated.png"), "{failed_rows:?}");
}

fn count_queries(server: &Server) -> usize {
    server
        .fetch_metrics()
        .lines()
        .filter(|line| line.contains("requests_total") && line.contains("queries"))
        .map(|line| line.rsplit(' ').next().unwrap().parse::<usize>().unwrap())
        .sum()
}

#[test]
fn full_batches_are_sent_as_cohorts_and_the_remainder_as_single_queries() {
    let directory = TempDirectory::new();
    let server = Server::start(&["--only", "pneumonia-28"]);
    let scan_directory = write_scans(&directory, 2 * 4080 + 5);
    assert_rows_match_plaintext(&scan_directory, &["--server", &server.url]);
    assert_eq!(count_queries(&server), 2 + 5);
    let peak_bytes = server.read_peak_bytes();
    assert!(peak_bytes.is_none_or(|bytes| bytes < 1_200_000_000), "{peak_bytes:?}");
    assert_rows_match_plaintext(&scan_directory, &[]);
}

#[test]
fn server_with_too_little_memory_for_a_cohort_receives_single_queries() {
    let directory = TempDirectory::new();
    let server = Server::start(&["--only", "pneumonia-28", "--memory", "1500", "--threads", "2"]);
    assert_rows_match_plaintext(&write_scans(&directory, 800), &["--server", &server.url]);
    assert_eq!(count_queries(&server), 800);
}

#[test]
fn zip_entries_are_listed_at_the_position_of_the_archive() {
    let directory = TempDirectory::new();
    let sample = read_sample();
    directory.write("scans/a.png", &sample);
    directory.write("scans/b.zip", encoders::create_zip(&[("1.png", &sample), ("2.png", &sample)]));
    directory.write("scans/c.png", &sample);
    let last_file = directory.write("d.png", &sample);
    let (succeeded, rows) =
        run_json(&["predict", &directory.path("scans"), &last_file, "--plain", "--age=3"]);
    let names: Vec<_> =
        rows.iter().map(|row| row["file"].as_str().unwrap().rsplit('/').next().unwrap()).collect();
    assert!(succeeded, "{rows:?}");
    assert_eq!(names, ["a.png", "1.png", "2.png", "c.png", "d.png"]);
}

#[test]
fn csv_output_escapes_formulas_and_marks_failed_rows() {
    let directory = TempDirectory::new();
    let names = ["=1+1.png", "a;\"b\", c.png", "@empty.png"];
    directory.write(names[0], read_sample());
    directory.write(names[1], read_sample());
    directory.write(names[2], "");
    let output = Command::new(env!("CARGO_BIN_EXE_veilray"))
        .args(["predict", "--csv", "--model=pneumonia-28", "--age=3"])
        .args(names)
        .current_dir(directory.path(""))
        .output()
        .unwrap();
    assert!(!output.status.success());
    let mut reader = csv::Reader::from_reader(&output.stdout[..]);
    assert_eq!(
        reader.headers().unwrap().iter().skip(6).collect::<Vec<_>>(),
        ["score NORMAL", "score PNEUMONIA", "model", "age", "population"]
    );
    let rows: Vec<_> = reader.records().map(Result::unwrap).collect();
    let cells: Vec<_> = rows.iter().map(|row| [&row[0], &row[2]]).collect();
    assert_eq!(cells, [["'=1+1.png", "negative"], [names[1], "negative"], ["'@empty.png", "failed"]]);
    let plain = run_successfully(&["predict", SAMPLE, "--plain", "--model=pneumonia-28", "--age=3"]);
    assert!((rows[0][7].parse::<f64>().unwrap() - parse_number(&plain["scores"]["PNEUMONIA"])).abs() < 0.01);
}

#[test]
fn bench_of_a_small_batch_uses_no_cohort_and_counts_ntts() {
    let report = run_successfully(&["bench", "--batch", "3"]);
    assert!(report["cohort"].is_null());
    assert_eq!(report["matching"], 3);
    let stages = report["stages"].as_array().unwrap();
    let ntt_count: u64 = stages.iter().map(|stage| stage["transforms"].as_u64().unwrap()).sum();
    assert!((300..380).contains(&ntt_count), "{ntt_count}");
}

#[test]
fn bench_of_a_large_batch_uses_a_cohort() {
    let report = run_successfully(&["bench", "--batch", "300"]);
    assert!(report["cohort"]["query_bytes"].as_u64().unwrap() < 145_000_000);
    assert_eq!(report["matching"], 200 + 300);
}
