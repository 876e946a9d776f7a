//! A table of text cells: infers each column's type, and encodes cells as numbers.

use veilray_datasets::csv_table::{CsvRow, CsvTable, RowError};
use veilray_datasets::text::{is_missing, normalise_text, parse_boolean, simplify_name};

use crate::categories::{collect_categories, find_category};
use crate::column::{Column, ColumnKind};
use crate::dates::is_date;
use crate::number::{DecimalSeparator, NumberCandidates, SeparatorEvidence};
use crate::table_error::{CellError, TableError};

/// The limit on a file's columns, including those that are not used.
pub(crate) const MAX_HEADER_LENGTH: usize = 4096;
/// A shorter sequence of integers could be increasing by chance.
const MIN_ROW_COUNTER_LENGTH: usize = 20;
/// In a column named "date", a number from here up is a spreadsheet's day count or a date such as 20240131.
const MIN_DATE_SERIAL: f64 = 10_000.0;
/// An error message quotes at most this many characters of a cell.
const MAX_QUOTED_LENGTH: usize = 40;

/// A table's rows as text, and the decimal separator inferred for each column.
pub(crate) struct RawTable {
    pub header: Vec<String>,
    pub rows: Vec<CsvRow>,
    /// Rows with fewer cells than the header. They are unusable, since any cell could be in the wrong column.
    pub short_row_numbers: Vec<u64>,
    pub row_errors: Vec<RowError>,
    decimal_separators: Vec<Option<DecimalSeparator>>,
    /// Whether a point is the decimal separator by default. Locales with a decimal comma delimit by semicolons.
    defaults_to_point: bool,
}

impl RawTable {
    /// Without `decimal_separator`, a column's separator is inferred from its own cells, or else from all cells.
    pub fn new(table: &CsvTable, decimal_separator: Option<DecimalSeparator>) -> Self {
        let header: Vec<_> = table.header.iter().map(String::from).collect();
        let min_cell_count = header.iter().rposition(|name| !name.is_empty()).map_or(0, |index| index + 1);
        let mut rows = Vec::new();
        let mut short_row_numbers = Vec::new();
        let mut row_errors = Vec::new();
        for row in table.iter_rows() {
            match row {
                Ok(row) if row.cells.len() < min_cell_count => short_row_numbers.push(row.number),
                Ok(row) => rows.push(row),
                Err(error) => row_errors.push(error),
            }
        }

        let mut column_evidence = vec![SeparatorEvidence::default(); header.len()];
        for row in &rows {
            column_evidence
                .iter_mut()
                .zip(&row.cells)
                .for_each(|(evidence, cell)| evidence.record_cell(cell));
        }
        let file_evidence =
            column_evidence.iter().copied().fold(SeparatorEvidence::default(), SeparatorEvidence::union);
        let decimal_separators = column_evidence
            .iter()
            .map(|evidence| {
                decimal_separator.or(evidence.infer_separator()).or(file_evidence.infer_separator())
            })
            .collect();
        let defaults_to_point = table.delimiter != b';';
        Self { header, rows, short_row_numbers, row_errors, decimal_separators, defaults_to_point }
    }

    /// The index of the column called `name` or, if there is none, of one that differs only in case and punctuation.
    pub fn find_column(&self, name: &str) -> Result<usize, TableError> {
        let find_indices = |is_match: fn(&str, &str) -> bool| -> Vec<usize> {
            (0..self.header.len()).filter(|&index| is_match(&self.header[index], name)).collect()
        };
        let exact_indices = find_indices(|actual, expected| actual == expected);
        let indices =
            if exact_indices.is_empty() { find_indices(matches_column_name) } else { exact_indices };
        match indices[..] {
            [index] => Ok(index),
            [] => Err(TableError::ColumnNotFound { name: name.into() }),
            [first, second, ..] => Err(TableError::DuplicateColumn {
                name: name.into(),
                first_number: first + 1,
                second_number: second + 1,
            }),
        }
    }

    /// Yields each cell of a column that is not a missing value, with its row.
    pub fn iter_present_cells(&self, column_index: usize) -> impl Iterator<Item = (&CsvRow, &str)> {
        self.rows.iter().filter_map(move |row| Some((row, get_cell(row, column_index)?)))
    }

    /// Whether the column is a strictly increasing sequence of integers.
    pub fn is_row_counter(&self, column_index: usize) -> bool {
        let numbers: Option<Vec<u64>> =
            self.iter_present_cells(column_index).map(|(_, cell)| cell.parse().ok()).collect();
        numbers.is_some_and(|numbers| {
            numbers.len() >= MIN_ROW_COUNTER_LENGTH && numbers.is_sorted_by(|a, b| a < b)
        })
    }

