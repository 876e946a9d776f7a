//! Preprocesses a CSV file into labelled rows of numbers.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;
use serde::Serialize;
use veilray_datasets::csv_table::{CsvRow, CsvTable, CsvText};
use veilray_datasets::text::simplify_name;
use veilray_protocol::Task;
use veilray_protocol::regression::{JobKind, TableShape};

use crate::column::{Column, ColumnKind};
use crate::error::Error;
use crate::model::InputSchema;
use crate::number::DecimalSeparator;
use crate::raw_table::{MAX_HEADER_LENGTH, RawTable, get_cell, matches_column_name};
use crate::split::{LabelledRow, TEST_FRACTION, TrainTestSplit};
use crate::table_error::{CellError, TableError};
use crate::target::Target;

/// The simplified names of columns that identify rows.
const IDENTIFIER_NAMES: [&str; 8] =
    ["id", "patientid", "subjectid", "randid", "rowid", "unnamed0", "mrn", "seqn"];
const IDENTIFIER_SUFFIXES: [&str; 5] = ["ID", "Id", "_id", " id", ".id"];
/// An error message lists at most this many column names.
const MAX_LISTED_COLUMN_COUNT: usize = 40;

/// How to interpret a table.
#[derive(Debug, Clone, Default)]
pub struct TableSpec {
    /// The column to predict, which has two values.
    pub target_column: String,
    /// The target's value for the positive class. By default it is inferred.
    pub positive_value: Option<String>,
    /// Columns to exclude.
    pub ignored_columns: Vec<String>,
    /// Columns in which every distinct value is a category, even a number, a date or a rare spelling.
    pub categorical_columns: Vec<String>,
    /// The separator for ambiguous numbers such as `1,250`. By default it is inferred from the other numbers.
    pub decimal_separator: Option<DecimalSeparator>,
}

/// The complete rows of a table, encoded as numbers.
#[derive(Debug, PartialEq)]
pub struct TabularDataset {
    /// The rows and columns that preprocessing removed.
    pub report: PreprocessingReport,
    columns: Vec<Column>,
    labels: Vec<String>,
    rows: Vec<LabelledRow>,
}

/// The rows and columns that preprocessing removed.
#[derive(Debug, Default, PartialEq, Serialize)]
pub struct PreprocessingReport {
    /// The number of non-empty rows in the file.
    #[serde(rename = "read")]
    pub row_count: usize,
    /// The number of rows that are short, or have a missing value or a rare category.
    #[serde(rename = "dropped")]
    pub dropped_row_count: usize,
    /// The number of rows with fewer cells than the header.
    #[serde(rename = "short")]
    pub short_row_count: usize,
    /// The number of missing values, by column name.
    #[serde(rename = "missing")]
    pub missing_cell_counts: BTreeMap<String, usize>,
    /// A message for each row that was dropped for a rare category.
    #[serde(rename = "rare")]
    pub rare_category_messages: Vec<String>,
    /// The columns that are empty, hold dates, or identify rows.
    #[serde(rename = "left_out")]
    pub excluded_columns: Vec<String>,
}

/// A predictor column, and its index in the file.
struct Predictor {
    column_index: usize,
    column: Column,
}

impl TabularDataset {
    /// Reads and preprocesses a CSV file.
    pub fn open(path: &Path, spec: &TableSpec) -> Result<Self, Error> {
        Self::parse(&CsvText::read(path)?, spec)
            .map_err(|error| Error::InvalidTable { path: path.into(), error })
    }

    fn parse(text: &CsvText, spec: &TableSpec) -> Result<Self, TableError> {
        let table = RawTable::new(&select_table(text, &spec.target_column)?, spec.decimal_separator);
        if let Some(error) = table.row_errors.first() {
            return Err(error.clone().into());
        }
        let mut report = PreprocessingReport {
            row_count: table.rows.len() + table.short_row_numbers.len(),
            short_row_count: table.short_row_numbers.len(),
            ..PreprocessingReport::default()
        };
        let target =
            Target::infer(&table, table.find_column(&spec.target_column)?, spec.positive_value.as_deref())?;
        let mut predictors = select_predictors(&table, target.column_index, spec, &mut report)?;
        let input_count: usize =
            predictors.iter().map(|predictor| predictor.column.get_input_names().len()).sum();
        if input_count == 0 {
            return Err(TableError::NoPredictors);
        }
        TableShape::padded_for(JobKind::Fit, table.rows.len(), input_count + 1)
            .map_err(TableError::TooLarge)?;

        let mut rows = Vec::new();
        for row in &table.rows {
            rows.extend(encode_row(&table, row, &target, &mut predictors, &mut report)?);
        }
        report.dropped_row_count = report.row_count - rows.len();
        let columns = predictors.into_iter().map(|predictor| predictor.column).collect();
        Ok(Self { report, columns, labels: target.labels, rows })
    }

