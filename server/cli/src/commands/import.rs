//! The `import` command.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;
use veilray_datasets::{Dataset, DatasetSpec, Split};
use veilray_onnx::{
    ApproximatedLayer, ApproximationMethod, ApproximationOptions, ApproximationReport, ImportOptions,
    InputSize, import_model,
};
use veilray_protocol::Normalisation;

use crate::args::data::TaskName;
use crate::args::new_model::NewModelArgs;
use crate::output::format::format_percent;
use crate::output::message_sizes::MessageSizes;
use crate::output::printer::Output;

#[derive(clap::Args)]
pub struct Args {
    /// The ONNX file; any .data file that came with it stays beside it
    network: PathBuf,
    /// One name for each output, in order; for a binary task, the finding comes second
    #[arg(long, required = true, value_delimiter = ',')]
    labels: Vec<String>,
    /// [default: binary for one output, for 0,1, or for two led by "normal" or the like; multi-label after a final sigmoid; else multiclass]
    #[arg(long, value_enum)]
    task: Option<TaskName>,
    /// Subtract this from intensities of 0 to 1: one number, or one a channel [default: 0]
    #[arg(long, value_delimiter = ',', allow_negative_numbers = true)]
    mean: Option<Vec<f32>>,
    /// Then divide by this [default: 1]
    #[arg(long, value_delimiter = ',')]
    std: Option<Vec<f32>>,
    /// Instead, bring each image to mean 0 and deviation 1
    #[arg(long, alias = "standardize", conflicts_with_all = ["mean", "std"])]
    standardise: bool,
    /// The input's size, if the file leaves it open
    #[arg(long, value_name = "HEIGHTxWIDTH", value_parser = parse_size)]
    size: Option<InputSize>,
    /// Typical images, to size the arithmetic by: a folder of images or of class folders, or an .npz file
    #[arg(long)]
    samples: Option<PathBuf>,
    /// Replace ReLU, sigmoid, tanh, GELU and SiLU by polynomials fitted on the samples
    #[arg(long, requires = "samples")]
    approximate: bool,
    /// The degree of those polynomials; a lower one needs smaller keys
    #[arg(long, default_value_t = 7, requires = "approximate", value_parser = clap::value_parser!(u8).range(2..=7))]
    degree: u8,
    /// How ReLU is fitted [default: for each layer, whichever is closer]
    #[arg(long, value_enum, requires = "approximate")]
    fit: Option<MethodName>,
    #[command(flatten)]
    model: NewModelArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum MethodName {
    /// The least worst error (Remez)
    Minimax,
    /// Fit the derivative, then integrate (CryptoDL)
    Derivative,
}

fn parse_size(text: &str) -> Result<InputSize, &'static str> {
    let (height, width) = text.split_once('x').unwrap_or((text, text));
    let parse_length = |length: &str| length.parse().map_err(|_| "write it as 128x128");
    Ok(InputSize { height: parse_length(height)?, width: parse_length(width)? })
}

pub fn run(args: Args, output: Output) -> Result<()> {
    args.model.check_output_path()?;
    let imported = import_model(&args.network, args.load_options()?)?;
    args.model.save_model(&imported.model)?;

    let model_path = args.model.out.display().to_string();
    let task = imported.model.metadata().task;
    let message_sizes = MessageSizes::new(imported.evaluator.manifest().schema());
    let mut lines = imported.approximation.as_ref().map(format_approximation).unwrap_or_default();
    lines.push(format!("Wrote {model_path} ({task:?}). {message_sizes}."));
    lines.push(format!(
        "In a trial on real ciphertexts, its logits were within {:.4} of plain.",
        imported.max_logit_error
    ));
    let mut report = json!(message_sizes);
    report["model"] = json!(model_path);
    report["task"] = json!(task);
    report["max_logit_error"] = json!(imported.max_logit_error);
    report["approximation"] = json!(imported.approximation);
    output.print_result(&report, lines.join("\n"))
}

impl Args {
    fn load_options(&self) -> Result<ImportOptions> {
        let normalisation = if self.standardise {
            Normalisation::Standardise
        } else {
            Normalisation::Fixed {
                mean: self.mean.clone().unwrap_or(vec![0.0]),
                std_dev: self.std.clone().unwrap_or(vec![1.0]),
            }
        };
        let relu_method = self.fit.map(|name| match name {
            MethodName::Minimax => ApproximationMethod::Minimax,
            MethodName::Derivative => ApproximationMethod::Derivative,
        });
        let open_samples =
            |path| Dataset::open(&DatasetSpec { path, ..DatasetSpec::default() }, Split::Development);
        Ok(ImportOptions {
            labels: self.labels.iter().map(|label| label.trim().into()).collect(),
            task: self.task.map(Into::into),
            normalisation,
            input_size: self.size,
            samples: self.samples.clone().map(open_samples).transpose()?,
            approximation: self
                .approximate
                .then_some(ApproximationOptions { degree: self.degree.into(), relu_method }),
            card: self.model.to_card(),
        })
    }
}

fn format_approximation(report: &ApproximationReport) -> Vec<String> {
    let mut lines = Vec::new();
    for ApproximatedLayer { layer, function, method, range: [low, high], rms_error } in &report.layers {
        lines.push(format!(
            "{layer}: {function:?} on {low:.2} to {high:.2}, {method:?} fit, error {rms_error:.3}"
        ));
    }
    let accuracy = match report.accuracy_before.zip(report.accuracy_after) {
        Some((before, after)) => {
            format!("accuracy went from {} to {}", format_percent(before), format_percent(after))
        }
        None => "for accuracy, put the samples in folders named as the labels".into(),
    };
    let agreement = format_percent(report.label_agreement);
    lines.push(format!(
        "Of {} held-out samples, {agreement} kept their label; {accuracy}.",
        report.validation_image_count
    ));
    lines
}
