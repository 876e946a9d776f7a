//! The `train` command.

use std::fs;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use veilray_evaluation::SummaryMetrics;
use veilray_protocol::PrivacyUnit;
use veilray_training::{TrainOptions, Trainer, TrainingResult, ValidationResult, open_training_split};

use crate::args::backbone::{BackboneArgs, BackboneName};
use crate::args::new_model::NewModelArgs;
use crate::args::training::{DEFAULT_ARCHITECTURE, HEAD_ARCHITECTURE, TrainingArgs, UnitName};
use crate::output::format::format_percent;
use crate::output::printer::Output;
use crate::output::progress::ProgressBars;

const IMAGE_UNIT_CAVEAT: &str = "The unit is the image, so a patient with several images is protected less. For the \
    patient, give ids in a CSV's patient column, in DICOM's PatientID or with --patient-pattern.";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    training: TrainingArgs,
    /// encconvnet, small28, xray64, xray128, or a TOML file [default: encconvnet; on a backbone, head]
    #[arg(long)]
    arch: Option<PathBuf>,
    /// Train on the features of this frozen ImageNet network, which clients then run too
    #[arg(long, value_enum, conflicts_with = "teacher")]
    backbone: Option<BackboneName>,
    /// Train with differential privacy; 1 is strong, and 8 is usual
    #[arg(long, conflicts_with_all = ["patience", "keep_last", "folds", "teacher"], allow_negative_numbers = true)]
    epsilon: Option<f64>,
    /// What the guarantee hides [default: the patient if every image has a patient id; the image if none has]
    #[arg(long, value_enum, requires = "epsilon", value_name = "UNIT")]
    privacy_unit: Option<UnitName>,
    /// Stop after this many epochs with no better validation loss
    #[arg(long, value_name = "EPOCHS", conflicts_with = "keep_last")]
    patience: Option<NonZeroUsize>,
    /// Keep the last epoch, and not the one with the best validation loss
    #[arg(long)]
    keep_last: bool,
    /// Cross-validate this many ways, and keep the first fold's model
    #[arg(long, value_parser = clap::value_parser!(u8).range(2..))]
    folds: Option<u8>,
    /// ResNet-18's ImageNet weights (safetensors): fine-tune it first, and learn from its scores too
    #[arg(long, value_name = "FILE")]
    teacher: Option<PathBuf>,
    #[command(flatten)]
    model: NewModelArgs,
    #[command(flatten)]
    backbones: BackboneArgs,
}

pub fn run(args: Args, output: Output) -> Result<()> {
    ensure!(
        args.epsilon.is_some() || args.training.delta.is_none(),
        "--delta gives no privacy without --epsilon"
    );
    args.model.check_output_path()?;
    let options = args.load_options()?;
    let model_path = args.model.out.display().to_string();
    if options.list_checkpoint_files().next().is_some() {
        eprintln!("Going on from the checkpoint beside {model_path}");
    }
    let start_time = Instant::now();
    let is_private = options.privacy_budget.is_some();
    let dataset = open_training_split(args.training.data.to_spec(), is_private)?;
    let extractor = args
        .backbones
        .load_for_training(args.backbone.map(Into::into), is_private && !args.training.cache_features)?;
    let folds = Trainer::new(&dataset, &extractor, &ProgressBars::default()).train_models(&options)?;
    args.model.save_model(&folds[0].model.clone().with_test_fraction(args.training.data.test_fraction))?;
    options.list_checkpoint_files().try_for_each(fs::remove_file)?;
    let seconds = start_time.elapsed().as_secs();
    output.print_result(
        &build_report(&model_path, seconds, &folds),
        format_report(&model_path, seconds, &folds).join("\n"),
    )
}

impl Args {
    fn load_options(&self) -> Result<TrainOptions> {
        let privacy_budget = self
            .epsilon
            .map(|epsilon| self.training.create_budget(epsilon, self.privacy_unit))
            .transpose()?;
        let default_architecture =
            if self.backbone.is_some() { HEAD_ARCHITECTURE } else { DEFAULT_ARCHITECTURE };
        let mut options = TrainOptions {
            privacy_budget,
            fold_count: self.folds.map(Into::into),
            checkpoint_prefix: Some(self.model.out.clone()),
            teacher_weights_path: self.teacher.clone(),
            card: self.model.to_card(),
            ..self.training.load_options(self.arch.as_deref().unwrap_or(default_architecture.as_ref()))?
        };
        let optimiser = &mut options.config.optimiser;
        optimiser.patience = self.patience.map(NonZeroUsize::get).or(optimiser.patience);
        optimiser.keep_last_epoch |= self.keep_last;
        Ok(options)
    }
}

fn build_report(model_path: &str, seconds: u64, folds: &[TrainingResult]) -> Value {
    let TrainingResult { model, epoch_count, mean_epoch_ms, validation } = &folds[0];
    let mut report = json!({
        "model": model_path,
        "epochs": epoch_count,
        "epoch_ms": mean_epoch_ms,
        "seconds": seconds,
        "thresholds": model.metadata().thresholds,
        "privacy": model.metadata().card.privacy,
    });
    match validation {
        ValidationResult::Private { accuracy, noise_multiplier } => {
            report["noise"] = json!(noise_multiplier);
            report["validation"] = json!({ "accuracy": accuracy });
        }
        ValidationResult::Exact { training_image_count, validation_image_count, metrics } => {
            report["training_images"] = json!(training_image_count);
            report["validation_images"] = json!(validation_image_count);
            report["validation"] = json!(metrics);
            let summaries = folds.iter().filter_map(|fold| match &fold.validation {
                ValidationResult::Exact { metrics, .. } => Some(json!(metrics.summary)),
                ValidationResult::Private { .. } => None,
            });
            report["folds"] = summaries.collect();
        }
    }
    report
}

fn format_report(model_path: &str, seconds: u64, folds: &[TrainingResult]) -> Vec<String> {
    let mut lines = vec![format!("Trained {model_path}: {} epochs, {seconds} s.", folds[0].epoch_count)];
    if let Some(privacy) = folds[0].model.metadata().card.privacy {
        lines.push(format!("Differential privacy: {privacy}."));
        lines.extend((privacy.unit == PrivacyUnit::Image).then(|| IMAGE_UNIT_CAVEAT.into()));
    }
    lines.extend(folds.iter().map(|fold| format_validation(&fold.validation)));
    lines
}

fn format_validation(validation: &ValidationResult) -> String {
    match validation {
        ValidationResult::Private { accuracy, noise_multiplier } => {
            let accuracy = accuracy.map_or("too few to tell, or to calibrate on".into(), format_percent);
            format!("Noise {noise_multiplier:.2}. Accuracy on those held out, with noise: {accuracy}.")
        }
        ValidationResult::Exact { training_image_count, validation_image_count, metrics } => {
            let summary = format_summary(&metrics.summary);
            format!("From {training_image_count} images, on {validation_image_count} held out: {summary}")
        }
    }
}

fn format_summary(summary: &SummaryMetrics) -> String {
    summary
        .list_values()
        .iter()
        .map(|(name, value)| format!("{name} {value:.4}"))
        .collect::<Vec<_>>()
        .join(", ")
}