    /// Whether most of the column's cells are dates or times of day.
    pub fn has_dates(&self, column_index: usize) -> bool {
        let name = self.header[column_index].to_lowercase();
        let is_named_date =
            name.split(|character: char| !character.is_alphabetic()).any(|word| word == "date");
        self.holds_for_most_cells(column_index, |cell| match NumberCandidates::parse(cell).get_first() {
            None => is_date(cell),
            Some(number) => is_named_date && number >= MIN_DATE_SERIAL,
        })
    }

    fn holds_for_most_cells(&self, column_index: usize, predicate: impl Fn(&str) -> bool) -> bool {
        let match_count = self.iter_present_cells(column_index).filter(|(_, cell)| predicate(cell)).count();
        2 * match_count > self.iter_present_cells(column_index).count()
    }

    /// Infers the schema of a non-empty column. Unless `is_categorical`, it is numeric if most cells resemble numbers,
    /// so that a mistyped number is an error and not a category.
    pub fn infer_column(&self, column_index: usize, is_categorical: bool) -> Result<Column, TableError> {
        let (rows, cells): (Vec<_>, Vec<_>) = self.iter_present_cells(column_index).unzip();
        if cells.len() < self.rows.len() && cells.iter().all(|cell| *cell == cells[0]) {
            return Err(self.locate_error(rows[0], column_index, CellError::SingleValue));
        }
        let kind = if !is_categorical && self.holds_for_most_cells(column_index, resembles_number) {
            ColumnKind::Numeric
        } else {
            let categories = collect_categories(&cells, is_categorical).map_err(|failure| {
                self.locate_error(rows[failure.cell_index], column_index, failure.error)
            })?;
            ColumnKind::Categorical(categories)
        };
        Ok(Column { name: self.header[column_index].clone(), kind, range: None })
    }

    /// The model inputs for one cell, or `None` if it is a missing value.
    pub fn encode_cell(
        &self,
        row: &CsvRow,
        column_index: usize,
        kind: &ColumnKind,
    ) -> Result<Option<Vec<f64>>, TableError> {
        let Some(cell) = get_cell(row, column_index) else { return Ok(None) };
        let inputs = match kind {
            ColumnKind::Numeric => self.parse_numeric_cell(cell, column_index).map(|number| vec![number]),
            ColumnKind::Categorical(categories) => find_category(categories, cell)
                .map(|category_index| {
                    (1..categories.len()).map(|index| f64::from(index == category_index)).collect()
                })
                .ok_or(CellError::UnknownCategory),
        };
        inputs.map(Some).map_err(|error| self.locate_error(row, column_index, error))
    }

    fn parse_numeric_cell(&self, cell: &str, column_index: usize) -> Result<f64, CellError> {
        let default_separator =
            (self.defaults_to_point && cell.contains('.')).then_some(DecimalSeparator::Point);
        let separator = self.decimal_separators[column_index].or(default_separator);
        let candidates = NumberCandidates::parse(cell);
        match (candidates.with_point, candidates.with_comma, separator) {
            (Some(with_point), Some(with_comma), None) if with_point != with_comma => {
                Err(CellError::AmbiguousSeparator)
            }
            (_, Some(with_comma), Some(DecimalSeparator::Comma)) => Ok(with_comma),
            _ => candidates.get_first().or(parse_boolean(cell).map(f64::from)).ok_or(CellError::NotANumber),
        }
    }

    /// Adds the cell's row number, column name and text to `error`.
    pub fn locate_error(&self, row: &CsvRow, column_index: usize, error: CellError) -> TableError {
        TableError::InvalidCell {
            row_number: row.number,
            column: self.header[column_index].clone(),
            text: row.cells.get(column_index).unwrap_or_default().chars().take(MAX_QUOTED_LENGTH).collect(),
            error,
        }
    }
}

/// Whether `cell` is a Boolean or a number, even with a unit, a currency, full-width digits or an accounting sign.
fn resembles_number(cell: &str) -> bool {
    let is_number = |text: &str| NumberCandidates::parse(text).get_first().is_some();
    let is_prefix = |character| "($€£¥ ".contains(character);
    let is_suffix = |character: char| character.is_alphabetic() || " %°/)-$€£¥".contains(character);
    is_number(cell)
        || is_number(normalise_text(cell).trim_start_matches(is_prefix).trim_end_matches(is_suffix))
        || parse_boolean(cell).is_some()
}

/// The cell's text, unless it is a missing value.
pub(crate) fn get_cell(row: &CsvRow, column_index: usize) -> Option<&str> {
    row.cells.get(column_index).filter(|cell| !is_missing(cell))
}

/// Compares column names, ignoring case and punctuation.
pub(crate) fn matches_column_name(actual: &str, expected: &str) -> bool {
    let simplified = simplify_name(expected);
    actual == expected || !simplified.is_empty() && simplify_name(actual) == simplified
}
