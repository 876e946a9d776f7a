//! The `load` command.

use std::num::NonZeroU16;

use anyhow::{Context, Result, ensure};
use veilray_evaluation::{LoadTestOptions, LoadTestReport, run_load_test};
use veilray_storage::get_served_name;

use crate::args::model::ModelArg;
use crate::args::server::ServerArgs;
use crate::output::printer::Output;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelArg,
    #[command(flatten)]
    server: ServerArgs,
    /// Clients, each with keys of its own; the server must have room for all
    #[arg(long, default_value = "20")]
    clients: NonZeroU16,
    /// Connections that each client uses at once
    #[arg(long, default_value = "1")]
    connections: NonZeroU16,
    /// Queries on each connection
    #[arg(long, default_value = "5")]
    queries: NonZeroU16,
}

pub fn run(args: Args, output: Output) -> Result<()> {
    let transport =
        args.server.create_transport()?.context("give the --server to load, which must be your own")?;
    let options = LoadTestOptions {
        client_count: args.clients.get().into(),
        connections_per_client: args.connections.get().into(),
        queries_per_connection: args.queries.get().into(),
    };
    let report =
        run_load_test(&transport, &get_served_name(&args.model.model)?, &args.model.load_model()?, options)?;
    let LoadTestReport {
        query_count,
        correct_count,
        queries_per_second,
        rejection_count,
        max_health_check_ms,
        ..
    } = report;
    ensure!(correct_count == query_count, "only {correct_count} of {query_count} answers match plain");
    let text = format!(
        "{query_count} queries, all right, {queries_per_second:.1} a second; {rejection_count} refusals waited out; \
         slowest health check {max_health_check_ms} ms"
    );
    output.print_result(&report, text)
}
