//! Applies a fitted model to the rows of a CSV file.

use std::cmp::Reverse;
use std::path::Path;

use veilray_client::regression::{DesignMatrix, score_encrypted};
use veilray_client::{Prediction, Transport};
use veilray_datasets::csv_table::{CsvRow, CsvTable, CsvText};

use crate::column::Column;
use crate::error::Error;
use crate::model::{InputSchema, LogisticModel};
use crate::number::DecimalSeparator;
use crate::raw_table::{MAX_HEADER_LENGTH, RawTable, matches_column_name};
use crate::table_error::{CellError, TableError};

/// The result for one row of a table.
#[derive(Debug)]
pub struct ScoredRow {
    /// The 1-based line number.
    pub row_number: u64,
    /// The prediction, or why the row is invalid.
    pub result: Result<Prediction, TableError>,
}

struct EncodedRow {
    row_number: u64,
    inputs: Result<Vec<f64>, TableError>,
}

impl LogisticModel {
    /// Scores each row of a CSV file: encrypted over `transport`, or in plaintext without one. An invalid row does not
    /// affect the others.
    pub fn score_table(
        &self,
        path: &Path,
        decimal_separator: Option<DecimalSeparator>,
        transport: Option<&impl Transport>,
    ) -> Result<Vec<ScoredRow>, Error> {
        let InputSchema::Columns(columns) = &self.input_schema else {
            return Err(Error::NotATableModel { path: path.into() });
        };
        let rows = encode_table(&CsvText::read(path)?, columns, decimal_separator)
            .map_err(|error| Error::InvalidTable { path: path.into(), error })?;
        let valid_inputs = rows.iter().filter_map(|row| row.inputs.as_ref().ok());
        let cells = valid_inputs.flat_map(|inputs| self.standardise_inputs(inputs)).collect();
        let mut margins = self.score_matrix(cells, transport)?.into_iter();

        let output_spec = self.to_output_spec();
        let score_row = |row: EncodedRow| {
            let result = row.inputs.map(|_| {
                let margin = margins.next().expect("each valid row has a margin");
                Prediction::from_logits(&output_spec, vec![margin + self.logit_offset])
            });
            ScoredRow { row_number: row.row_number, result }
        };
        Ok(rows.into_iter().map(score_row).collect())
    }

    /// The margin of each row of a design matrix, whose `cells` are in row-major order.
    fn score_matrix(&self, cells: Vec<f64>, transport: Option<&impl Transport>) -> Result<Vec<f64>, Error> {
        if cells.is_empty() {
            return Ok(Vec::new());
        }
        let matrix = DesignMatrix::new(self.get_column_count(), cells);
        let weights = &self.weights[0];
        match transport {
            Some(transport) => Ok(pollster::block_on(score_encrypted(transport, &matrix, weights))?),
            None => Ok(Vec::from_iter(matrix.compute_margins(weights))),
        }
    }
}

/// Encodes all rows, in file order, below the header that has the most of `columns`.
fn encode_table(
    text: &CsvText,
    columns: &[Column],
    decimal_separator: Option<DecimalSeparator>,
) -> Result<Vec<EncodedRow>, TableError> {
    let is_known = |name: &&str| columns.iter().any(|column| matches_column_name(name, &column.name));
    let count_known_names =
        |table: &CsvTable| table.header.iter().take(MAX_HEADER_LENGTH).filter(is_known).count();
    let best_candidate = text.iter_candidate_tables().min_by_key(|table| Reverse(count_known_names(table)));
    let table = RawTable::new(&best_candidate.ok_or(TableError::Empty)?, decimal_separator);
    let column_indices =
        columns.iter().map(|column| table.find_column(&column.name)).collect::<Result<Vec<_>, _>>()?;

    let complete_rows = table.rows.iter().map(|row| EncodedRow {
        row_number: row.number,
        inputs: encode_row(&table, row, columns, &column_indices),
    });
    let short_rows = table
        .short_row_numbers
        .iter()
        .map(|&row_number| EncodedRow { row_number, inputs: Err(TableError::ShortRow { row_number }) });
    let malformed_rows = table
        .row_errors
        .iter()
        .map(|error| EncodedRow { row_number: error.row_number, inputs: Err(error.clone().into()) });
    let mut rows: Vec<_> = complete_rows.chain(short_rows).chain(malformed_rows).collect();
    rows.sort_by_key(|row| row.row_number);
    if rows.is_empty() { Err(TableError::NoRows) } else { Ok(rows) }
}

fn encode_row(
    table: &RawTable,
    row: &CsvRow,
    columns: &[Column],
    column_indices: &[usize],
) -> Result<Vec<f64>, TableError> {
    let mut inputs = Vec::new();
    for (column, &column_index) in columns.iter().zip(column_indices) {
        let cell_inputs = table
            .encode_cell(row, column_index, &column.kind)?
            .ok_or_else(|| table.locate_error(row, column_index, CellError::Missing))?;
        if !cell_inputs.iter().all(|&input| column.is_near_range(input)) {
            return Err(table.locate_error(row, column_index, CellError::OutOfRange));
        }
        inputs.extend(cell_inputs);
    }
    Ok(inputs)
}
