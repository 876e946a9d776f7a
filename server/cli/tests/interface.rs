//! The `--help` text and the OpenAPI document, against snapshots. `VEILRAY_UPDATE=1` rewrites the snapshots.

mod common;

use std::path::Path;
use std::process::Command;

use common::Server;
use serde_json::Value;

/// Compares line by line, so that a failure shows the first difference.
fn assert_matches_snapshot(actual: &str, file_name: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(file_name);
    if std::env::var_os("VEILRAY_UPDATE").is_some() {
        std::fs::write(&path, actual).unwrap();
    }
    let expected = std::fs::read_to_string(&path).unwrap();
    for (index, (actual_line, expected_line)) in actual.lines().zip(expected.lines()).enumerate() {
        assert_eq!(actual_line, expected_line, "line {} of {file_name} differs", index + 1);
    }
    assert_eq!(actual.lines().count(), expected.lines().count(), "the line count of {file_name} differs");
}

/// Returns the command line and its output.
fn capture_help(command_name: Option<&str>) -> String {
    let args: Vec<&str> = command_name.into_iter().chain(["--help"]).collect();
    // The help text includes the value of each environment variable that is set.
    let output = Command::new(env!("CARGO_BIN_EXE_veilray")).env_clear().args(&args).output().unwrap();
    assert!(output.status.success(), "{args:?}: {output:?}");
    format!("$ veilray {}\n{}", args.join(" "), String::from_utf8(output.stdout).unwrap())
}

fn parse_command_names(help: &str) -> impl Iterator<Item = &str> {
    let command_lines = help.lines().skip_while(|&line| line != "Commands:").skip(1);
    command_lines.map_while(|line| line.split_whitespace().next()).filter(|&name| name != "help")
}

#[test]
fn help_of_the_program_and_of_every_command_matches_the_snapshot() {
    let program_help = capture_help(None);
    let mut sections = vec![program_help.clone()];
    sections.extend(parse_command_names(&program_help).map(|name| capture_help(Some(name))));
    assert_matches_snapshot(&sections.join("\n"), "help.txt");
}

#[test]
fn openapi_document_matches_the_snapshot() {
    let (status, body) = Server::start(&["--only", "pneumonia-28"]).send("GET", "openapi.json", &[]);
    assert_eq!(status, 200);
    let mut document: Value = serde_json::from_slice(&body).unwrap();
    document.sort_all_objects();
    assert_matches_snapshot(&format!("{document:#}\n"), "openapi.json");
}
