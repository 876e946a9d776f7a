//! The target column of a table: its two classes, and which is positive.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use veilray_datasets::csv_table::CsvRow;
use veilray_datasets::labels::is_no_finding;
use veilray_datasets::text::{normalise_text, parse_boolean};

use crate::number::NumberCandidates;
use crate::raw_table::{RawTable, get_cell};
use crate::table_error::{CellError, TableError};

/// A binary target column.
pub(crate) struct Target {
    pub column_index: usize,
    /// The negative class's label, then the positive class's.
    pub labels: Vec<String>,
    /// The positive class's canonical value.
    positive_value: String,
}

/// One distinct value of the column, with its first occurrence.
struct DistinctValue<'a> {
    canonical_value: String,
    count: usize,
    first_row: &'a CsvRow,
    first_text: &'a str,
}

impl Target {
    /// Without `positive_value`, the positive class is 1, yes or true; or else the value that is not "normal" or a synonym.
    pub fn infer(
        table: &RawTable,
        column_index: usize,
        positive_value: Option<&str>,
    ) -> Result<Self, TableError> {
        let name = &table.header[column_index];
        let values = collect_two_values(table, column_index)?;
        let [first, second] = values.each_ref().map(|value| value.first_text);
        let is_boolean = values[0].canonical_value == "0" && values[1].canonical_value == "1";
        let positive_index = match positive_value.map(canonicalise_value) {
            Some(positive_value) => values.iter().position(|value| value.canonical_value == positive_value),
            None if is_boolean => Some(1),
            None => (is_no_finding(first) != is_no_finding(second)).then_some(is_no_finding(first).into()),
        };
        let positive_index = positive_index.ok_or_else(|| TableError::AmbiguousPositiveClass {
            column: name.clone(),
            first: first.into(),
            second: second.into(),
        })?;
        let mut labels = if is_boolean {
            vec![format!("not {name}"), name.clone()]
        } else {
            vec![format!("{name}={first}"), format!("{name}={second}")]
        };
        labels.swap(positive_index, 1);
        Ok(Self { column_index, labels, positive_value: values[positive_index].canonical_value.clone() })
    }

    /// 1 for the positive class, 0 for the negative, and `None` for a missing value.
    pub fn get_class_index(&self, row: &CsvRow) -> Option<usize> {
        get_cell(row, self.column_index).map(|cell| (canonicalise_value(cell) == self.positive_value).into())
    }
}

/// Returns the column's two values, sorted by canonical value. A third value is reported at its first row.
fn collect_two_values(table: &RawTable, column_index: usize) -> Result<[DistinctValue<'_>; 2], TableError> {
    let mut values = BTreeMap::new();
    for (first_row, first_text) in table.iter_present_cells(column_index) {
        let value = values.entry(canonicalise_value(first_text)).or_insert_with_key(|key| DistinctValue {
            canonical_value: key.clone(),
            count: 0,
            first_row,
            first_text,
        });
        value.count += 1;
    }
    let mut values: Vec<_> = values.into_values().collect();
    if values.len() > 2 {
        values.sort_by_key(|value| (Reverse(value.count), value.first_row.number));
        let error =
            CellError::ThirdClass { first: values[0].first_text.into(), second: values[1].first_text.into() };
        return Err(table.locate_error(values[2].first_row, column_index, error));
    }
    let value_count = values.len();
    values
        .try_into()
        .map_err(|_| TableError::TooFewClasses { column: table.header[column_index].clone(), value_count })
}

/// Maps equivalent spellings to one: `Yes`, `TRUE` and `1.0` all become `1`.
fn canonicalise_value(cell: &str) -> String {
    let text = normalise_text(cell);
    let number = NumberCandidates::parse(&text).get_first().or(parse_boolean(&text).map(f64::from));
    number.map_or(text, |number| number.to_string())
}
