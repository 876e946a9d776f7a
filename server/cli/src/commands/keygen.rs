//! The `keygen` command.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;
use veilray_sdk::offline::{compile_manifest, fetch_manifest, write_key_files};

use crate::args::model::{ModeArg, ModelArg};
use crate::args::server::ServerArgs;
use crate::output::format::format_bytes;
use crate::output::printer::Output;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelArg,
    #[command(flatten)]
    mode: ModeArg,
    #[command(flatten)]
    server: ServerArgs,
    /// The folder for secret.key, public.key and evaluation.keys
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

pub fn run(args: Args, output: Output) -> Result<()> {
    let model = args.model.get_name_or_path()?;
    let manifest = match args.server.create_transport()? {
        Some(transport) => fetch_manifest(&transport, model, args.mode.verdict_only),
        None => compile_manifest(model, args.mode.verdict_only),
    }?;
    let files = write_key_files(manifest, &args.out)?;
    let secret_key = files.secret_key_path.display().to_string();
    let public_key = files.public_key_path.display().to_string();
    let evaluation_keys = files.evaluation_keys_path.display().to_string();
    let lines = [
        format!("{secret_key}: encrypts and decrypts; show it to no one"),
        format!("{public_key}: lets others encrypt for you"),
        format!("{evaluation_keys}: for the evaluator, {}", format_bytes(files.evaluation_key_bytes)),
    ];
    let report = json!({
        "key_id": files.key_id.to_string(),
        "secret_key": secret_key,
        "public_key": public_key,
        "evaluation_keys": evaluation_keys,
    });
    output.print_result(&report, lines.join("\n"))
}
