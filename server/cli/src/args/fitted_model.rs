//! The arguments that `fit` and `predict` share: a fitted model's file, and a table's decimal separator.

use std::path::Path;

use anyhow::Result;
use veilray_protocol::{ErrorCode, Problem};
use veilray_regression::{DecimalSeparator, LogisticModel};
use veilray_storage::read_file;

/// Above a thousand classes of a thousand weights.
const MAX_MODEL_BYTES: usize = 50_000_000;

#[derive(clap::Args)]
pub struct DecimalArg {
    /// A table's decimal mark, for numbers such as 1,250 [default: what the file's other numbers show]
    #[arg(long, value_name = "MARK", value_parser = ["point", "comma"])]
    decimal: Option<String>,
}

impl DecimalArg {
    pub fn get_separator(&self) -> Option<DecimalSeparator> {
        self.decimal
            .as_ref()
            .map(|name| if name == "comma" { DecimalSeparator::Comma } else { DecimalSeparator::Point })
    }
}

/// Whether `path` is named as the files that `fit` writes are.
pub fn is_fit_file(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
}

pub fn read_fit_file(path: &Path) -> Result<LogisticModel> {
    let to_problem = |error| Problem::new(ErrorCode::InvalidModel, format!("{}: {error}", path.display()));
    Ok(LogisticModel::from_bytes(&read_file(path, MAX_MODEL_BYTES)?).map_err(to_problem)?)
}
