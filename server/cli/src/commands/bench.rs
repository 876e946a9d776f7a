//! The `bench` command.

use anyhow::Result;
use veilray_evaluation::{Benchmark, StageTiming, run_benchmark};

use crate::args::cohort::CohortArgs;
use crate::args::model::{ModeArg, ModelArg};
use crate::output::format::{format_agreement, format_bytes};
use crate::output::printer::Output;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelArg,
    #[command(flatten)]
    mode: ModeArg,
    #[command(flatten)]
    cohort: CohortArgs,
    /// Images to time: up to 200 one by one, and then all at once, as a cohort if that gains
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u16).range(1..=10_000))]
    batch: u16,
}

pub fn run(args: Args, output: Output) -> Result<()> {
    let model = args.model.load_model()?;
    let compile_evaluator = || args.mode.compile_evaluator(&model);
    let report = run_benchmark(&model, compile_evaluator, args.batch.into(), args.cohort.get_max_bytes())?;
    let lines = [format_steps(&report), format_stages(&report.stages)].concat();
    output.print_result(&report, lines.iter().map(|line| line.trim_end()).collect::<Vec<_>>().join("\n"))
}

fn format_steps(report: &Benchmark) -> Vec<String> {
    let format_step = |name: &str, duration_ms: f64, byte_count: Option<usize>| {
        format!("{name:<9}{duration_ms:>9.2} ms  {}", byte_count.map(format_bytes).unwrap_or_default())
    };
    let agreement = format_agreement(&report.agreement, report.compared_count);
    let mut lines = vec![
        format!(
            "{} images, {} thread(s), {}",
            report.image_count, report.thread_count, report.instruction_set
        ),
        format_step("load", report.load_ms, None),
        format_step("keygen", report.keygen_ms, Some(report.key_bytes)),
        format_step("encrypt", report.encrypt_ms, Some(report.query_bytes)),
        format_step("evaluate", report.evaluate_ms, Some(report.answer_bytes)),
        format_step("decrypt", report.decrypt_ms, None),
        format!("{} images a second; {agreement}", report.images_per_second),
    ];
    if let Some(cohort) = &report.cohort {
        lines.push(format!(
            "As a cohort: {:.0} ms on the server, {:.0} ms in all; {} up, {} down",
            cohort.evaluate_ms,
            cohort.end_to_end_ms,
            format_bytes(cohort.key_bytes + cohort.query_bytes),
            format_bytes(cohort.answer_bytes)
        ));
    }
    lines
}

fn format_stages(stages: &[StageTiming]) -> Vec<String> {
    let mut lines =
        vec![format!("\n{:<14}{:>9}{:>7}{:>12}{:>13}", "stage", "ms", "share", "transforms", "NTT floor ms")];
    let total_ms: f64 = stages.iter().map(|stage| stage.duration_ms).sum();
    for StageTiming { name, duration_ms, ntt_count, ntt_ms } in stages {
        let percent = 100.0 * duration_ms / total_ms;
        lines.push(format!("{name:<14}{duration_ms:>9.2}{percent:>6.0}%{ntt_count:>12}{ntt_ms:>13.2}"));
    }
    lines
}
