//! The `serve` command.

use std::net::{IpAddr, TcpListener};
use std::num::{NonZeroU16, NonZeroU32};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use serde_json::json;
use tracing::level_filters::LevelFilter;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use veilray_api::{IpNet, ModelSelection, Origin, SelectedModels, Settings, TlsConfig, parse_token_file};
use veilray_protocol::ModelName;
use veilray_storage::{load_bundled_models, read_file, read_model_directory};

use crate::output::printer::Output;
use crate::page::PAGE_ASSETS;

const MAX_TOKEN_FILE_BYTES: usize = 1_000_000;
/// Further lines that wait for a slow reader are dropped, since a full pipe must not block the server.
const MAX_BUFFERED_LOG_LINES: usize = 10_000;

#[derive(clap::Args)]
pub struct Args {
    /// The address to listen on
    #[arg(long, env = "VEILRAY_BIND", default_value = "127.0.0.1:8080")]
    bind: String,
    /// Also serve each NAME.safetensors in this folder, as NAME
    #[arg(long, env = "VEILRAY_MODELS", value_name = "DIR")]
    models: Option<PathBuf>,
    /// Serve these models and no others
    #[arg(long, env = "VEILRAY_ONLY", value_name = "NAME", value_delimiter = ',')]
    only: Vec<ModelName>,
    /// Give these models' verdicts, and no way to their scores
    #[arg(long, env = "VEILRAY_VERDICT_ONLY", value_name = "NAME", value_delimiter = ',')]
    verdict_only: Vec<ModelName>,
    /// Let clients read these models' features, to fit heads of their own; that makes a model easy to copy
    #[arg(long, env = "VEILRAY_ALLOW_FEATURES", value_name = "NAME", value_delimiter = ',')]
    allow_features: Vec<ModelName>,
    /// Let pages from these sites use the API, such as https://clinic.example; * is any
    #[arg(long, env = "VEILRAY_ALLOW_ORIGIN", value_name = "ORIGIN", value_delimiter = ',')]
    allow_origin: Vec<Origin>,
    /// Require a bearer token: one of this file's lines
    #[arg(long, env = "VEILRAY_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Serve HTTPS with this certificate chain (PEM)
    #[arg(long, env = "VEILRAY_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key (PEM)
    #[arg(long, env = "VEILRAY_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Believe X-Forwarded-For from these addresses or networks, such as 10.0.0.0/8
    #[arg(long, env = "VEILRAY_TRUSTED_PROXY", value_name = "NETWORK", value_delimiter = ',', value_parser = parse_network)]
    trusted_proxy: Vec<IpNet>,
    /// The most memory for the whole process [default: 5000, or what two clients need if that is more]
    #[arg(long, env = "VEILRAY_MEMORY", value_name = "MB")]
    memory: Option<u32>,
    /// The most of it for clients' keys [default: all that the models leave]
    #[arg(long, env = "VEILRAY_KEY_MEMORY", value_name = "MB")]
    key_memory: Option<u32>,
    /// The most of that for one table to fit or score, up to half; 0 refuses all tables
    #[arg(long, env = "VEILRAY_TABLE_MEMORY", value_name = "MB", default_value_t = 1000)]
    table_memory: u32,
    /// Drop keys that have been idle this long
    #[arg(long, env = "VEILRAY_KEY_LIFETIME", value_name = "SECONDS", default_value = "1800")]
    key_lifetime: NonZeroU32,
    /// When memory is full, drop only keys that have been idle this long
    #[arg(long, env = "VEILRAY_KEY_GRACE", value_name = "SECONDS", default_value_t = 5)]
    key_grace: u16,
    /// The most uploads that may wait for a core
    #[arg(long, env = "VEILRAY_QUEUE", value_name = "JOBS", default_value = "256")]
    queue: NonZeroU16,
    /// Requests from one address in ten minutes; each 100 kB uploaded counts as one more
    #[arg(long, env = "VEILRAY_RATE_LIMIT", value_name = "REQUESTS", default_value = "120000")]
    rate_limit: NonZeroU32,
    /// How long a sender may stall, or fall behind 4 kB a second
    #[arg(long = "patience", env = "VEILRAY_PATIENCE", value_name = "SECONDS", default_value = "20")]
    read_timeout: NonZeroU16,
    /// Once told to stop, go on serving this long while /readyz fails
    #[arg(long, env = "VEILRAY_DRAIN", value_name = "SECONDS", default_value_t = 0)]
    drain: u16,
    /// off, error, info (refusals too) or debug (every request), as JSON lines on standard error
    #[arg(long, env = "VEILRAY_LOG", value_name = "LEVEL", default_value = "info")]
    log: LevelFilter,
}

