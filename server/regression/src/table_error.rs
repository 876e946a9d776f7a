//! Defects in a table's contents.

use veilray_datasets::csv_table::RowError;
use veilray_datasets::spelling::MAX_RARE_COUNT;

/// A defect in a table, or in one of its rows. Row and column numbers are 1-based.
#[derive(Debug, PartialEq, thiserror::Error)]
#[allow(missing_docs)]
pub enum TableError {
    #[error("row {row_number}, column {column:?}: {text:?} {error}")]
    InvalidCell { row_number: u64, column: String, text: String, error: CellError },
    #[error(transparent)]
    InvalidRow(#[from] RowError),
    #[error("row {row_number}: it has fewer cells than the header")]
    ShortRow { row_number: u64 },
    #[error("it is empty")]
    Empty,
    #[error("it has no rows")]
    NoRows,
    #[error("it is not a table of two columns or more")]
    TooFewColumns,
    #[error("it has {column_count} columns; a table has at most {max_count}")]
    TooManyColumns { column_count: usize, max_count: usize },
    #[error("the table is too large: {0}")]
    TooLarge(veilray_protocol::Error),
    #[error("there is no column {name:?}")]
    ColumnNotFound { name: String },
    #[error("columns {first_number} and {second_number} are both called {name:?}")]
    DuplicateColumn { name: String, first_number: usize, second_number: usize },
    #[error("no header has the column {name:?}; the columns seem to be {header:?}")]
    TargetNotFound { name: String, header: Vec<String> },
    #[error("column {column:?} must have two values, and has {value_count}")]
    TooFewClasses { column: String, value_count: usize },
    #[error(
        "column {column:?} holds {first:?} and {second:?}, and neither is known to be the positive class"
    )]
    AmbiguousPositiveClass { column: String, first: String, second: String },
    #[error("there is no column to predict from")]
    NoPredictors,
}

/// Why a cell is unusable. Each message follows the cell's text in [`TableError::InvalidCell`].
#[derive(Debug, PartialEq, thiserror::Error)]
#[allow(missing_docs)]
pub enum CellError {
    #[error("is a missing value")]
    Missing,
    #[error("is not a number, or yes or no; remove any unit, or empty the cell")]
    NotANumber,
    #[error("has a separator that could be for decimals or for thousands")]
    AmbiguousSeparator,
    #[error("is far outside the range that the model was fitted on")]
    OutOfRange,
    #[error("is its only value, so all other rows would be dropped; fill them in")]
    SingleValue,
    #[error("is a third value, beside {first:?} and {second:?}; a target has two")]
    ThirdClass { first: Box<str>, second: Box<str> },
    #[error("is not a category that the model was fitted on")]
    UnknownCategory,
    #[error("is too rare a category to fit on")]
    RareCategory,
    #[error("makes over {MAX_CATEGORY_COUNT} categories")]
    TooManyCategories,
    #[error("looks like another spelling of {expected:?}; correct it")]
    MisspelledCategory { expected: String },
    #[error(
        "is one of {cell_count} cells whose value occurs at most {MAX_RARE_COUNT} times; merge those values"
    )]
    TooManyRareCategories { cell_count: usize },
}

/// A column with more distinct values than this is an identifier rather than a predictor.
pub(crate) const MAX_CATEGORY_COUNT: usize = 50;
