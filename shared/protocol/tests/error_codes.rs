//! The wire form of error codes, and the files that are generated from them.
//!
//! `VEILRAY_UPDATE=1 cargo test -p veilray-protocol --test error_codes` rewrites those files.

use std::path::Path;

use veilray_protocol::{ErrorCode, Problem};

/// Compares the text between two markers in a file of the repository with `expected`, or rewrites it.
#[track_caller]
fn assert_generated_section(relative_path: &str, start_marker: &str, end_marker: &str, expected: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(relative_path);
    let text = std::fs::read_to_string(&path).unwrap();
    let split_at_markers = || {
        let (prefix, remainder) = text.split_once(start_marker)?;
        let (section, suffix) = remainder.split_once(end_marker)?;
        Some((prefix, section, suffix))
    };
    let (prefix, section, suffix) = split_at_markers()
        .unwrap_or_else(|| panic!("{relative_path} must contain {start_marker:?} and then {end_marker:?}"));
    if std::env::var("VEILRAY_UPDATE").is_ok_and(|value| value == "1") {
        std::fs::write(&path, [prefix, start_marker, expected, end_marker, suffix].concat()).unwrap();
    } else {
        assert_eq!(section, expected, "{relative_path} is out of date; run this test with VEILRAY_UPDATE=1");
    }
}

#[test]
fn the_documentation_lists_every_code() {
    let mut table = String::from("\n\n| Code | HTTP | Meaning |\n|---|---|---|\n");
    for code in ErrorCode::ALL {
        let status = code.get_http_status().map(|status| format!("{status} ")).unwrap_or_default();
        table += &format!("| `{code}` | {status}| {} |\n", code.get_meaning().unwrap());
    }
    table.push('\n');
    assert_generated_section(
        "docs/protocol.md",
        "<!-- error-codes:start -->",
        "<!-- error-codes:end -->",
        &table,
    );
}

#[test]
fn the_typescript_union_lists_every_code() {
    let mut members: Vec<_> = ErrorCode::ALL.iter().map(|code| format!("  | \"{code}\"\n")).collect();
    members.sort();
    assert_generated_section(
        "web/package/js/index.d.ts",
        "export type ErrorCode =\n",
        "  | (string & {});",
        &members.concat(),
    );
}

#[test]
fn every_spelling_parses_to_its_own_code() {
    for code in ErrorCode::ALL {
        assert_eq!(ErrorCode::from(code.as_str()), *code);
    }
}

#[test]
fn a_code_from_a_newer_server_passes_through() {
    let problem: Problem = serde_json::from_str(r#"{"code":"quota_exceeded","detail":"wait"}"#).unwrap();
    assert_eq!(serde_json::to_string(&problem).unwrap(), r#"{"code":"quota_exceeded","message":"wait"}"#);
}
