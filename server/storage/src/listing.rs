//! Lists the files under the paths that a user gives.

use std::path::{Component, Path, PathBuf};

use walkdir::WalkDir;

use crate::error::Error;

/// The files under one path.
pub struct FileList {
    /// In the order of their names.
    pub paths: Vec<PathBuf>,
    /// Hidden files and directories, and entries that are not regular files.
    pub skipped_count: usize,
}

/// Lists the file `root`, or all files under the directory `root`. An entry that cannot be listed stays in, so that
/// reading it fails by name.
pub fn list_files(root: &Path) -> FileList {
    let mut list = FileList { paths: Vec::new(), skipped_count: 0 };
    let mut entries = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
    while let Some(entry) = entries.next() {
        match entry {
            Ok(entry) if entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b".") => {
                list.skipped_count += 1;
                if entry.file_type().is_dir() {
                    entries.skip_current_dir();
                }
            }
            Ok(entry) if entry.file_type().is_dir() => {}
            Ok(entry) if entry.file_type().is_file() || entry.depth() == 0 => {
                list.paths.push(entry.into_path())
            }
            Ok(_) => list.skipped_count += 1,
            Err(error) => list.paths.push(error.path().unwrap_or(root).into()),
        }
    }
    list
}

/// A file that [`find_by_extension`] found.
pub struct FoundFile {
    /// Where it is.
    pub path: PathBuf,
    /// Its name in an output directory. It starts with its root's own name, unless that root is the only one and a
    /// directory.
    pub relative_path: PathBuf,
}

/// The result of [`find_by_extension`].
pub struct FoundFiles {
    /// In the order of their roots, and then of their names.
    pub files: Vec<FoundFile>,
    /// The number of other files under the roots.
    pub skipped_count: usize,
}

/// Finds the files in `roots`, and those with one of `extensions` under its directories, each of which must hold one.
pub fn find_by_extension(roots: &[PathBuf], extensions: &[&str]) -> Result<FoundFiles, Error> {
    let has_extension = |path: &Path| {
        path.extension().is_some_and(|found| extensions.iter().any(|known| found.eq_ignore_ascii_case(known)))
    };
    let mut found = FoundFiles { files: Vec::new(), skipped_count: 0 };
    for root in roots {
        let FileList { paths, skipped_count } = list_files(root);
        let (included, excluded): (Vec<_>, Vec<_>) =
            paths.into_iter().partition(|path| path == root || !path.is_file() || has_extension(path));
        if included.is_empty() {
            return Err(Error::NoMatchingFile {
                directory: root.clone(),
                extensions: extensions.join(" or ."),
            });
        }
        found.skipped_count += skipped_count + excluded.len();
        let base = if root.is_dir() && roots.len() == 1 { root } else { root.parent().unwrap_or(root) };
        for path in included {
            let relative_path = sanitise_path(path.strip_prefix(base).unwrap_or(&path));
            found.files.push(FoundFile { path, relative_path });
        }
    }
    Ok(found)
}

/// Removes the root and parent components of `path`, so that it stays inside whatever it is joined to.
pub fn sanitise_path(path: &Path) -> PathBuf {
    path.components().filter(|component| matches!(component, Component::Normal(_))).collect()
}
