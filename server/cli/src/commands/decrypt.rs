//! The `decrypt` command.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use veilray_protocol::{ErrorCode, Problem};
use veilray_sdk::files::escape_path;
use veilray_sdk::offline::Decryptor;
use veilray_storage::{FoundFile, find_by_extension};

use crate::args::key::{IndexArg, add_key_path};
use crate::output::format::MEDICAL_NOTICE;
use crate::output::printer::Output;
use crate::output::result_printer::{ResultPrinter, RowSource};
use crate::output::tally::RowFailure;

const UNEXPECTED_QUERY_MESSAGE: &str =
    "this is a query, not an answer; pass --out DIR to write its input image";

#[derive(clap::Args)]
pub struct Args {
    /// Answers from evaluate, or directories of .answer files; with --out, queries and .query files too
    #[arg(required = true)]
    answers: Vec<PathBuf>,
    /// The secret.key from keygen
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// The directory in which to write each query's input image, as a PNG
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    index: IndexArg,
}

pub fn run(args: Args, output: Output) -> Result<ExitCode> {
    let decryptor = Decryptor::open(&args.key, args.index.index_path.as_deref())
        .map_err(|error| add_key_path(error, &args.key))?;
    let extensions: &[&str] = if args.out.is_some() { &["answer", "query"] } else { &["answer"] };
    let messages = find_by_extension(&args.answers, extensions)?;
    let mut printer = ResultPrinter::new(output);
    printer.tally.skipped_count = messages.skipped_count;
    for FoundFile { path, relative_path } in messages.files {
        let message = decryptor.read_message(&path);
        let image = message.as_ref().ok().and_then(|message| message.image.clone());
        let source = RowSource { file: escape_path(path), image };
        match message {
            Ok(query) if query.is_query() => {
                let result = match &args.out {
                    Some(directory) => decryptor.export_query(&query, &directory.join(relative_path)),
                    None => Err(Problem::new(ErrorCode::MalformedMessage, UNEXPECTED_QUERY_MESSAGE).into()),
                };
                printer.print_written_file(source, result.map_err(RowFailure::from_rejection))?;
            }
            answer => {
                let result = answer.and_then(|answer| decryptor.decrypt_answer(&answer));
                printer.print_prediction(source, result.map_err(RowFailure::from_rejection))?;
            }
        }
    }
    eprintln!("{MEDICAL_NOTICE}");
    Ok(printer.tally.print_summary("decrypted"))
}
