//! Prints a row for each input: as text, as a line of JSON, or as CSV.

use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;
use veilray_client::Prediction;
use veilray_protocol::Problem;
use veilray_sdk::files::escape_path;

use super::csv_writer::CsvWriter;
use super::format::{format_verdict, replace_control_characters};
use super::printer::Output;
use super::tally::{RowFailure, Tally};

pub struct ResultPrinter {
    output: Output,
    /// Takes the predictions, in place of `output`.
    pub csv_writer: Option<CsvWriter>,
    pub tally: Tally,
}

/// The file that a row reports on.
#[derive(Serialize)]
pub struct RowSource {
    pub file: String,
    /// The image that a query or an answer was made from, where the sender's index tells.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
}

impl From<String> for RowSource {
    fn from(file: String) -> Self {
        Self { file, image: None }
    }
}

#[derive(Serialize)]
struct Row<'a, T> {
    #[serde(flatten)]
    source: RowSource,
    #[serde(flatten)]
    result: Option<&'a T>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a Problem>,
}

#[derive(Serialize)]
struct WrittenFile {
    out: String,
}

impl ResultPrinter {
    pub fn new(output: Output) -> Self {
        Self { output, csv_writer: None, tally: Tally::default() }
    }

    pub fn print_prediction(
        &mut self,
        source: RowSource,
        result: Result<Prediction, RowFailure>,
    ) -> Result<()> {
        let Some(csv_writer) = &mut self.csv_writer else {
            return self.print_row(source, result, describe_prediction);
        };
        self.tally.record_result(&result);
        csv_writer.write_row(&source.file, result.as_ref().map_err(RowFailure::get_problem))
    }

    pub fn print_written_file(
        &mut self,
        source: RowSource,
        result: Result<PathBuf, RowFailure>,
    ) -> Result<()> {
        let result = result.map(|path| WrittenFile { out: escape_path(&path) });
        self.print_row(source, result, |written| written.out.clone())
    }

    fn print_row<T: Serialize>(
        &mut self,
        source: RowSource,
        result: Result<T, RowFailure>,
        describe: impl Fn(&T) -> String,
    ) -> Result<()> {
        self.tally.record_result(&result);
        let result = result.as_ref().map_err(RowFailure::get_problem);
        let description = result.map_or_else(|problem| format!("no result: {problem}"), describe);
        let image = source.image.as_ref().map(|image| format!(" ({image})")).unwrap_or_default();
        let text = replace_control_characters(&format!("{}{image}: {description}", source.file));
        self.output.print_result(&Row { source, result: result.ok(), error: result.err() }, text)
    }
}

fn describe_prediction(prediction: &Prediction) -> String {
    let Prediction { label, findings, scores, uncertain, population, model, age, .. } = prediction;
    let details: Vec<String> = if scores.is_empty() {
        findings.iter().map(|(label, verdict)| format!("{label} {}", format_verdict(verdict))).collect()
    } else {
        scores.iter().map(|(label, score)| format!("{label} {score:.3}")).collect()
    };
    let mut parts =
        vec![if details.is_empty() { label.clone() } else { format!("{label} ({})", details.join(", ")) }];
    parts.extend((!uncertain.is_empty()).then(|| format!("uncertain of {}", uncertain.join(", "))));
    parts.push(format!("model {model}"));
    // Rounded down, so that the age shown is in the same year as the age used.
    parts.extend(age.map(|age| format!("age {}", (age * 10.0).floor() / 10.0)));
    parts.extend((!population.is_empty()).then(|| format!("only for {population}")));
    parts.join("; ")
}
