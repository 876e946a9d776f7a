//! The `predict` command.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use veilray_protocol::ErrorCode;
use veilray_regression::{InProcessTransport, LogisticModel, ScoredRow};
use veilray_sdk::files::escape_path;
use veilray_sdk::{Failure, HttpTransport, ModelInfo, Prediction, Predictor, PredictorOptions};

use crate::args::cohort::CohortArgs;
use crate::args::fitted_model::{DecimalArg, is_fit_file, read_fit_file};
use crate::args::images::ImageArgs;
use crate::args::model::ModeArg;
use crate::args::server::ServerArgs;
use crate::output::csv_writer::{CsvWriter, ReportedModel};
use crate::output::errors::UsageError;
use crate::output::format::MEDICAL_NOTICE;
use crate::output::printer::Output;
use crate::output::result_printer::ResultPrinter;
use crate::output::resume::FinishedRows;
use crate::output::tally::{RowFailure, Tally};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    images: ImageArgs,
    /// A bundled or served model's name, a model file, or a .json file from fit [default: the best model for each image's age]
    #[arg(long)]
    model: Option<PathBuf>,
    /// With a head from fit as --model: the model under it [default: the one that it was fitted on]
    #[arg(long, value_name = "MODEL")]
    base: Option<PathBuf>,
    #[command(flatten)]
    decimal: DecimalArg,
    #[command(flatten)]
    mode: ModeArg,
    #[command(flatten)]
    server: ServerArgs,
    #[command(flatten)]
    cohort: CohortArgs,
    /// Skip encryption
    #[arg(long, conflicts_with = "server")]
    plain: bool,
    /// Print CSV, with a row for each result
    #[arg(long)]
    csv: bool,
    /// The --csv or --json output of a run that did not finish: its results are printed again, and the other images scored
    #[arg(long, value_name = "FILE")]
    resume: Option<PathBuf>,
}

/// A model from `fit`, and the name that its results carry.
struct FittedModel {
    name: String,
    model: LogisticModel,
}

impl FittedModel {
    fn from_file(path: &Path) -> Result<Self> {
        Ok(Self { name: escape_path(path), model: read_fit_file(path)? })
    }

    fn to_reported_model(&self) -> ReportedModel {
        ReportedModel { name: self.name.clone(), output: self.model.to_output_spec(), is_verdict_only: false }
    }

    /// Applies this head to the logits of `features`, whose age and population it keeps.
    fn apply_head(&self, features: Prediction) -> Prediction {
        let prediction = self.model.predict_plaintext(&features.logits);
        Prediction {
            model: self.name.clone(),
            age: features.age,
            population: features.population,
            ..prediction
        }
    }
}

pub fn run(args: Args, output: Output) -> Result<ExitCode> {
    ensure!(!(args.csv && output.is_json), UsageError("give --csv or --json, not both"));
    ensure!(
        args.resume.is_none() || args.csv || output.is_json,
        UsageError("--resume needs --csv or --json")
    );
    let transport = args.server.create_transport()?;
    let fitted =
        args.model.as_deref().filter(|path| is_fit_file(path)).map(FittedModel::from_file).transpose()?;
    let is_head = fitted.as_ref().is_some_and(|fitted| fitted.model.get_base_model().is_some());
    ensure!(
        fitted.is_none() || !args.mode.verdict_only,
        UsageError("a model from fit has no --verdict-only")
    );
    ensure!(args.base.is_none() || is_head, UsageError("--base goes with a head from fit"));
    let tally = match &fitted {
        Some(fitted) if !is_head => predict_tables(&args, fitted, transport, output),
        head => predict_images(&args, head.as_ref(), transport, output),
    }?;
    eprintln!("{MEDICAL_NOTICE}");
    Ok(tally.print_summary("scored"))
}

fn predict_images(
    args: &Args,
    head: Option<&FittedModel>,
    transport: Option<HttpTransport>,
    output: Output,
) -> Result<Tally> {
    let predictor = open_predictor(args, head, transport)?;
    let to_reported_model = |model: &ModelInfo| ReportedModel {
        name: model.name.clone(),
        output: model.metadata.to_output_spec(),
        is_verdict_only: model.is_verdict_only,
    };
    let models = match head {
        Some(head) => vec![head.to_reported_model()],
        None => predictor.models().iter().map(to_reported_model).collect(),
    };
    let (mut printer, finished_rows) = start_output(args, &models, output)?;
    let print_result = |name: String, result: Result<Prediction, Failure>| {
        let result = match (result, head) {
            (Ok(features), Some(head)) => Ok(head.apply_head(features)),
            (result, _) => result.map_err(|failure| args.describe_failure(failure)),
        };
        printer.print_prediction(name.into(), result)
    };
    let is_finished = |name: &str| finished_rows.contains(name);
    let skipped_count =
        predictor.classify_files(&args.images.files, &args.images.to_options(), is_finished, print_result)?;
    Ok(Tally { skipped_count, ..printer.tally })
}

