//! The flags that name a server, and authenticate to it.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use veilray_sdk::{ConnectOptions, Error, HttpTransport};

use crate::output::errors::UsageError;

#[derive(clap::Args)]
pub struct ServerArgs {
    /// Use this server, such as http://127.0.0.1:8080
    #[arg(long, value_name = "URL")]
    server: Option<String>,
    /// The bearer token that the server asks for
    #[arg(long, env = "VEILRAY_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// Trust this authority's certificate (PEM), and no other, for the server
    #[arg(long, value_name = "FILE", env = "VEILRAY_CA")]
    ca: Option<PathBuf>,
}

impl ServerArgs {
    /// Returns `None` without `--server`. It sends nothing yet.
    pub fn create_transport(&self) -> Result<Option<HttpTransport>> {
        let Some(url) = &self.server else { return Ok(None) };
        let read_certificate = |path: &PathBuf| {
            fs::read(path).with_context(|| format!("cannot read a certificate from {}", path.display()))
        };
        let ca_certificate = self.ca.as_ref().map(read_certificate).transpose()?;
        match HttpTransport::new(url, ConnectOptions { token: self.token.clone(), ca_certificate }) {
            Err(Error::InvalidUrl { .. }) => bail!(UsageError("--server starts with http:// or https://")),
            transport => Ok(Some(transport?)),
        }
    }
}
