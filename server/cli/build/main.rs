//! Builds the npm package, and lists its files and those in `static/` for the binary to embed as the page.

mod files;
mod package;
mod wasm;

use std::fmt::Write as _;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Result, bail};
use files::{Files, compress_gzip, read_directory};

/// The number of hexadecimal digits of an asset's hash in its ETag.
const ETAG_LENGTH: usize = 16;

fn main() -> Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    for source in ["web", "shared", "static", "Cargo.toml", "Cargo.lock", ".cargo"] {
        println!("cargo::rerun-if-changed={}", root.join(source).display());
    }
    let output_directory = PathBuf::from(env::var("OUT_DIR")?);
    let mut files = read_directory(&root.join("static"))?;
    let package_files = package::build_package(&root, &output_directory)?;
    files.extend(package_files.into_iter().map(|(name, bytes)| (format!("veilray/{name}"), bytes)));
    Ok(fs::write(output_directory.join("page.rs"), write_assets(files, &output_directory)?)?)
}

/// Writes each file, plain and compressed, and returns the Rust expression of a slice of `Asset` that includes them.
fn write_assets(files: Files, output_directory: &Path) -> Result<String> {
    let mut source = String::from("&[");
    for (index, (name, bytes)) in files.into_iter().enumerate() {
        let content_type = get_content_type(&name)?;
        let plain_path = output_directory.join(format!("{index}.plain"));
        let gzip_path = output_directory.join(format!("{index}.gz"));
        fs::write(&plain_path, &bytes)?;
        fs::write(&gzip_path, compress_gzip(&bytes)?)?;
        let tag = &blake3::hash(&bytes).to_hex()[..ETAG_LENGTH];
        write!(source, "Asset {{ name: {name:?}, content_type: {content_type:?}, tag: {tag:?}, ")?;
        write!(source, "plain: include_bytes!({plain_path:?}), gzipped: include_bytes!({gzip_path:?}) }},")?;
    }
    Ok(source + "]")
}

fn get_content_type(name: &str) -> Result<&'static str> {
    Ok(match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("json") => "application/json",
        Some("ts" | "md" | "veilray/LICENSE") => "text/plain; charset=utf-8",
        Some("png") => "image/png",
        Some("svg") => "image/svg+xml",
        _ => bail!("{name} has no known content type"),
    })
}
