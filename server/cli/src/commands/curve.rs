//! The `curve` command.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;
use veilray_protocol::{BackboneKind, PrivacyUnit};
use veilray_training::{
    PrivacySweep, SweepResult, TrainOptions, Trainer, list_sweep_budgets, open_separate_test_split,
    open_training_split, render_sweep_svg,
};

use crate::args::backbone::{BackboneArgs, BackboneName};
use crate::args::cohort::CohortArgs;
use crate::args::plot::{PlotArg, write_plot};
use crate::args::training::{DEFAULT_ARCHITECTURE, HEAD_ARCHITECTURE, TrainingArgs, UnitName};
use crate::output::format::format_percent;
use crate::output::printer::Output;
use crate::output::progress::ProgressBars;

const TABLE_HEADER: &str = "| Model | Epsilon | Unit | Accuracy | Range | AUC | No result | Epoch |\n|---|---|---|---|---|---|---|---|";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    training: TrainingArgs,
    /// Architectures or TOML files, for a line each [default: encconvnet, unless there is a backbone]
    #[arg(long, value_delimiter = ',')]
    arch: Vec<PathBuf>,
    /// Backbones, for a line each, with the head architecture
    #[arg(long, value_enum, value_delimiter = ',')]
    backbone: Vec<BackboneName>,
    /// The budgets, beside no privacy
    #[arg(long, value_delimiter = ',', default_value = "8,3,1")]
    epsilon: Vec<f64>,
    /// Units, for a line each [default: the patient if every image has a patient id; the image if none has]
    #[arg(long, value_enum, value_delimiter = ',', value_name = "UNIT")]
    privacy_unit: Vec<UnitName>,
    /// Models to train for each point
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u64).range(1..=100))]
    runs: u64,
    #[command(flatten)]
    plot: PlotArg,
    #[command(flatten)]
    cohort: CohortArgs,
    #[command(flatten)]
    backbones: BackboneArgs,
}

/// A model to train at every budget.
struct SweptModel {
    name: String,
    backbone: Option<BackboneKind>,
    options: TrainOptions,
}

pub fn run(mut args: Args, output: Output) -> Result<()> {
    let plot_path = args.plot.resolve_path("curve.svg")?;
    if args.arch.is_empty() && args.backbone.is_empty() {
        args.arch.push(DEFAULT_ARCHITECTURE.into());
    }
    let development = open_training_split(args.training.data.to_spec(), true)?;
    let test_split = open_separate_test_split(&args.training.data.to_spec())?;
    let units: Vec<PrivacyUnit> = args.privacy_unit.iter().map(|&name| name.into()).collect();
    let template = args.training.create_budget(args.epsilon[0], None)?;
    let budgets = list_sweep_budgets(template, &args.epsilon, &units, &development)?;
    let progress = ProgressBars::default();
    let mut results = Vec::new();
    for SweptModel { name, backbone, options } in args.list_models()? {
        let extractor = args.backbones.load_for_training(backbone, !args.training.cache_features)?;
        let sweep = PrivacySweep {
            test_split: &test_split,
            feature_extractor: &extractor,
            run_count: args.runs,
            max_cohort_bytes: args.cohort.get_max_bytes(),
            progress: &progress,
        };
        let mut trainer = Trainer::new(&development, &extractor, &progress);
        for &privacy_budget in &budgets {
            let result = sweep.measure_accuracy(
                &name,
                &mut trainer,
                &TrainOptions { privacy_budget, ..options.clone() },
            )?;
            eprintln!("{}", format_row(&result));
            results.push(result);
        }
    }
    write_plot(&plot_path, &render_sweep_svg(&results))?;
    let rows: Vec<String> = results.iter().map(format_row).collect();
    output.print_result(&json!({ "points": results }), format!("{TABLE_HEADER}\n{}", rows.join("\n")))
}

impl Args {
    fn list_models(&self) -> Result<Vec<SweptModel>> {
        let mut models = Vec::new();
        for path in &self.arch {
            let name = path.file_stem().unwrap_or_default().display().to_string();
            models.push(SweptModel { name, backbone: None, options: self.training.load_options(path)? });
        }
        for kind in self.backbone.iter().map(|&name| BackboneKind::from(name)) {
            let options = self.training.load_options(HEAD_ARCHITECTURE.as_ref())?;
            models.push(SweptModel { name: kind.as_str().into(), backbone: Some(kind), options });
        }
        Ok(models)
    }
}

fn format_row(result: &SweepResult) -> String {
    let SweepResult { model_name, privacy, mean_accuracy, accuracies, failure_count, mean_epoch_ms, .. } =
        result;
    let budget = privacy
        .map_or("none | -".into(), |privacy| format!("{} | {}", privacy.epsilon, privacy.unit.as_str()));
    let accuracy = format_percent(*mean_accuracy);
    let min = format_percent(accuracies.iter().copied().fold(*mean_accuracy, f64::min));
    let max = format_percent(accuracies.iter().copied().fold(*mean_accuracy, f64::max));
    let auc = result.mean_auc.map_or("-".into(), |auc| format!("{auc:.3}"));
    format!(
        "| {model_name} | {budget} | {accuracy} | {min} to {max} | {auc} | {failure_count} | {mean_epoch_ms:.0} ms |"
    )
}