    /// A stratified random split, with a fifth of each class in the test set. With `balance_classes`, the majority class
    /// is first undersampled to the size of the minority class.
    pub fn split_rows(self, balance_classes: bool, seed: u64) -> TrainTestSplit {
        let (negative_rows, positive_rows): (Vec<_>, _) =
            self.rows.into_iter().partition(|row| row.class_index == 0);
        let minority_count = negative_rows.len().min(positive_rows.len());
        let log_odds = (positive_rows.len() as f64 / negative_rows.len() as f64).ln();
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut training_rows = Vec::new();
        let mut test_rows = Vec::new();
        for mut class_rows in [negative_rows, positive_rows] {
            class_rows.shuffle(&mut rng);
            if balance_classes {
                class_rows.truncate(minority_count);
            }
            let test_row_count = (class_rows.len() as f64 * TEST_FRACTION).round() as usize;
            test_rows.extend(class_rows.drain(..test_row_count));
            training_rows.append(&mut class_rows);
        }
        TrainTestSplit {
            input_schema: InputSchema::Columns(self.columns),
            task: Task::Binary,
            labels: self.labels,
            training_rows,
            test_rows,
            logit_offset: if balance_classes { log_odds } else { 0.0 },
        }
    }
}

/// Selects the widest header that contains `target_column`. A title row can contain it too, but is narrower.
fn select_table<'a>(text: &'a CsvText, target_column: &str) -> Result<CsvTable<'a>, TableError> {
    let count_names = |table: &CsvTable| table.header.iter().filter(|name| !name.is_empty()).count();
    let mut candidates: Vec<_> =
        text.iter_candidate_tables().filter(|table| count_names(table) > 1).collect();
    candidates.sort_by_key(|table| Reverse(count_names(table)));
    let widest = candidates.first().ok_or(TableError::TooFewColumns)?;
    let header = widest.header.iter().take(MAX_LISTED_COLUMN_COUNT).map(String::from).collect();
    let table = candidates
        .into_iter()
        .find(|table| table.header.iter().any(|name| matches_column_name(name, target_column)))
        .ok_or_else(|| TableError::TargetNotFound { name: target_column.into(), header })?;
    if table.header.len() > MAX_HEADER_LENGTH {
        return Err(TableError::TooManyColumns {
            column_count: table.header.len(),
            max_count: MAX_HEADER_LENGTH,
        });
    }
    Ok(table)
}

/// Infers the schema of each usable column, and adds the others to `report`.
fn select_predictors(
    table: &RawTable,
    target_index: usize,
    spec: &TableSpec,
    report: &mut PreprocessingReport,
) -> Result<Vec<Predictor>, TableError> {
    let find_columns = |names: &[String]| {
        names.iter().map(|name| table.find_column(name.trim())).collect::<Result<Vec<_>, _>>()
    };
    let ignored_indices = find_columns(&spec.ignored_columns)?;
    let categorical_indices = find_columns(&spec.categorical_columns)?;
    let mut predictors = Vec::new();
    for (index, name) in table.header.iter().enumerate() {
        let is_empty = table.iter_present_cells(index).next().is_none();
        if index == target_index || ignored_indices.contains(&index) || name.is_empty() && is_empty {
            continue;
        }
        let is_categorical = categorical_indices.contains(&index);
        let is_id_or_date =
            || is_identifier_name(name) || table.is_row_counter(index) || table.has_dates(index);
        if name.is_empty() {
            report.excluded_columns.push(format!("column {}", index + 1));
        } else if is_empty || !is_categorical && is_id_or_date() {
            report.excluded_columns.push(name.clone());
        } else {
            // The lookup rejects a duplicate name, since scoring finds columns by name.
            let column_index = table.find_column(name)?;
            predictors
                .push(Predictor { column_index, column: table.infer_column(column_index, is_categorical)? });
        }
    }
    Ok(predictors)
}

/// Accepts `record_id` and `PatientID`, but not `COVID`.
fn is_identifier_name(name: &str) -> bool {
    let prefix = IDENTIFIER_SUFFIXES.iter().find_map(|suffix| name.strip_suffix(suffix));
    IDENTIFIER_NAMES.contains(&simplify_name(name).as_str())
        || prefix.is_some_and(|prefix| !prefix.ends_with(char::is_uppercase))
}

/// Encodes `row`, and extends the range of each numeric predictor. Returns `None` for a row with a rare category or a
/// missing value, which it records in `report`.
fn encode_row(
    table: &RawTable,
    row: &CsvRow,
    target: &Target,
    predictors: &mut [Predictor],
    report: &mut PreprocessingReport,
) -> Result<Option<LabelledRow>, TableError> {
    for Predictor { column_index, column } in &*predictors {
        if get_cell(row, *column_index).is_some_and(|cell| column.lacks_category(cell)) {
            let error = table.locate_error(row, *column_index, CellError::RareCategory);
            report.rare_category_messages.push(error.to_string());
            return Ok(None);
        }
    }
    let class_index = target.get_class_index(row);
    let mut missing_indices = Vec::from_iter(class_index.is_none().then_some(target.column_index));
    let mut inputs = Vec::new();
    for Predictor { column_index, column } in predictors {
        let Some(cell_inputs) = table.encode_cell(row, *column_index, &column.kind)? else {
            missing_indices.push(*column_index);
            continue;
        };
        if column.kind == ColumnKind::Numeric {
            column.extend_range(cell_inputs[0]);
        }
        inputs.extend(cell_inputs);
    }
    for &index in &missing_indices {
        *report.missing_cell_counts.entry(table.header[index].clone()).or_default() += 1;
    }
    Ok(class_index
        .filter(|_| missing_indices.is_empty())
        .map(|class_index| LabelledRow { inputs, class_index }))
}

#[cfg(test)]
mod tests;
