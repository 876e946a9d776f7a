//! Parses CSV as spreadsheets export it: any line ending, a byte-order mark, comma, semicolon or tab delimiters, and
//! title rows above the header.

use std::path::Path;

use csv::{ReaderBuilder, StringRecord, Trim};

use crate::error::Error;

const MAX_FILE_BYTES: usize = 200_000_000;
const DELIMITERS: [u8; 3] = *b",;\t";
/// The header must be among this many non-empty rows.
const MAX_HEADER_SEARCH_ROWS: usize = 30;

/// The decoded text of a CSV file, with `\n` line endings.
pub struct CsvText(String);

/// One interpretation of a [`CsvText`]: a delimiter and a header row.
pub struct CsvTable<'a> {
    /// The column names.
    pub header: StringRecord,
    /// The byte that separates cells.
    pub delimiter: u8,
    text: &'a CsvText,
    header_row_number: u64,
}

/// A row with at least one non-empty cell.
#[derive(Debug, Clone)]
pub struct CsvRow {
    /// The 1-based line number, as an editor shows it.
    pub number: u64,
    /// The cells, without surrounding whitespace.
    pub cells: StringRecord,
}

/// An invalid row.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("row {row_number}: {reason}")]
pub struct RowError {
    /// The 1-based line number.
    pub row_number: u64,
    /// The defect, and how to correct it.
    pub reason: String,
}

/// A file that is neither UTF-8, nor UTF-16 with a byte-order mark.
#[derive(Debug, thiserror::Error)]
#[error("row {row_number} is not UTF-8 text; save the table as \"CSV UTF-8\"")]
pub struct EncodingError {
    /// The 1-based number of the first invalid line.
    pub row_number: usize,
}

impl CsvText {
    /// Reads and decodes a file of at most 200 MB.
    pub fn read(path: &Path) -> Result<Self, Error> {
        match veilray_storage::read_file(path, MAX_FILE_BYTES) {
            Ok(bytes) => Self::decode(&bytes).map_err(|error| Error::invalid_data(path, error)),
            Err(veilray_storage::Error::TooLarge { .. }) => Err(Error::invalid_data(
                path,
                format!("a table is at most {} MB", MAX_FILE_BYTES / 1_000_000),
            )),
            Err(error) => Err(Error::Sdk(error.into())),
        }
    }

    /// Decodes UTF-8, or the encoding that a byte-order mark specifies.
    pub fn decode(bytes: &[u8]) -> Result<Self, EncodingError> {
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        match text.lines().position(|line| is_malformed && line.contains(char::REPLACEMENT_CHARACTER)) {
            Some(line_index) => Err(EncodingError { row_number: line_index + 1 }),
            None => Ok(Self(text)),
        }
    }

    /// Yields a table for each delimiter and each possible header row. The caller selects one by its column names.
    pub fn iter_candidate_tables(&self) -> impl Iterator<Item = CsvTable<'_>> {
        DELIMITERS.into_iter().flat_map(move |delimiter| {
            self.parse_rows(delimiter).take(MAX_HEADER_SEARCH_ROWS).map(move |row| CsvTable {
                header: row.cells,
                delimiter,
                text: self,
                header_row_number: row.number,
            })
        })
    }

    fn parse_rows(&self, delimiter: u8) -> impl Iterator<Item = CsvRow> {
        ReaderBuilder::new()
            .delimiter(delimiter)
            .has_headers(false)
            .flexible(true)
            .trim(Trim::All)
            .from_reader(self.0.as_bytes())
            .into_records()
            .map(|record| record.expect("a flexible reader accepts any UTF-8 text"))
            .filter(|cells| cells.iter().any(|cell| !cell.is_empty()))
            .map(|cells| CsvRow { number: self.get_line_number(&cells), cells })
    }

    fn get_line_number(&self, record: &StringRecord) -> u64 {
        let position = record.position().expect("a parsed record has a position");
        // The reader reports the position before any empty lines that precede the record.
        let empty_line_count =
            self.0.bytes().skip(position.byte() as usize).take_while(|&byte| byte == b'\n').count();
        position.line() + empty_line_count as u64
    }
}

impl CsvTable<'_> {
    /// Yields the non-empty rows below the header. A row may have fewer cells than the header.
    pub fn iter_rows(&self) -> impl Iterator<Item = Result<CsvRow, RowError>> {
        self.text
            .parse_rows(self.delimiter)
            .skip_while(|row| row.number <= self.header_row_number)
            .map(|row| self.validate_row(row))
    }

    fn validate_row(&self, row: CsvRow) -> Result<CsvRow, RowError> {
        let last_cell = row.cells.iter().next_back().unwrap_or_default();
        let reason = if last_cell.contains('\n') && last_cell.contains(char::from(self.delimiter)) {
            "a quotation mark is not closed, so its cell includes the rows below"
        } else if row.cells.iter().skip(self.header.len()).any(|cell| !cell.is_empty()) {
            "it has more cells than the header; name each column, and quote a cell that contains the delimiter"
        } else {
            return Ok(row);
        };
        Err(RowError { row_number: row.number, reason: reason.into() })
    }
}
