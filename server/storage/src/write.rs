//! Writes files atomically, through a temporary file in the same directory.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use tempfile::NamedTempFile;

use crate::error::Error;

/// Who may read a new file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Visibility {
    /// Whoever the process's umask allows.
    Default,
    /// Only its owner, at any time. Such a file is also synced to disk before it gets its name.
    Private,
}

/// One of several files that are of use only together.
#[allow(missing_docs)]
pub struct NewFile<'a> {
    pub path: &'a Path,
    pub bytes: &'a [u8],
    pub visibility: Visibility,
}

/// Writes `path`, replacing any file there.
pub fn replace_file(path: &Path, bytes: &[u8], visibility: Visibility) -> Result<(), Error> {
    let temp_file = write_temp_file(&NewFile { path, bytes, visibility })?;
    temp_file.persist(path).map(drop).map_err(|error| Error::Write { path: path.into(), error: error.error })
}

/// Writes `path`, unless it exists.
pub fn create_file(path: &Path, bytes: &[u8], visibility: Visibility) -> Result<(), Error> {
    create_files(&[NewFile { path, bytes, visibility }])
}

/// Creates all of `new_files` or, if any exists or cannot be written, none.
pub fn create_files(new_files: &[NewFile]) -> Result<(), Error> {
    new_files.iter().try_for_each(|new_file| ensure_absent(new_file.path))?;
    let temp_files: Vec<NamedTempFile> = new_files.iter().map(write_temp_file).collect::<Result<_, _>>()?;
    for (index, temp_file) in temp_files.into_iter().enumerate() {
        let path = new_files[index].path;
        if let Err(error) = temp_file.persist_noclobber(path) {
            new_files[..index].iter().for_each(|created| drop(fs::remove_file(created.path)));
            return Err(Error::Write { path: path.into(), error: error.error });
        }
    }
    Ok(())
}

/// Fails if anything is at `path`, a dangling link included.
pub fn ensure_absent(path: &Path) -> Result<(), Error> {
    if path.symlink_metadata().is_ok() { Err(Error::AlreadyExists { path: path.into() }) } else { Ok(()) }
}

/// Creates an empty file beside `path`, and any missing directories. The file is deleted unless it is persisted.
pub fn create_temp_file(path: &Path, visibility: Visibility) -> Result<NamedTempFile, Error> {
    let create = || {
        let directory = path.parent().ok_or_else(|| io::Error::other("the path names no file"))?;
        fs::create_dir_all(directory)?;
        match visibility {
            Visibility::Default => tempfile::Builder::new().make_in(directory, |path| File::create_new(path)),
            Visibility::Private => NamedTempFile::new_in(directory),
        }
    };
    create().map_err(|error| Error::Write { path: path.into(), error })
}

fn write_temp_file(new_file: &NewFile) -> Result<NamedTempFile, Error> {
    let to_error = |error| Error::Write { path: new_file.path.into(), error };
    let mut temp_file = create_temp_file(new_file.path, new_file.visibility)?;
    temp_file.write_all(new_file.bytes).map_err(to_error)?;
    if new_file.visibility == Visibility::Private {
        temp_file.as_file().sync_all().map_err(to_error)?;
    }
    Ok(temp_file)
}
