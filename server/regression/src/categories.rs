//! The categories of a text column.

use std::collections::BTreeMap;

use veilray_datasets::spelling::{MAX_RARE_FRACTION, Misspelling, find_misspelling, is_rare};
use veilray_datasets::text::normalise_text;

use crate::table_error::{CellError, MAX_CATEGORY_COUNT};

/// Why the cell at `cell_index` prevents its column from being used.
pub(crate) struct CategoryError {
    pub cell_index: usize,
    pub error: CellError,
}

/// Returns the normalised categories of `cells`, sorted.
///
/// Unless `keep_all` is set, a probable misspelling is an error and rare categories are omitted: no weight can be
/// estimated from one or two rows.
pub(crate) fn collect_categories(cells: &[&str], keep_all: bool) -> Result<Vec<String>, CategoryError> {
    let values: Vec<_> = cells.iter().map(|cell| normalise_text(cell)).collect();
    let mut counts = BTreeMap::new();
    for (cell_index, value) in values.iter().enumerate() {
        *counts.entry(value.clone()).or_insert(0) += 1;
        if counts.len() > MAX_CATEGORY_COUNT {
            return Err(CategoryError { cell_index, error: CellError::TooManyCategories });
        }
    }
    if keep_all {
        return Ok(counts.into_keys().collect());
    }
    if let Some(Misspelling { value, expected }) = find_misspelling(&counts) {
        let cell_index = values.iter().position(|other| other == value).expect("each key comes from a cell");
        let error = CellError::MisspelledCategory { expected: expected.into() };
        return Err(CategoryError { cell_index, error });
    }
    counts.retain(|_, count| !is_rare(*count, cells.len()));
    let rare_indices: Vec<_> =
        (0..values.len()).filter(|&index| !counts.contains_key(&values[index])).collect();
    if rare_indices.len() as f64 > cells.len() as f64 * MAX_RARE_FRACTION {
        let error = CellError::TooManyRareCategories { cell_count: rare_indices.len() };
        return Err(CategoryError { cell_index: rare_indices[0], error });
    }
    Ok(counts.into_keys().collect())
}

/// Returns the index of `cell` in the sorted `categories`.
///
/// A stored model may hold several Unicode forms of one value, each with a weight, so an exact match has priority.
pub(crate) fn find_category(categories: &[String], cell: &str) -> Option<usize> {
    categories.binary_search(&cell.to_lowercase()).ok().or_else(|| {
        let value = normalise_text(cell);
        categories.iter().position(|category| normalise_text(category) == value)
    })
}
