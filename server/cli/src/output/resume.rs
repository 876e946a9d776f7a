//! Carries the finished rows of an earlier `predict` over to a new one.

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use veilray_protocol::Problem;
use veilray_sdk::files::escape_path;
use veilray_sdk::is_decryption_outcome;
use veilray_storage::read_file;

use super::csv_writer::{LEADING_COLUMNS, TRAILING_COLUMNS, escape_cell};
use super::result_printer::ResultPrinter;

/// Above a million rows of the widest bundled model.
const MAX_RESULT_BYTES: usize = 2_000_000_000;

/// The rows that are not to be sent again: results, and failures of what was decrypted. To send only the latter again
/// would tell the server which they were.
#[derive(Default)]
pub struct FinishedRows {
    rows: Vec<(RowSummary, StoredRow)>,
    /// The rows' file names, as CSV cells.
    file_cells: HashSet<String>,
}

#[derive(Deserialize)]
struct RowSummary {
    /// Absent from the line that reports a failed run.
    file: Option<String>,
    model: Option<String>,
    age: Option<f64>,
    error: Option<Problem>,
}

enum StoredRow {
    Json(String),
    Csv(Vec<String>),
}

impl FinishedRows {
    /// Reads the output at `path`: CSV with `csv_header`, or without one lines of JSON.
    ///
    /// Each result must be from one of `model_names`, and for the age `given_age` if there is one.
    pub fn from_file(
        path: &Path,
        csv_header: Option<&[String]>,
        model_names: &[&str],
        given_age: Option<f64>,
    ) -> Result<Self> {
        let mut bytes = read_file(path, MAX_RESULT_BYTES)?;
        // A run that was killed may have written only part of its last row.
        bytes.truncate(bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |index| index + 1));
        let parse_rows = || {
            let text = String::from_utf8(bytes)?;
            let text = text.trim_start_matches('\u{feff}');
            let mut rows =
                csv_header.map_or_else(|| parse_json_lines(text), |header| parse_csv(text, header))?;
            rows.retain(|(row, _)| row.error.as_ref().is_none_or(|error| is_decryption_outcome(&error.code)));
            rows.iter().try_for_each(|(row, _)| row.check_settings(model_names, given_age)).map(|()| rows)
        };
        let rows = parse_rows().with_context(|| {
            format!("{} is not the unedited output of predict with these flags", escape_path(path))
        })?;
        let file_cells = rows.iter().filter_map(|(row, _)| row.file.as_deref().map(escape_cell)).collect();
        Ok(Self { rows, file_cells })
    }

    pub fn contains(&self, file: &str) -> bool {
        !self.file_cells.is_empty() && self.file_cells.contains(&escape_cell(file))
    }

    /// Prints the rows as they were, and counts them.
    pub fn print_rows(&self, printer: &mut ResultPrinter) -> Result<()> {
        for (summary, row) in &self.rows {
            match row {
                StoredRow::Csv(cells) => {
                    printer.csv_writer.iter_mut().try_for_each(|writer| writer.write_record(cells))?
                }
                StoredRow::Json(line) => writeln!(io::stdout(), "{line}")?,
            }
            match summary.error {
                Some(_) => printer.tally.rejected_count += 1,
                None => printer.tally.success_count += 1,
            }
        }
        Ok(())
    }
}

impl RowSummary {
    fn check_settings(&self, model_names: &[&str], given_age: Option<f64>) -> Result<()> {
        let file = self.file.as_deref().context("a row names no file")?;
        if self.error.is_none() {
            let model =
                self.model.as_deref().with_context(|| format!("the row of {file:?} names no model"))?;
            let is_known = model_names.iter().any(|name| escape_cell(name) == escape_cell(model));
            ensure!(is_known, "{file:?} was scored by the model {model:?}");
            ensure!(given_age.is_none() || given_age == self.age, "{file:?} was scored for another age");
        }
        Ok(())
    }
}

fn parse_json_lines(text: &str) -> Result<Vec<(RowSummary, StoredRow)>> {
    let lines = text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
    let parse_line = |(line, line_number): (&str, usize)| {
        let summary =
            serde_json::from_str(line).with_context(|| format!("line {line_number} is not a row of JSON"))?;
        Ok((summary, StoredRow::Json(line.into())))
    };
    lines.map(parse_line).collect()
}

fn parse_csv(text: &str, expected_header: &[String]) -> Result<Vec<(RowSummary, StoredRow)>> {
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    ensure!(
        text.is_empty() || reader.headers()? == expected_header,
        "its header is not {}",
        expected_header.join(",")
    );
    let mut rows = Vec::new();
    for record in reader.records() {
        let record = record?;
        if record.iter().all(str::is_empty) {
            continue;
        }
        // Escaping again changes no cell that predict wrote, and keeps an edited one from being a formula.
        let cells: Vec<String> = record.iter().map(escape_cell).collect();
        let [file, _, _, _, code, message] =
            cells.first_chunk::<{ LEADING_COLUMNS.len() }>().expect("the header's width");
        let [model, age, _] = cells.last_chunk::<{ TRAILING_COLUMNS.len() }>().expect("the header's width");
        let summary = RowSummary {
            file: Some(file.clone()),
            model: Some(model.clone()),
            age: age.parse().ok(),
            error: (!code.is_empty()).then(|| Problem::new(code.as_str().into(), message)),
        };
        rows.push((summary, StoredRow::Csv(cells)));
    }
    Ok(rows)
}
