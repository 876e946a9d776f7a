//! Checks that the standard library for WebAssembly is installed.

use std::path::Path;
use std::process::Command;
use std::{env, io};

const TARGET: &str = "wasm32-unknown-unknown";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let rustc = env::var_os("RUSTC").expect("Cargo sets RUSTC");
    let output = Command::new(rustc).args(["--print", "target-libdir", "--target", TARGET]).output()?;
    if !Path::new(String::from_utf8_lossy(&output.stdout).trim_end()).is_dir() {
        println!("cargo::error=the page needs the {TARGET} target; run `rustup target add {TARGET}`");
    }
    Ok(())
}
