//! Results as CSV, for a spreadsheet.

use std::io::{self, Stdout};

use anyhow::Result;
use csv::{QuoteStyle, Writer, WriterBuilder};
use veilray_client::Prediction;
use veilray_protocol::{OutputSpec, Problem};

use super::format::{format_verdict, replace_control_characters};

pub const LEADING_COLUMNS: [&str; 6] = ["file", "label", "verdict", "uncertain", "error", "message"];
pub const TRAILING_COLUMNS: [&str; 3] = ["model", "age", "population"];

/// A model whose results are printed.
pub struct ReportedModel {
    pub name: String,
    pub output: OutputSpec,
    pub is_verdict_only: bool,
}

/// A column between the leading and the trailing ones. It is empty in the rows of a model without that label.
#[derive(PartialEq)]
enum LabelColumn {
    Score(String),
    Verdict(String),
}

pub struct CsvWriter {
    writer: Writer<Stdout>,
    label_columns: Vec<LabelColumn>,
}

impl CsvWriter {
    /// A writer with a column for each score of `models`, or for each finding of a verdict-only one.
    pub fn new(models: &[ReportedModel]) -> Self {
        let mut label_columns = Vec::new();
        for ReportedModel { output, is_verdict_only, .. } in models {
            let mut columns: Vec<LabelColumn> = if *is_verdict_only {
                output.get_finding_labels().iter().cloned().map(LabelColumn::Verdict).collect()
            } else {
                output.labels.iter().cloned().map(LabelColumn::Score).collect()
            };
            columns.retain(|column| !label_columns.contains(column));
            label_columns.extend(columns);
        }
        let writer = WriterBuilder::new().quote_style(QuoteStyle::NonNumeric).from_writer(io::stdout());
        Self { writer, label_columns }
    }

    pub fn get_header(&self) -> Vec<String> {
        let label_names = self.label_columns.iter().map(|column| match column {
            LabelColumn::Score(label) => format!("score {label}"),
            LabelColumn::Verdict(label) => format!("verdict {label}"),
        });
        LEADING_COLUMNS
            .map(String::from)
            .into_iter()
            .chain(label_names)
            .chain(TRAILING_COLUMNS.map(String::from))
            .collect()
    }

    /// A file with no result has the verdict `failed`, since an empty cell could be read as nothing found.
    pub fn write_row(&mut self, file: &str, result: Result<&Prediction, &Problem>) -> Result<()> {
        let mut cells = Vec::new();
        match result {
            Ok(prediction) => {
                let Prediction { label, verdict, uncertain, model, age, population, .. } = prediction;
                cells.extend(
                    [file, label, &format_verdict(verdict), &uncertain.join("|"), "", ""].map(escape_cell),
                );
                cells.extend(
                    self.label_columns
                        .iter()
                        .map(|column| column.format_cell(prediction).unwrap_or_default()),
                );
                let age = age.map(|age| age.to_string()).unwrap_or_default();
                cells.extend([escape_cell(model), age, escape_cell(population)]);
            }
            Err(Problem { code, message }) => {
                cells.extend([file, "", "failed", "", code.as_str(), message].map(escape_cell));
                cells.resize(cells.len() + self.label_columns.len() + TRAILING_COLUMNS.len(), String::new());
            }
        }
        self.write_record(&cells)
    }

    pub fn write_record(&mut self, cells: &[String]) -> Result<()> {
        self.writer.write_record(cells)?;
        Ok(self.writer.flush()?)
    }
}

impl LabelColumn {
    fn format_cell(&self, prediction: &Prediction) -> Option<String> {
        match self {
            Self::Score(label) => prediction.scores.get(label).map(|score| format!("{score:.6}")),
            Self::Verdict(label) => prediction.findings.get(label).map(format_verdict),
        }
    }
}

/// A leading apostrophe keeps a spreadsheet from taking the text for a formula.
pub fn escape_cell(text: &str) -> String {
    let cell = replace_control_characters(text);
    if cell.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) {
        format!("'{cell}")
    } else {
        cell
    }
}
