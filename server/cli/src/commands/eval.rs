//! The `eval` command.

use std::fs;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use veilray_evaluation::{
    EncryptedRun, Evaluation, EvaluationOptions, GroupMetrics, Metrics, evaluate_model, render_html_report,
};
use veilray_model::Model;
use veilray_sdk::in_process::CohortEvaluator;
use veilray_storage::{Visibility, is_bundled_name, replace_file};
use veilray_training::{
    TestDataClaims, check_metrics_recordable, check_test_data_unseen, open_evaluation_split,
};

use crate::args::backbone::BackboneArgs;
use crate::args::cohort::CohortArgs;
use crate::args::data::DataArgs;
use crate::args::model::{ModeArg, ModelArg};
use crate::output::format::{format_agreement, format_bytes, format_metric, format_verdict};
use crate::output::printer::Output;
use crate::output::progress::ProgressBars;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelArg,
    #[command(flatten)]
    mode: ModeArg,
    #[command(flatten)]
    data: DataArgs,
    #[command(flatten)]
    cohort: CohortArgs,
    /// The model was trained on none of these images; needed for data with no test split
    #[arg(long)]
    unseen: bool,
    /// Score only this many images, spread evenly over the split
    #[arg(long)]
    limit: Option<NonZeroUsize>,
    /// Skip the encrypted run
    #[arg(long, conflicts_with = "verdict_only")]
    plain: bool,
    /// Also score each subgroup that this column of a CSV makes
    #[arg(long, value_name = "COLUMN")]
    group_by: Option<String>,
    /// Write one self-contained HTML file, with confusion matrices and curves
    #[arg(long, value_name = "OUT.html")]
    report: Option<PathBuf>,
    /// Write the figures into the model file's card, from which the page tells how often it was wrong
    #[arg(long, conflicts_with_all = ["limit", "verdict_only"])]
    record: bool,
    /// Let --record write into a private model's card: the test images need no protection
    #[arg(long, requires = "record")]
    test_is_public: bool,
    #[command(flatten)]
    backbones: BackboneArgs,
}

