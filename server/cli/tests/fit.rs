//! `fit` on tables, and `predict` with the fitted model.

mod common;

use std::collections::HashSet;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use common::*;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use serde_json::Value;
use veilray_evaluation::compute_max_abs_difference;

const HEADER: &str = "SystolicPressure,DailyDosage,HospitalWard,BadOutcome";
const FORMAT_1_MODEL: &str = "server/cli/tests/fixtures/format-1/table.fit.json";

/// Generates a CSV table whose outcome has the logit `slope * (pressure - dose - 0.2)`, with both uniform in [0, 1).
fn generate_table(row_count: usize, slope: f64) -> String {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let generate_row = |_| {
        let pressure: f64 = rng.random();
        let dose: f64 = rng.random();
        let probability = 1.0 / (1.0 + (-slope * (pressure - dose - 0.2)).exp());
        let outcome = if rng.random::<f64>() < probability { "yes" } else { "no" };
        let ward = ["Eastside", "Westside", "Northside"][rng.random_range(0..3)];
        format!("{:.5},{dose:.7},{ward},{outcome}\n", 100.0 + 80.0 * pressure)
    };
    format!("{HEADER}\n{}", (0..row_count).map(generate_row).collect::<String>())
}

/// Fits `csv`, writes the model to `fit.json` in `directory`, and returns the report.
fn fit_table(directory: &TempDirectory, csv: &str, flags: &[&str]) -> Value {
    let table = directory.write("table.csv", csv);
    let model = directory.path("fit.json");
    run_successfully(&[&["fit", &table, "--target", "BadOutcome", "--out", &model], flags].concat())
}

fn assert_fit_matches_plaintext(report: &Value) {
    let parse_weights =
        |key: &str| serde_json::from_value::<Vec<f64>>(report[key]["weights"].clone()).unwrap();
    assert!(
        compute_max_abs_difference(&parse_weights("encrypted"), &parse_weights("plain")) <= 0.01,
        "{report}"
    );
    assert!(
        (parse_number(&report["encrypted"]["f1"]) - parse_number(&report["plain"]["f1"])).abs() <= 0.01,
        "{report}"
    );
}

fn has_stored_keys(server: &Server) -> bool {
    !server.fetch_metrics().lines().any(|line| line == "veilray_key_bytes 0")
}

fn read_format_1_model() -> String {
    std::fs::read_to_string(get_project_root().join(FORMAT_1_MODEL)).unwrap()
}

#[test]
fn framingham_matches_plaintext_on_ten_splits_and_reaches_its_documented_f1() {
    let Some(table) = find_data("framingham.csv") else { return };
    let directory = TempDirectory::new();
    let measure_f1 = |seed: u32| {
        let flags = ["--seed", &seed.to_string(), "--out", &directory.path("fit.json")];
        let report = run_successfully(&[&["fit", &table, "--target", "TenYearCHD"], &flags[..]].concat());
        assert_fit_matches_plaintext(&report);
        assert!(report["read"] == 4240 && report["dropped"] == 582 && report["rows"] == 892, "{report}");
        parse_number(&report["encrypted"]["f1"])
    };
    let mean_f1 = (0..10).map(measure_f1).sum::<f64>() / 10.0;
    assert!(mean_f1 >= 0.66, "{mean_f1}");
}

#[test]
fn fit_recovers_the_true_weights_from_one_ciphertext_and_from_many_blocks() {
    for row_count in [300, 12_000] {
        let report = fit_table(
            &TempDirectory::new(),
            &generate_table(row_count, 5.0),
            &["--no-balance", "--epochs", "20"],
        );
        assert_fit_matches_plaintext(&report);
        // A uniform column has standard deviation 0.289, so its true weight is 1.44, with an error of 0.2 on 240 rows.
        let weights = &report["encrypted"]["weights"];
        assert!((0.8..2.0).contains(&parse_number(&weights[1])), "{report}");
        assert!((-2.0..-0.8).contains(&parse_number(&weights[2])), "{report}");
    }
}

#[test]
fn fit_converges_on_separable_classes_with_outliers_and_reports_projections_and_clipping() {
    let csv = generate_table(2000, 1000.0) + "140,0.5,Southside,yes\n141,-3,Eastside,no\n";
    let report = fit_table(
        &TempDirectory::new(),
        &csv,
        &["--no-balance", "--l2", "0", "--epochs", "80", "--seed", "1"],
    );
    assert_fit_matches_plaintext(&report);
    assert!(parse_number(&report["encrypted"]["shrunk"]) > 0.0, "{report}");
    assert!(parse_number(&report["clipped"]) > 0.0, "{report}");
    assert!(parse_number(&report["encrypted"]["auc"]) > 0.99, "{report}");
}

