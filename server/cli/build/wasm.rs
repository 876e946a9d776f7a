//! Compiles `web/` to WebAssembly, and generates its JavaScript bindings.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Result, ensure};
use wasm_bindgen_cli_support::Bindgen;

const TARGET: &str = "wasm32-unknown-unknown";
const PROFILE: &str = "web";

/// How a module's bindings are loaded.
pub enum BindingFormat {
    EsModule,
    ClassicScript,
}

/// The output of wasm-bindgen for one binary.
pub struct BoundModule {
    pub bindings: String,
    pub wasm: Vec<u8>,
}

/// Runs a nested Cargo, and returns the directory of its binaries.
///
/// It needs its own target directory, or it would wait for the outer Cargo's lock. One inside the checkout is shared
/// by every profile and feature set of the outer build.
pub fn compile_binaries(root: &Path) -> Result<PathBuf> {
    let target_directory = root.join("target/page");
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.current_dir(root).args([
        "build",
        "--locked",
        "--bins",
        "-p",
        "veilray-app",
        "-p",
        "veilray-package",
    ]);
    cargo.args(["--profile", PROFILE, "--target", TARGET, "--target-dir"]).arg(&target_directory);
    // The outer build's flags would replace `+simd128`, and its wrapper would run clippy instead.
    for variable in ["CARGO_ENCODED_RUSTFLAGS", "RUSTFLAGS", "RUSTC_WORKSPACE_WRAPPER"] {
        cargo.env_remove(variable);
    }
    ensure!(cargo.status()?.success(), "web/ did not compile for {TARGET}");
    Ok(target_directory.join(TARGET).join(PROFILE))
}

/// Runs wasm-bindgen on the binary `name` in `binary_directory`.
pub fn generate_bindings(
    binary_directory: &Path,
    name: &str,
    format: BindingFormat,
    output_directory: &Path,
) -> Result<BoundModule> {
    let mut bindgen = Bindgen::new();
    bindgen.input_path(binary_directory.join(name).with_extension("wasm"));
    bindgen.typescript(false).omit_default_module_path(true);
    bindgen.remove_name_section(true).remove_producers_section(true);
    match format {
        BindingFormat::EsModule => bindgen.web(true),
        BindingFormat::ClassicScript => bindgen.no_modules(true),
    }?;
    bindgen.generate(output_directory)?;
    Ok(BoundModule {
        bindings: fs::read_to_string(output_directory.join(format!("{name}.js")))?,
        wasm: fs::read(output_directory.join(format!("{name}_bg.wasm")))?,
    })
}
