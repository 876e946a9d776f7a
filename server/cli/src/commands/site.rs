//! The `site` command.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use http::Uri;
use serde_json::json;
use veilray_api::build_page_policy;
use veilray_storage::{Visibility, read_file, replace_file};

use crate::output::printer::Output;
use crate::page::PAGE_ASSETS;

const INDEX_FILE_NAME: &str = "index.html";
const MAX_INDEX_BYTES: usize = 1_000_000;

#[derive(clap::Args)]
pub struct Args {
    /// The folder to write; the npm package is its subfolder `veilray`
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The evaluator that the page is to use, which must list the page's origin [default: the page's own host]
    #[arg(long, value_name = "URL")]
    server: Option<Uri>,
}

pub fn run(args: Args, output: Output) -> Result<()> {
    let server = args.server.as_ref().map_or(".".into(), Uri::to_string);
    let origin = args.server.as_ref().map_or("'self'".into(), format_origin);
    // The URL is written into HTML attributes, unescaped.
    let is_plain_url =
        server.chars().all(|character| character.is_ascii_alphanumeric() || ":/.-_~[]%".contains(character));
    ensure!(
        is_plain_url && (args.server.is_none() || origin.starts_with("http")),
        "--server takes a plain URL, such as https://evaluator.example"
    );
    let directory = args.out.display().to_string();
    ensure!(
        is_replaceable(&args.out.join(INDEX_FILE_NAME)),
        "{directory} holds another site; choose an empty directory"
    );
    for asset in PAGE_ASSETS {
        let index = (asset.name == INDEX_FILE_NAME).then(|| render_index(asset.plain, &server, &origin));
        let bytes = index.as_ref().map_or(asset.plain, String::as_bytes);
        replace_file(&args.out.join(asset.name), bytes, Visibility::Default)?;
    }
    let report = json!({ "out": directory, "files": PAGE_ASSETS.len() });
    output.print_result(&report, format!("Wrote the page to {directory}"))
}

fn format_origin(url: &Uri) -> String {
    format!(
        "{}://{}",
        url.scheme_str().unwrap_or(""),
        url.authority().map_or("", |authority| authority.as_str())
    )
}

/// Whether `index_path` is absent, or was written by this command.
fn is_replaceable(index_path: &Path) -> bool {
    let is_own_page = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).contains("<title>Veilray</title>");
    !index_path.exists() || read_file(index_path, MAX_INDEX_BYTES).is_ok_and(is_own_page)
}

/// Points the page at `server`. A static host may set no headers, so the page carries its content security policy.
fn render_index(template: &[u8], server: &str, origin: &str) -> String {
    let policy =
        format!("<meta http-equiv=\"content-security-policy\" content=\"{}\" />", build_page_policy(origin));
    String::from_utf8_lossy(template)
        .replace("<title>", &format!("{policy}\n    <title>"))
        .replace("server=\".\"", &format!("server=\"{server}\""))
}
