//! The `fit` command.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use veilray_client::regression::FitOptions;
use veilray_evaluation::SummaryMetrics;
use veilray_protocol::{ErrorCode, Problem};
use veilray_regression::{
    FitReport, HeadFeatureOptions, ImageWarning, InProcessTransport, PreprocessingReport, TableSpec,
    TabularDataset, TrainTestSplit, compute_head_features,
};
use veilray_sdk::HttpTransport;
use veilray_storage::{Visibility, create_temp_file, replace_file};

use crate::args::backbone::BackboneArgs;
use crate::args::cohort::CohortArgs;
use crate::args::fitted_model::{DecimalArg, is_fit_file, read_fit_file};
use crate::args::model::ModelArg;
use crate::args::server::ServerArgs;
use crate::output::errors::add_flag_hint;
use crate::output::format::{format_metric, replace_control_characters};
use crate::output::printer::Output;
use crate::output::progress::ProgressBars;

const TABLE_DEFAULTS: FitOptions = FitOptions { epoch_count: 40, l2_penalty: 0.01 };
/// A head's features are many and correlated, so its descent converges more slowly, and needs more regularisation.
const HEAD_DEFAULTS: FitOptions = FitOptions { epoch_count: 100, l2_penalty: 0.03 };
/// The conventional exit status after SIGINT.
const INTERRUPTED_STATUS: i32 = 130;

#[derive(clap::Args)]
pub struct Args {
    /// A CSV file of rows; or, with --model, a folder of class folders
    data: PathBuf,
    /// The table's column to predict, which has two values
    #[arg(long, value_name = "COLUMN")]
    target: Option<String>,
    /// Fit a new last layer for this model: a bundled or served one's name, or a model file
    #[arg(long, conflicts_with_all = ["target", "positive", "ignore", "categorical", "decimal", "no_balance"])]
    model: Option<PathBuf>,
    /// The target's value that is the finding [default: 1, yes or true; or the one that is not "normal" or the like]
    #[arg(long, value_name = "VALUE")]
    positive: Option<String>,
    /// Columns to leave out
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    ignore: Vec<String>,
    /// Columns in which every distinct value is a category, even a number, a date or a rare spelling
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    categorical: Vec<String>,
    #[command(flatten)]
    decimal: DecimalArg,
    /// Keep all of a table's rows, and do not cut the larger class down to the smaller
    #[arg(long)]
    no_balance: bool,
    /// Rounds of gradient descent [default: 40; for a head, 100]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..=10_000))]
    epochs: Option<u16>,
    /// The penalty on large weights [default: 0.01; for a head, 0.03]
    #[arg(long, value_parser = parse_l2)]
    l2: Option<f64>,
    /// Decides the balancing and the split
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// The model file to write, for predict --model [default: the data's name, with .fit.json]
    #[arg(long, value_name = "FILE.json")]
    out: Option<PathBuf>,
    #[command(flatten)]
    server: ServerArgs,
    #[command(flatten)]
    cohort: CohortArgs,
    #[command(flatten)]
    backbones: BackboneArgs,
}

/// The rows to fit on, from a table or from images.
struct FitData {
    split: TrainTestSplit,
    preprocessing: PreprocessingReport,
    base_metrics: Option<SummaryMetrics>,
    /// See [`veilray_regression::HeadFeatures::deferred_check`].
    deferred_check: Result<(), veilray_regression::Error>,
}

#[derive(Serialize)]
struct Report {
    #[serde(rename = "model")]
    model_path: String,
    #[serde(rename = "epochs")]
    epoch_count: usize,
    #[serde(flatten)]
    preprocessing: PreprocessingReport,
    #[serde(flatten)]
    fit: FitReport,
    #[serde(rename = "unadapted", skip_serializing_if = "Option::is_none")]
    base_metrics: Option<SummaryMetrics>,
}

