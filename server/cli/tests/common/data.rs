//! Locates the repository's files and the full data sets.

use std::io::Write;
use std::path::{Path, PathBuf};

use veilray_model::Model;

pub const SAMPLE: &str = "static/sample.png";

pub fn get_project_root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

pub fn read_bundled_model_file(name: &str) -> Vec<u8> {
    std::fs::read(get_project_root().join(format!("server/cli/models/{name}.safetensors"))).unwrap()
}

pub fn read_bundled_model(name: &str) -> Model {
    Model::from_bytes(&read_bundled_model_file(name)).unwrap()
}

/// Returns the path of `name` in the full data sets. If it is missing, calls [`skip_test`] and returns `None`.
#[track_caller]
pub fn find_data(name: &str) -> Option<String> {
    let directory =
        std::env::var_os("VEILRAY_DATA").map_or(get_project_root().join("../shared/data"), PathBuf::from);
    let path = directory.join(name);
    if !path.exists() {
        skip_test(&format!("{} is missing; set VEILRAY_DATA", path.display()));
    }
    path.exists().then(|| path.display().to_string())
}

/// Reports that a test is skipped, or fails it if the environment variable `CI` is set.
#[track_caller]
pub fn skip_test(reason: &str) {
    assert!(std::env::var_os("CI").is_none(), "no test may be skipped while CI is set: {reason}");
    // The test harness captures `eprintln!`, but not a direct write.
    std::io::stderr().write_all(format!("SKIPPED: {reason}\n").as_bytes()).unwrap();
}
