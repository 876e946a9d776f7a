//! The command line: arguments, commands and output. Every command but `serve` needs the `all-commands` feature.

#[cfg(feature = "all-commands")]
mod args;
#[cfg(feature = "all-commands")]
mod commands;
mod output;
mod page;
mod serve;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::output::printer::Output;

/// A query allocates and frees many large buffers, which the system's allocator would map again each time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Classifies encrypted chest X-rays. Research software, not a medical device.
#[derive(Parser)]
#[command(version)]
struct Cli {
    /// Print JSON on standard output, and nothing else
    #[arg(long, global = true)]
    json: bool,
    /// Threads for arithmetic [default: one a core]
    #[arg(long, global = true, env = "VEILRAY_THREADS", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve the page and evaluate encrypted queries
    Serve(Box<serve::Args>),
    #[cfg(feature = "all-commands")]
    #[command(flatten)]
    Other(Box<commands::Command>),
}

/// Parses the process's arguments, runs their command, and returns its exit status.
pub fn run_command_line() -> ExitCode {
    let cli = Cli::parse();
    let output = Output { is_json: cli.json };
    run_command(cli, output).unwrap_or_else(|error| output.report_failure(&error))
}

fn run_command(cli: Cli, output: Output) -> anyhow::Result<ExitCode> {
    rayon::ThreadPoolBuilder::new().num_threads(cli.threads.unwrap_or(0).into()).build_global()?;
    match cli.command {
        Command::Serve(args) => serve::run(*args, output).map(|()| ExitCode::SUCCESS),
        #[cfg(feature = "all-commands")]
        Command::Other(command) => command.run(output),
    }
}