fn parse_l2(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|l2| (0.0..=10.0).contains(l2)).ok_or("give a number from 0 to 10, such as 0.01")
}

pub fn run(args: Args, output: Output) -> Result<()> {
    let transport = args.server.create_transport()?;
    transport.clone().map(cancel_on_interrupt).transpose()?;
    let report = fit_model(&args, transport.as_ref());
    ensure!(
        report.is_ok() || !transport.is_some_and(|transport| transport.is_cancelled()),
        Problem::new(ErrorCode::Cancelled, "cancelled; the server was asked to drop all that it held")
    );
    let report = report?;
    output.print_result(&report, format_report(&report).join("\n"))
}

/// The first Ctrl-C cancels the requests of `transport`, except those that delete keys. A second one exits at once.
fn cancel_on_interrupt(transport: HttpTransport) -> Result<(), ctrlc::Error> {
    ctrlc::set_handler(move || {
        if transport.is_cancelled() {
            std::process::exit(INTERRUPTED_STATUS);
        }
        transport.cancel_requests();
    })
}

fn fit_model(args: &Args, transport: Option<&HttpTransport>) -> Result<Report> {
    let model_path = args.resolve_output_path()?;
    let FitData { split, preprocessing, base_metrics, deferred_check } = match args.model.clone() {
        Some(model) => load_images(args, ModelArg { model }.get_name_or_path()?, transport),
        None => load_table(args),
    }?;
    print_preprocessing(&preprocessing);
    let defaults = if args.model.is_some() { HEAD_DEFAULTS } else { TABLE_DEFAULTS };
    let epoch_count = args.epochs.map_or(defaults.epoch_count, Into::into);
    let options = FitOptions { epoch_count, l2_penalty: args.l2.unwrap_or(defaults.l2_penalty) };
    let progress = ProgressBars::default();
    let (model, fit) = match transport {
        Some(transport) => split.fit_model(transport, options, &progress),
        None => split.fit_model(&InProcessTransport::default(), options, &progress),
    }?;
    deferred_check?;
    replace_file(&model_path, &model.to_bytes(), Visibility::Private)?;
    if let projection_count @ 1.. = fit.encrypted.projection_count {
        eprintln!(
            "In {projection_count} of the rounds a margin neared the end of the polynomial's range, and the weights \
             were shrunk to keep it in; the figures with the true sigmoid show what that cost."
        );
    }
    Ok(Report { model_path: model_path.display().to_string(), epoch_count, preprocessing, fit, base_metrics })
}

impl Args {
    /// Fails now, and not after the fit, if the model cannot be saved. Only a file from `fit` is ever replaced.
    fn resolve_output_path(&self) -> Result<PathBuf> {
        let data_name = Path::new(self.data.file_stem().unwrap_or("data".as_ref()));
        let path = self.out.clone().unwrap_or_else(|| data_name.with_added_extension("fit.json"));
        ensure!(is_fit_file(&path), "--out takes a name that ends in .json");
        ensure!(
            !path.exists() || read_fit_file(&path).is_ok(),
            "{} exists and is not from fit; remove it, or choose another --out",
            path.display()
        );
        create_temp_file(&path, Visibility::Private)?;
        Ok(path)
    }
}

fn load_images(args: &Args, base_model: &Path, transport: Option<&HttpTransport>) -> Result<FitData> {
    let options = HeadFeatureOptions {
        base_model,
        transport,
        max_cohort_bytes: args.cohort.get_max_bytes(),
        backbones: &args.backbones.create_store(),
        seed: args.seed,
    };
    let features = compute_head_features(&args.data, &options, print_image_warning)?;
    let preprocessing = PreprocessingReport {
        row_count: features.split.get_row_count() + features.rejected_count,
        dropped_row_count: features.rejected_count,
        ..PreprocessingReport::default()
    };
    Ok(FitData {
        split: features.split,
        preprocessing,
        base_metrics: features.base_metrics,
        deferred_check: features.deferred_check,
    })
}

