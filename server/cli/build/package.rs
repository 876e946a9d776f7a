//! The npm package's files: `web/package/js`, and the generated modules that carry its WebAssembly.

use std::fs;
use std::path::Path;

use anyhow::Result;
use base64::prelude::*;

use crate::files::{Files, compress_gzip, compress_zopfli, read_directory};
use crate::wasm::{BindingFormat, BoundModule, compile_binaries, generate_bindings};

pub fn build_package(root: &Path, output_directory: &Path) -> Result<Files> {
    let binary_directory = compile_binaries(root)?;
    let bind_module = |name, format| generate_bindings(&binary_directory, name, format, output_directory);
    let app = bind_module("app", BindingFormat::EsModule)?;
    let core = bind_module("worker", BindingFormat::ClassicScript)?;
    let decoders = bind_module("decoders", BindingFormat::ClassicScript)?;
    let comparison = bind_module("comparison", BindingFormat::ClassicScript)?;

    let read_text = |path: &str| fs::read_to_string(root.join(path));
    let worker_source = format_loader("loadCore", &core)
        + &format_loader("loadDecoders", &decoders)
        + &format_loader("loadComparison", &comparison)
        + &read_text("web/package/worker.js")?;
    // Every visit loads the app and the core, so they are worth the slower compression.
    let app_binary = format_base64_export("binary", &compress_zopfli(&app.wasm)?);
    let core_binary = format_base64_export("binary", &compress_zopfli(&core.wasm)?);
    let version_entry = format!("\"version\": \"{}\"", env!("CARGO_PKG_VERSION"));
    let generated_files = [
        (
            "generated/app.js",
            app.bindings + &app_binary + &format_export("style", &read_text("web/app/scan.css")?),
        ),
        ("generated/core.js", core_binary + &format_export("source", &worker_source)),
        ("generated/decoders.js", format_base64_export("binary", &compress_gzip(&decoders.wasm)?)),
        ("generated/comparison.js", format_base64_export("binary", &compress_gzip(&comparison.wasm)?)),
        ("generated/sample.js", format_base64_export("png", &fs::read(root.join("static/sample.png"))?)),
        (
            "package.json",
            read_text("web/package/js/package.json")?.replace("\"version\": \"0.0.0\"", &version_entry),
        ),
        ("README.md", read_text("web/package/README.md")?),
        ("LICENSE", read_text("LICENSE")?),
    ];
    let mut files = read_directory(&root.join("web/package/js"))?;
    files.extend(generated_files.map(|(name, text)| (name.into(), text.into())));
    Ok(files)
}

/// Wraps a classic script's bindings in a function, so that several modules can share one worker.
fn format_loader(function_name: &str, module: &BoundModule) -> String {
    format!("function {function_name}() {{\n{}\nreturn wasm_bindgen;\n}}\n", module.bindings)
}

fn format_base64_export(name: &str, bytes: &[u8]) -> String {
    format_export(name, &BASE64_STANDARD.encode(bytes))
}

fn format_export(name: &str, text: &str) -> String {
    format!("export const {name} = {};\n", serde_json::Value::from(text))
}
