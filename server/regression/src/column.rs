//! The schema of a predictor column, as a model file stores it.

use serde::{Deserialize, Serialize};

use crate::categories::find_category;

/// One predictor column.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Column {
    pub name: String,
    pub kind: ColumnKind,
    /// The minimum and maximum of a numeric column, in the table that the model was fitted on.
    pub range: Option<[f64; 2]>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum ColumnKind {
    /// Booleans count as 1 and 0.
    #[serde(rename = "number")]
    Numeric,
    /// Sorted lower-case categories, dummy-coded: the first is the reference, and each other is an indicator input.
    #[serde(rename = "categories")]
    Categorical(Vec<String>),
}

impl Column {
    /// Widens `range` to include `number`.
    pub fn extend_range(&mut self, number: f64) {
        self.range = Some(self.range.map_or([number; 2], |[min, max]| [min.min(number), max.max(number)]));
    }

    /// Whether `number` is outside `range` by at most half of its width.
    pub fn is_near_range(&self, number: f64) -> bool {
        self.range.is_none_or(|[min, max]| (number - f64::midpoint(min, max)).abs() <= max - min)
    }

    /// Whether the column is categorical, and `cell` is none of its categories.
    pub fn lacks_category(&self, cell: &str) -> bool {
        matches!(&self.kind, ColumnKind::Categorical(categories) if find_category(categories, cell).is_none())
    }

    /// The name of each model input that the column encodes to.
    pub fn get_input_names(&self) -> Vec<String> {
        match &self.kind {
            ColumnKind::Numeric => vec![self.name.clone()],
            ColumnKind::Categorical(categories) => {
                categories.iter().skip(1).map(|category| format!("{}={category}", self.name)).collect()
            }
        }
    }
}
