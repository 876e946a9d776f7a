//! Answers query files, with the evaluation keys alone.

use std::path::Path;

use veilray_engine::{Evaluator, PartialKeys};
use veilray_protocol::{MAX_KEY_BYTES, MAX_KEY_FILE_BYTES};
use veilray_storage::{load_model, read_file};

use crate::error::Error;
use crate::in_process::compile_plan;

/// A model and one client's evaluation keys.
pub struct FileEvaluator {
    evaluator: Evaluator,
    keys: PartialKeys,
}

impl FileEvaluator {
    /// Compiles `model`, a bundled model's name or a file's path, and reads the `evaluation.keys` at `keys_path`, which
    /// must be complete and for that plan.
    pub fn open(model: &Path, verdict_only: bool, keys_path: &Path) -> Result<Self, Error> {
        let model = load_model(model)?;
        let evaluator = Evaluator::from_plan(&model, compile_plan(&model, verdict_only)?)?;
        let file = read_file(keys_path, MAX_KEY_BYTES + MAX_KEY_FILE_BYTES)?;
        let keys = PartialKeys::from_file(evaluator.manifest().schema().clone(), &file)?;
        keys.require_complete()?;
        Ok(Self { evaluator, keys })
    }

    /// Returns the answer to the query at `query_path`.
    pub fn evaluate_query(&self, query_path: &Path) -> Result<Vec<u8>, Error> {
        let query = read_file(query_path, self.evaluator.manifest().schema().get_max_query_message_bytes())?;
        Ok(self.evaluator.evaluate_query(&query, &self.keys.require_complete()?)?)
    }
}