/// Opens `--model` or, for a `head`, the features of the model that it was fitted on.
fn open_predictor(
    args: &Args,
    head: Option<&FittedModel>,
    transport: Option<HttpTransport>,
) -> Result<Predictor> {
    let base_model = head.and_then(|head| head.model.get_base_model());
    let name_or_path = match base_model {
        Some(base_model) => Some(args.base.as_deref().unwrap_or(base_model.name.as_ref())),
        None => args.model.as_deref(),
    };
    let options = PredictorOptions {
        features: base_model.is_some(),
        verdict_only: args.mode.verdict_only,
        plaintext: args.plain,
        max_cohort_bytes: args.cohort.get_max_bytes(),
    };
    let predictor = Predictor::open(transport, name_or_path, options, &args.images.backbones.create_store())?;
    if let Some(base_model) = base_model {
        base_model.check_feature_model(&predictor.models()[0])?;
    }
    Ok(predictor)
}

fn predict_tables(
    args: &Args,
    fitted: &FittedModel,
    transport: Option<HttpTransport>,
    output: Output,
) -> Result<Tally> {
    let (mut printer, finished_rows) = start_output(args, &[fitted.to_reported_model()], output)?;
    let separator = args.decimal.get_separator();
    let score_table = |path: &Path| match &transport {
        Some(transport) => fitted.model.score_table(path, separator, Some(transport)),
        None => fitted.model.score_table(
            path,
            separator,
            (!args.plain).then(InProcessTransport::default).as_ref(),
        ),
    };
    // Once the server is unreachable, the remaining files fail without being sent.
    let mut network_error = None;
    for path in &args.images.files {
        let name = escape_path(path);
        if finished_rows.contains(&name) {
            continue;
        }
        match network_error
            .clone()
            .map_or_else(|| score_table(path), |error| Err(veilray_regression::Error::Client(error)))
        {
            Ok(rows) => {
                for ScoredRow { row_number, result } in rows {
                    let row_name = format!("{name}:{row_number}");
                    if !finished_rows.contains(&row_name) {
                        let result =
                            result.map(|prediction| Prediction { model: fitted.name.clone(), ..prediction });
                        printer
                            .print_prediction(row_name.into(), result.map_err(RowFailure::from_rejection))?;
                    }
                }
            }
            Err(veilray_regression::Error::Client(error)) => {
                network_error = Some(error.clone()).filter(|error| error.code() == ErrorCode::Network);
                let failure = args.describe_failure(Failure::from_query_error(error.into()));
                printer.print_prediction(name.into(), Err(failure))?;
            }
            Err(error) => printer.print_prediction(name.into(), Err(RowFailure::from_rejection(error)))?,
        }
    }
    Ok(printer.tally)
}

/// Prints the header of a CSV, and the rows that `--resume` carries over.
fn start_output(
    args: &Args,
    models: &[ReportedModel],
    output: Output,
) -> Result<(ResultPrinter, FinishedRows)> {
    let mut printer = ResultPrinter::new(output);
    printer.csv_writer = args.csv.then(|| CsvWriter::new(models));
    let header = printer.csv_writer.as_ref().map(CsvWriter::get_header);
    let model_names: Vec<&str> = models.iter().map(|model| model.name.as_str()).collect();
    let finished_rows = match &args.resume {
        Some(path) => FinishedRows::from_file(path, header.as_deref(), &model_names, args.images.age)?,
        None => FinishedRows::default(),
    };
    if let Some((writer, header)) = printer.csv_writer.as_mut().zip(header) {
        writer.write_record(&header)?;
    }
    finished_rows.print_rows(&mut printer)?;
    Ok((printer, finished_rows))
}

impl Args {
    fn describe_failure(&self, failure: Failure) -> RowFailure {
        RowFailure::new(failure, |error| self.images.describe_error(error))
    }
}