fn load_table(args: &Args) -> Result<FitData> {
    let spec = TableSpec {
        target_column: args
            .target
            .clone()
            .context("give --target for a table, or --model for a directory of images")?,
        positive_value: args.positive.clone(),
        ignored_columns: args.ignore.clone(),
        categorical_columns: args.categorical.clone(),
        decimal_separator: args.decimal.get_separator(),
    };
    let mut dataset = TabularDataset::open(&args.data, &spec)?;
    let preprocessing = std::mem::take(&mut dataset.report);
    let split = dataset.split_rows(!args.no_balance, args.seed);
    Ok(FitData { split, preprocessing, base_metrics: None, deferred_check: Ok(()) })
}

fn print_image_warning(name: &str, warning: ImageWarning) {
    let message = match warning {
        ImageWarning::Rejected(error) => format!("Left out {name}: {error}"),
        ImageWarning::NoResult(problem) => {
            format!("No result for {name}: {}", add_flag_hint(&problem.into()))
        }
    };
    eprintln!("{}", replace_control_characters(&message));
}

fn print_preprocessing(report: &PreprocessingReport) {
    let mut causes: Vec<String> =
        report.missing_cell_counts.iter().map(|(column, count)| format!("{count} in {column:?}")).collect();
    if let count @ 1.. = report.short_row_count {
        causes.push(format!("{count} with fewer cells than the header"));
    }
    let cause =
        if causes.is_empty() { String::new() } else { format!(", for missing cells: {}", causes.join(", ")) };
    eprintln!("Dropped {} of {} rows{cause}.", report.dropped_row_count, report.row_count);
    for message in &report.rare_category_messages {
        eprintln!("Dropped {message}; correct it, or pass the column to --categorical to keep it.");
    }
    if !report.excluded_columns.is_empty() {
        eprintln!("Left out {:?}, as empty, as dates or as numbering the rows.", report.excluded_columns);
    }
}

fn format_report(Report { model_path, epoch_count, fit, base_metrics, .. }: &Report) -> Vec<String> {
    let FitReport { encrypted, plain, exact, .. } = fit;
    let mut columns =
        vec![("encrypted", &encrypted.metrics), ("plain", &plain.metrics), ("true sigmoid", &exact.metrics)];
    columns.extend(base_metrics.as_ref().map(|metrics| ("unadapted", metrics)));
    let mut lines = vec![format_row("", columns.iter().map(|(title, _)| title.to_string()))];
    for (name, _) in encrypted.metrics.list_values() {
        lines.push(format_row(
            name,
            columns.iter().map(|(_, metrics)| format_metric(metrics.get_value(name))),
        ));
    }
    // A head's inputs are only numbered, so its weights tell a reader nothing.
    if !fit.input_names[1].starts_with("feature ") {
        lines.push("\nWeights, for inputs in deviations from their mean:".into());
        for (index, name) in fit.input_names.iter().enumerate() {
            lines.push(format_row(
                name,
                [encrypted, plain, exact].map(|result| format!("{:.3}", result.weights[index])),
            ));
        }
    }
    lines.push(format!(
        "\nFitted on {} rows, and tested on {}; {} cells were clipped to five deviations.",
        fit.training_row_count, fit.test_row_count, fit.clipped_cell_count
    ));
    lines.push(format!(
        "Upload {:.0} ms, and {epoch_count} epochs of {:.1} ms; weights within {:.4} of plain.",
        fit.upload_ms, fit.epoch_ms, fit.max_weight_error
    ));
    lines.push(format!("Wrote {model_path}, for predict --model."));
    lines
}

fn format_row(name: &str, cells: impl IntoIterator<Item = String>) -> String {
    let cells: String = cells.into_iter().map(|cell| format!("{cell:>14}")).collect();
    format!("{:<24}{cells}", name.escape_debug().to_string())
}