fn assert_invalid_rows_fail_individually(directory: &TempDirectory, model: &str) {
    let server = Server::start(&["--only", "digits"]);
    let csv = "HospitalWard;DailyDosage;SystolicPressure\nEASTSIDE;0,1;175\nMoon;0,5;120\n\nWestside;;120\n\
        Westside;0,9;105\nWestside;0,9;-999\nWestside;1\nWestside;1;120;7\n";
    let table = directory.write("new.csv", csv);
    let run_predict = |flags: &[&str]| run_json(&[&["predict", &table, "--model", model], flags].concat());
    let assert_error_contains = |row: &Value, expected: &str| {
        assert!(row["error"]["message"].as_str().unwrap().contains(expected), "{row}");
    };
    let (_, plain_rows) = run_predict(&["--plain"]);
    for (succeeded, rows) in [run_predict(&[]), run_predict(&["--server", &server.url])] {
        assert!(!succeeded);
        for (index, label) in [(0, "BadOutcome"), (3, "not BadOutcome")] {
            assert_eq!(rows[index]["label"], label, "{rows:?}");
            assert_logits_match(&rows[index]["logits"], &plain_rows[index]["logits"]);
        }
        assert_error_contains(&rows[1], r#"row 3, column "HospitalWard""#);
        assert_error_contains(&rows[2], r#"row 5, column "DailyDosage""#);
    }
    assert_eq!(plain_rows.len(), 7);
    for (row, expected) in plain_rows[4..].iter().zip(["far outside the range", "fewer cells", "more cells"])
    {
        assert_error_contains(row, expected);
    }
    assert!(!has_stored_keys(&server));
}

fn assert_large_table_matches_plaintext(directory: &TempDirectory, model: &str) {
    let table = directory.write("large.csv", generate_table(5000, 5.0));
    let (_, rows) = run_json(&["predict", &table, "--model", model]);
    let (_, plain_rows) = run_json(&["predict", &table, "--model", model, "--plain"]);
    assert_eq!(rows.len(), 5000);
    for (row, plain_row) in rows.iter().zip(&plain_rows) {
        assert_logits_match(&row["logits"], &plain_row["logits"]);
    }
}

#[test]
fn fitted_model_scores_new_rows_encrypted() {
    let directory = TempDirectory::new();
    fit_table(&directory, &generate_table(500, 5.0), &[]);
    let model = directory.path("fit.json");
    assert_invalid_rows_fail_individually(&directory, &model);
    assert_large_table_matches_plaintext(&directory, &model);
}

#[test]
fn predict_rejects_a_table_without_the_model_columns() {
    let directory = TempDirectory::new();
    let table = directory.write("other.csv", "a,b\n1,2\n");
    let message = get_failure_message(&["predict", &table, "--model", FORMAT_1_MODEL]);
    assert!(message.contains("no column"), "{message}");
}

#[test]
fn model_with_a_newer_format_version_is_neither_read_nor_overwritten() {
    let directory = TempDirectory::new();
    let table = directory.write("table.csv", generate_table(500, 5.0));
    let mut stored_model: Value = serde_json::from_str(&read_format_1_model()).unwrap();
    stored_model["veilray_fit"] = 2.into();
    let model = directory.write("newer.json", stored_model.to_string());
    let message = get_failure_message(&["predict", &table, "--model", &model]);
    assert!(message.contains("upgrade"), "{message}");
    let message = get_failure_message(&["fit", &table, "--target", "BadOutcome", "--out", &model]);
    assert!(message.contains("is not from fit"), "{message}");
}

#[test]
fn predict_reads_a_model_of_format_version_1() {
    let directory = TempDirectory::new();
    let table = directory.write("rows.csv", "age,ward\n70,west\n");
    let row = run_successfully(&["predict", &table, "--model", FORMAT_1_MODEL]);
    // 0.25 + 0.5 * (70 - 50) / 10 - 1 * (1 - 0.5) / 0.5, plus the offset of -1.5.
    assert!((parse_number(&row["logits"][0]) - (0.25 - 1.5)).abs() < 0.01, "{row}");
    assert_eq!(row["label"], "ill");
}

/// Returns the logit of a row in `ward` under a stored model with the two `categories`.
fn score_ward(categories: [&str; 2], ward: &str) -> f64 {
    let directory = TempDirectory::new();
    let stored_model = read_format_1_model().replace("east", categories[0]).replace("west", categories[1]);
    let model = directory.write("table.fit.json", stored_model.replace("\"age\"", "\"\u{e2}ge\""));
    let table = directory.write("rows.csv", format!("a\u{302}ge,ward\n70,{ward}\n"));
    parse_number(&run_successfully(&["predict", &table, "--model", &model, "--plain"])["logits"][0])
}

#[test]
fn predict_matches_categories_and_column_names_in_any_unicode_form() {
    assert_eq!(score_ward(["east", "z\u{fc}rich"], "Zu\u{308}rich"), -1.25);
}

#[test]
fn stored_model_with_two_unicode_forms_of_a_category_keeps_both_scores() {
    let categories = ["zu\u{308}rich", "z\u{fc}rich"];
    assert_eq!(categories.map(|ward| score_ward(categories, ward)), [0.75, -1.25]);
}

/// A TCP proxy in front of a test server, which records the bytes of both directions.
struct RecordingProxy {
    url: String,
    traffic: Arc<Mutex<Vec<u8>>>,
}

impl RecordingProxy {
    fn start(server: &Server) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy =
            Self { url: format!("http://{}", listener.local_addr().unwrap()), traffic: Arc::default() };
        let server_address = server.url.trim_start_matches("http://").to_owned();
        let traffic = proxy.traffic.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().map(Result::unwrap) {
                let upstream = TcpStream::connect(&server_address).unwrap();
                Self::spawn_forwarder(&client, &upstream, traffic.clone());
                Self::spawn_forwarder(&upstream, &client, traffic.clone());
            }
        });
        proxy
    }

    fn spawn_forwarder(source: &TcpStream, destination: &TcpStream, traffic: Arc<Mutex<Vec<u8>>>) {
        let mut source = source.try_clone().unwrap();
        let mut destination = destination.try_clone().unwrap();
        destination.set_nodelay(true).unwrap();
        std::thread::spawn(move || {
            let mut buffer = vec![0; 1 << 20];
            while let Ok(length @ 1..) = source.read(&mut buffer) {
                traffic.lock().unwrap().extend(&buffer[..length]);
                drop(destination.write_all(&buffer[..length]));
            }
            destination.shutdown(Shutdown::Write)
        });
    }
}

