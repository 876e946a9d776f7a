//! The `evaluate` command.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use veilray_sdk::files::escape_path;
use veilray_sdk::offline::FileEvaluator;
use veilray_storage::{FoundFile, Visibility, create_file, ensure_absent, find_by_extension};

use crate::args::key::add_key_path;
use crate::args::model::{ModeArg, ModelArg};
use crate::output::printer::Output;
use crate::output::result_printer::ResultPrinter;
use crate::output::tally::RowFailure;

#[derive(clap::Args)]
pub struct Args {
    /// Queries from encrypt, or folders of .query files
    #[arg(required = true)]
    queries: Vec<PathBuf>,
    #[command(flatten)]
    model: ModelArg,
    #[command(flatten)]
    mode: ModeArg,
    /// The evaluation.keys from keygen
    #[arg(long, value_name = "FILE")]
    keys: PathBuf,
    /// The folder for the answers; each takes its query's name, ending in .answer
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

pub fn run(args: Args, output: Output) -> Result<ExitCode> {
    let evaluator = FileEvaluator::open(args.model.get_name_or_path()?, args.mode.verdict_only, &args.keys)
        .map_err(|error| add_key_path(error, &args.keys))?;
    let queries = find_by_extension(&args.queries, &["query"])?;
    let mut printer = ResultPrinter::new(output);
    printer.tally.skipped_count = queries.skipped_count;
    for FoundFile { path, relative_path } in queries.files {
        let answer_path = args.out.join(relative_path).with_extension("answer");
        let answer =
            ensure_absent(&answer_path).map_err(Into::into).and_then(|()| evaluator.evaluate_query(&path));
        if let Ok(answer) = &answer {
            create_file(&answer_path, answer, Visibility::Default)?;
        }
        let result = answer.map(|_| answer_path).map_err(RowFailure::from_rejection);
        printer.print_written_file(escape_path(path).into(), result)?;
    }
    Ok(printer.tally.print_summary("evaluated"))
}
