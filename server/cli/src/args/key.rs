//! What the commands that read key files share.

use std::path::{Path, PathBuf};

use veilray_sdk::Error;
use veilray_sdk::files::escape_path;

#[derive(clap::Args)]
pub struct IndexArg {
    /// The file that says which image each query is of; keep it from the evaluator [default: query-index.jsonl, beside the key]
    #[arg(long = "index", value_name = "FILE")]
    pub index_path: Option<PathBuf>,
}

/// Prefixes `key_path` to an error about the contents of that file. Other errors name their own files.
pub fn add_key_path(error: Error, key_path: &Path) -> anyhow::Error {
    match error {
        Error::Client(_) | Error::Evaluate(_) => anyhow::Error::new(error).context(escape_path(key_path)),
        error => error.into(),
    }
}
