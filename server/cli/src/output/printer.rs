//! Results go to standard output, as text or as JSON. Everything else goes to standard error.

use std::io::{self, Write};
use std::process::ExitCode;

use serde::Serialize;
use serde_json::json;

use super::errors::{UsageError, add_flag_hint};

/// The exit status for conflicting flags. clap uses the same for flags that do not parse.
const USAGE_STATUS: u8 = 2;

#[derive(Clone, Copy)]
pub struct Output {
    pub is_json: bool,
}

impl Output {
    /// Prints `result` as a line of JSON, or else `text`.
    pub fn print_result(self, result: &impl Serialize, text: impl AsRef<str>) -> anyhow::Result<()> {
        let line = if self.is_json { &serde_json::to_string(result)? } else { text.as_ref() };
        Ok(writeln!(io::stdout(), "{line}")?)
    }

    /// Prints an error that ends the command, and returns the exit status.
    pub fn report_failure(self, error: &anyhow::Error) -> ExitCode {
        let problem = add_flag_hint(error);
        eprintln!("error: {}", problem.message);
        if self.is_json {
            // Nothing more can be done if standard output is what failed.
            let _ = self.print_result(&json!({ "error": problem }), "");
        }
        if error.is::<UsageError>() { ExitCode::from(USAGE_STATUS) } else { ExitCode::FAILURE }
    }
}