struct RecordedFit {
    report: Value,
    traffic: Vec<u8>,
}

fn record_fit(server: &Server, csv: &str) -> RecordedFit {
    let proxy = RecordingProxy::start(server);
    let report =
        fit_table(&TempDirectory::new(), csv, &["--server", &proxy.url, "--epochs", "3", "--no-balance"]);
    assert_fit_matches_plaintext(&report);
    let traffic = std::mem::take(&mut *proxy.traffic.lock().unwrap());
    RecordedFit { report, traffic }
}

#[test]
fn traffic_contains_no_cell_weight_or_name_and_its_length_is_independent_of_them() {
    let server = Server::start(&["--only", "digits"]);
    let csv = generate_table(400, 5.0);
    let RecordedFit { report, traffic } = record_fit(&server, &csv);
    let cells = csv.split([',', '\n']).filter(|cell| cell.len() >= 8);
    let weights = report["encrypted"]["weights"].as_array().unwrap().iter().map(parse_number);
    let numbers = cells
        .clone()
        .filter_map(|cell| cell.parse().ok())
        .chain(weights.filter(|weight| weight.fract() != 0.0));
    let mut secrets: Vec<Vec<u8>> = cells.map(Into::into).collect();
    secrets.extend(numbers.map(|number| number.to_le_bytes().into()));
    let secret_prefixes: HashSet<_> = secrets.iter().map(|secret| &secret[..8]).collect();
    assert!(secret_prefixes.len() > 1000);
    assert!(!traffic.windows(8).any(|window| secret_prefixes.contains(window)));

    // Apart from the headers, the bytes are uniform: each value's frequency is within 20% of 1/256.
    assert!(traffic.len() > 1_000_000);
    let mut relative_frequencies = [0.0; 256];
    for &byte in &traffic {
        relative_frequencies[usize::from(byte)] += 256.0 / traffic.len() as f64;
    }
    assert!(relative_frequencies.iter().all(|frequency| (0.8..1.2).contains(frequency)));

    assert_eq!(record_fit(&server, &generate_table(550, 50.0)).traffic.len(), traffic.len());
    assert!(!has_stored_keys(&server));
}

#[test]
fn table_above_the_server_memory_limit_is_rejected() {
    let directory = TempDirectory::new();
    let server = Server::start(&["--only", "digits", "--table-memory", "25"]);
    let table = directory.write("table.csv", generate_table(30_000, 5.0));
    let model = directory.path("fit.json");
    let message = get_failure_message(&[
        "fit",
        &table,
        "--target",
        "BadOutcome",
        "--out",
        &model,
        "--server",
        &server.url,
    ]);
    assert!(message.contains("this server allows 25"), "{message}");
    assert!(!has_stored_keys(&server));
}

#[test]
fn cancelled_fit_leaves_no_keys_and_no_model_file() {
    let directory = TempDirectory::new();
    let server = Server::start(&["--only", "digits", "--table-memory", "25"]);
    let table = directory.write("table.csv", generate_table(300, 5.0));
    let model = directory.path("fit.json");
    let mut command = build_command(&["fit", &table, "--target", "BadOutcome", "--out", &model]);
    let child =
        command.args(["--server", &server.url, "--epochs", "10000"]).stdout(Stdio::piped()).spawn().unwrap();
    while !has_stored_keys(&server) {
        std::thread::sleep(Duration::from_millis(20));
    }
    assert!(
        Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap().success()
    );
    let output: Value = serde_json::from_slice(&child.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(get_error_code(&output), "cancelled", "{output}");
    assert!(!has_stored_keys(&server));
    assert!(!std::fs::exists(model).unwrap());
}
