//! The flags that name a model, and its evaluation mode.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use veilray_engine::{CompileError, Evaluator};
use veilray_model::Model;
use veilray_protocol::{ErrorCode, Problem};
use veilray_sdk::in_process::compile_plan;
use veilray_storage::{DEFAULT_MODEL_NAME, load_model};

use super::fitted_model::is_fit_file;

#[derive(clap::Args)]
pub struct ModelArg {
    /// A bundled model's name, or a model file
    #[arg(long, default_value = DEFAULT_MODEL_NAME)]
    pub model: PathBuf,
}

impl ModelArg {
    /// Returns the argument, unless it is a file from `fit`.
    pub fn get_name_or_path(&self) -> Result<&Path> {
        ensure!(
            !(is_fit_file(&self.model) && self.model.is_file()),
            Problem::new(ErrorCode::InvalidModel, "only predict takes a model from fit")
        );
        Ok(&self.model)
    }

    pub fn load_model(&self) -> Result<Model> {
        Ok(load_model(self.get_name_or_path()?)?)
    }
}

#[derive(clap::Args)]
pub struct ModeArg {
    /// Compare under encryption, and give verdicts with no scores
    #[arg(long)]
    pub verdict_only: bool,
}

impl ModeArg {
    pub fn compile_evaluator(&self, model: &Model) -> Result<Evaluator, CompileError> {
        Evaluator::from_plan(model, compile_plan(model, self.verdict_only)?)
    }
}