fn parse_network(text: &str) -> Result<IpNet, &'static str> {
    let text = text.trim();
    text.parse()
        .or(text.parse::<IpAddr>().map(Into::into))
        .map_err(|_| "give an address, or a network such as 10.0.0.0/8")
}

pub fn run(args: Args, output: Output) -> Result<()> {
    let listener =
        TcpListener::bind(&args.bind).with_context(|| format!("cannot listen on {}", args.bind))?;
    let settings = args.build_settings()?;
    let scheme = if settings.tls.is_some() { "https" } else { "http" };
    let url = format!("{scheme}://{}", listener.local_addr()?);
    let models = args.compile_models()?;
    if let Err(error) = models.check_age_bands() {
        eprintln!("warning: clients will reject this server's model list: {error}");
    }
    let names = models.list_names();
    let service = models.into_service(PAGE_ASSETS, settings)?;

    let _flush_guard = start_logging(args.log);
    let report = json!({ "url": url, "models": names, "memory_bytes": service.get_memory_plan() });
    output.print_result(&report, format!("Serving {} at {url}", names.join(", ")))?;
    Ok(service.serve(listener)?)
}

/// Logs only Veilray's own events, since a dependency's might hold a client's address.
fn start_logging(level: LevelFilter) -> WorkerGuard {
    let (writer, guard) =
        NonBlockingBuilder::default().buffered_lines_limit(MAX_BUFFERED_LOG_LINES).finish(std::io::stderr());
    let json_layer = tracing_subscriber::fmt::layer().json().flatten_event(true).with_writer(writer);
    tracing_subscriber::registry().with(json_layer).with(Targets::new().with_target("veilray", level)).init();
    guard
}

impl Args {
    fn build_settings(&self) -> Result<Settings> {
        let to_bytes = |megabytes: u32| megabytes as usize * 1_000_000;
        let to_duration = |seconds: u32| Duration::from_secs(seconds.into());
        Ok(Settings {
            max_memory_bytes: self.memory.map(to_bytes),
            max_key_bytes: self.key_memory.map(to_bytes),
            max_table_bytes: to_bytes(self.table_memory),
            key_lifetime: to_duration(self.key_lifetime.get()),
            eviction_grace: to_duration(self.key_grace.into()),
            queue_capacity: self.queue.get().into(),
            rate_limit: self.rate_limit,
            read_timeout: to_duration(self.read_timeout.get().into()),
            trusted_proxies: self.trusted_proxy.clone(),
            allowed_origins: self.allow_origin.clone(),
            bearer_tokens: self.token_file.as_deref().map(read_tokens).transpose()?.unwrap_or_default(),
            tls: self
                .tls_cert
                .as_ref()
                .zip(self.tls_key.as_ref())
                .map(|(chain, key)| TlsConfig::from_pem_files(chain, key))
                .transpose()?,
            drain_duration: to_duration(self.drain.into()),
        })
    }

    fn compile_models(&self) -> Result<SelectedModels> {
        let mut available = load_bundled_models();
        if let Some(directory) = &self.models {
            available.extend(read_model_directory(directory)?);
        }
        let selection = ModelSelection {
            included: self.only.clone(),
            verdict_only: self.verdict_only.clone(),
            with_features: self.allow_features.clone(),
        };
        Ok(selection.compile_models(available)?)
    }
}

fn read_tokens(path: &Path) -> Result<Vec<String>> {
    parse_token_file(&read_file(path, MAX_TOKEN_FILE_BYTES)?)
        .map_err(|error| anyhow!("{} {error}; write one token on each line, in plain ASCII", path.display()))
}
