//! Lists the files under a directory that may be images.

use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use crate::error::Error;

/// The lower-case names of metadata that operating systems create, besides hidden files.
const IGNORED_FILE_NAMES: [&str; 3] = ["thumbs.db", "desktop.ini", "__macosx"];

/// Lists the files under `directory` recursively, sorted by name. Each path starts with `directory`.
pub(super) fn list_files(directory: &Path) -> Result<Vec<PathBuf>, Error> {
    let walker = WalkDir::new(directory).follow_links(true).sort_by_file_name();
    let mut files = Vec::new();
    for entry in walker.into_iter().filter_entry(|entry| entry.depth() == 0 || !is_ignored(entry)) {
        let entry = entry.map_err(|error| Error::read_file(directory, error))?;
        if entry.file_type().is_file() && entry.depth() > 0 {
            files.push(entry.into_path());
        }
    }
    Ok(files)
}

fn is_ignored(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy().to_lowercase();
    name.starts_with('.') || name.ends_with(".fit.json") || IGNORED_FILE_NAMES.contains(&name.as_str())
}
