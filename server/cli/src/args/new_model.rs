//! The flags that name a new model's file, and fill in its card.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use veilray_model::Model;
use veilray_protocol::ModelCard;
use veilray_storage::{Visibility, create_temp_file, read_model_file, replace_file};

#[derive(clap::Args)]
pub struct NewModelArgs {
    /// The model file to write; `serve --models` takes those named NAME.safetensors
    #[arg(long)]
    pub out: PathBuf,
    /// For the model card: what the model does
    #[arg(long, default_value_t, hide_default_value = true)]
    summary: String,
    /// For the model card: whose images it was trained on, such as "children aged 1 to 5"
    #[arg(long, default_value_t, hide_default_value = true)]
    population: String,
    /// For the model card: their ages in completed years, such as 1-5; clients need an age, and reject any other
    #[arg(long, value_name = "LEAST-MOST", value_parser = parse_age_range)]
    ages: Option<[u8; 2]>,
    /// For the model card: the data's source and licence
    #[arg(long, default_value_t, hide_default_value = true)]
    credit: String,
    /// For the model card: where it should not be trusted
    #[arg(long, default_value_t, hide_default_value = true)]
    limits: String,
}

fn parse_age_range(text: &str) -> Result<[u8; 2], &'static str> {
    let range = text
        .split_once('-')
        .and_then(|(min, max)| Some([min.trim().parse().ok()?, max.trim().parse().ok()?]));
    range
        .filter(|range: &[u8; 2]| range.is_sorted())
        .ok_or("give two whole numbers of years, such as 1-5 or 18-120")
}

impl NewModelArgs {
    pub fn to_card(&self) -> ModelCard {
        ModelCard {
            summary: self.summary.clone(),
            population: self.population.clone(),
            attribution: self.credit.clone(),
            limitations: self.limits.clone(),
            age_range: self.ages,
            test_metrics: Vec::new(),
            privacy: None,
        }
    }

    /// Fails now, and not after the computation, if the model cannot be saved. Only a model file is ever replaced.
    pub fn check_output_path(&self) -> Result<()> {
        ensure!(
            !self.out.exists() || read_model_file(&self.out).is_ok(),
            "{} exists and is not a model; remove it, or choose another --out",
            self.out.display()
        );
        create_temp_file(&self.out, Visibility::Default)?;
        Ok(())
    }

    pub fn save_model(&self, model: &Model) -> Result<()> {
        Ok(replace_file(&self.out, &model.to_bytes(), Visibility::Default)?)
    }
}