pub fn run(args: Args, output: Output) -> Result<ExitCode> {
    let model = args.model.load_model()?;
    if args.record {
        ensure!(!is_bundled_name(&args.model.model), "--record takes a model file, not a bundled model");
        check_metrics_recordable(&model, args.test_is_public)?;
    }
    args.report.as_deref().map(prepare_report_path).transpose()?;
    let evaluation = run_evaluation(&args, &model)?;
    if let Some(path) = &args.report {
        let get_name = |path: &Path| path.file_name().unwrap_or_default().display().to_string();
        let title = format!("{} on {}", get_name(&args.model.model), get_name(&args.data.data));
        fs::write(path, render_html_report(&title, &model, &evaluation))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    output.print_result(&evaluation, format_evaluation(&evaluation).join("\n"))?;
    if let Some(run) = &evaluation.encrypted_run
        && let mismatch_count @ 1.. = evaluation.overall.image_count - run.agreement.match_count
    {
        eprintln!("error: {mismatch_count} encrypted result(s) failed, or did not match plain");
        if run.cohort_image_count > 0 && !run.failed_images.is_empty() {
            eprintln!("One image can fail its whole batch; --singly tells which.");
        }
        return Ok(ExitCode::FAILURE);
    }
    if args.record {
        let model = model.with_test_metrics(evaluation.to_label_metrics())?;
        replace_file(&args.model.model, &model.to_bytes(), Visibility::Default)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Checks the report's name and creates its directory, so that neither fails after the evaluation.
fn prepare_report_path(path: &Path) -> Result<()> {
    ensure!(
        path.extension().is_some_and(|extension| extension == "html"),
        "--report takes a name that ends in .html"
    );
    path.parent()
        .map_or(Ok(()), fs::create_dir_all)
        .with_context(|| format!("cannot write {}", path.display()))
}

fn run_evaluation(args: &Args, model: &Model) -> Result<Evaluation> {
    let spec = args.data.to_spec();
    let mut dataset = open_evaluation_split(&spec, args.test_is_public)?;
    let extractor = args.backbones.load_for_model(model)?;
    let progress = ProgressBars::default();
    let claims =
        TestDataClaims { is_unseen: args.unseen, is_bundled_model: is_bundled_name(&args.model.model) };
    check_test_data_unseen(model, &extractor, &spec, &dataset, claims, &progress)?;
    dataset.subsample(args.limit.map_or(usize::MAX, NonZeroUsize::get));
    let evaluator = (!args.plain).then(|| args.mode.compile_evaluator(model)).transpose()?;
    let cohort = evaluator
        .as_ref()
        .and_then(|single| CohortEvaluator::new(model, single, args.cohort.get_max_bytes()));
    let options = EvaluationOptions {
        evaluator: evaluator.as_ref(),
        cohort: cohort.as_ref(),
        group_column: args.group_by.as_deref(),
    };
    Ok(evaluate_model(model, &extractor, &dataset, options, &progress)?)
}

fn format_evaluation(evaluation: &Evaluation) -> Vec<String> {
    let overall = &evaluation.overall;
    let mut lines = format_group("All", overall);
    lines.extend(format_classes(overall.encrypted.as_ref().unwrap_or(&overall.plain)));
    lines.extend(
        evaluation.groups.iter().flat_map(|(name, group)| format_group(&format!("\n{name:?}"), group)),
    );
    if let Some(count) = evaluation.rejected_count {
        lines.push(format!("\nA client's check would have refused {count} of these images."));
    }
    if let count @ 1.. = evaluation.out_of_range_count {
        lines.push(format!(
            "A client would have given no result for {count} images, whose logits are out of range."
        ));
    }
    lines.push(format!("\nPlain: {} ms an image.", evaluation.plain_ms_per_image));
    lines.extend(
        evaluation.encrypted_run.iter().flat_map(|run| format_encrypted_run(run, overall.image_count)),
    );
    lines.extend(
        evaluation.peak_memory_bytes.map(|byte_count| format!("Peak memory: {}.", format_bytes(byte_count))),
    );
    lines
}

/// A table of the plaintext, encrypted and baseline metrics.
fn format_group(title: &str, group: &GroupMetrics) -> Vec<String> {
    let format_row = |name: &str, plain: &str, encrypted: &str, baseline: &str| {
        format!("{name:<20}{plain:<24}{encrypted:<24}{baseline}")
    };
    let mut lines = vec![
        format!("{title}: {} images, with 95% intervals", group.image_count),
        format_row("", "plain", "encrypted", "doing nothing"),
    ];
    for (name, _) in group.plain.summary.list_values() {
        let format_cell = |metrics: &Metrics| {
            let interval =
                metrics.confidence_intervals.get(name).map(|[low, high]| format!(" ({low:.3}-{high:.3})"));
            format_metric(metrics.summary.get_value(name)) + &interval.unwrap_or_default()
        };
        let encrypted = group.encrypted.as_ref().map_or("-".into(), format_cell);
        lines.push(format_row(
            name,
            &format_cell(&group.plain),
            &encrypted,
            &format_metric(group.baseline.get_value(name)),
        ));
    }
    lines
}

/// A table with a row for each class.
fn format_classes(metrics: &Metrics) -> Vec<String> {
    let names = metrics.macro_average.list_values().map(|(name, _)| format!("{name:>12}"));
    let mut lines = vec![format!("\n{:<20}{}", "", names.concat())];
    for class in &metrics.classes {
        let cells = class.binary.list_values().map(|(_, value)| format!("{:>12}", format_metric(value)));
        lines.push(format!("{:<20}{}", class.label, cells.concat()));
    }
    lines
}

fn format_encrypted_run(run: &EncryptedRun, image_count: usize) -> Vec<String> {
    let agreement = format_agreement(&run.agreement, image_count);
    let verdict_counts: Vec<String> = run
        .verdict_counts
        .iter()
        .map(|(verdict, count)| format!("{count} {}", format_verdict(verdict)))
        .collect();
    let mut lines = vec![
        format!("Encrypted: {} ms an image; {agreement}.", run.encrypted_ms_per_image),
        format!("Verdicts: {}.", verdict_counts.join(", ")),
    ];
    lines.extend(
        (run.cohort_image_count > 0).then(|| format!("{} images ran in cohorts.", run.cohort_image_count)),
    );
    lines.extend(
        run.failed_images.iter().map(|name| format!("{name}: no result: the answer failed its check")),
    );
    lines
}
