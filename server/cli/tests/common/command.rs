//! Runs the `veilray` binary, and parses its output.

use std::io::BufRead;
use std::process::{Command, Output};

use serde_json::Value;

use super::data::get_project_root;

/// `veilray --json ARGS`, in the project root.
pub fn build_command(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_veilray"));
    command.current_dir(get_project_root()).arg("--json").args(args);
    command
}

/// Returns whether the command succeeded, and its JSON rows.
pub fn run_json(args: &[&str]) -> (bool, Vec<Value>) {
    let output = build_command(args).output().unwrap();
    std::assert_matches!(output.status.code(), Some(0..=3), "{}", String::from_utf8_lossy(&output.stderr));
    (output.status.success(), parse_rows(&output.stdout))
}

pub fn run_without_json(args: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_veilray")).current_dir(get_project_root()).args(args).output().unwrap()
}

pub fn parse_rows(stdout: &[u8]) -> Vec<Value> {
    stdout.lines().map(|line| serde_json::from_str(&line.unwrap()).unwrap()).collect()
}

/// Empty for a row that has no error.
pub fn get_error_code(row: &Value) -> &str {
    row["error"]["code"].as_str().unwrap_or("")
}

/// Runs a command that must succeed with one row, and returns that row.
pub fn run_successfully(args: &[&str]) -> Value {
    let (success, mut rows) = run_json(args);
    assert!(success && rows.len() == 1, "{args:?}: {rows:?}");
    rows.remove(0)
}

/// Runs a command that must fail with one row, and returns that row's error message.
pub fn get_failure_message(args: &[&str]) -> String {
    let (success, rows) = run_json(args);
    assert!(!success && rows.len() == 1, "{args:?}: {rows:?}");
    rows[0]["error"]["message"].as_str().unwrap().into()
}

pub fn parse_number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

#[track_caller]
pub fn assert_logits_match(actual: &Value, expected: &Value) {
    let actual: Vec<f64> = serde_json::from_value(actual.clone()).unwrap();
    let expected: Vec<f64> = serde_json::from_value(expected.clone()).unwrap();
    let tolerance = veilray_protocol::compute_logit_tolerance(&expected);
    assert_eq!(actual.len(), expected.len(), "{actual:?} and {expected:?} differ in length");
    assert!(
        actual.iter().zip(&expected).all(|(actual, expected)| (actual - expected).abs() <= tolerance),
        "{actual:?} and {expected:?} differ by more than {tolerance}"
    );
}
