//! The sender's record of which image each query was made from. The queries' own names say nothing.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use veilray_protocol::Digest;
use veilray_storage::read_file;

use crate::error::Error;

const DEFAULT_FILE_NAME: &str = "query-index.jsonl";
/// Above five million entries.
const MAX_INDEX_BYTES: usize = 2_000_000_000;
/// A query is named by this many hexadecimal digits of its digest.
const NAME_LENGTH: usize = 32;

/// Where the index is unless the caller names a path: beside the key.
pub fn get_default_index_path(key_path: &Path) -> PathBuf {
    key_path.with_file_name(DEFAULT_FILE_NAME)
}

/// One line of the index.
#[derive(Serialize, Deserialize)]
pub(super) struct IndexEntry {
    /// The query's name, without `.query`.
    pub query: String,
    pub image: String,
    pub age: Option<f64>,
    /// The hash of the key id, the image's name, the age and the input, by which a repeated run finds its query.
    pub fingerprint: String,
}

/// The name of the query with `digest`. It is random, since encryption is.
pub(super) fn get_query_name(digest: Digest) -> String {
    digest.to_string()[..NAME_LENGTH].into()
}

/// The name of the query that `path` claims to be, or to answer, if it is such a name.
pub(super) fn parse_query_name(path: &Path) -> Option<String> {
    let stem = path.file_stem()?.to_str()?;
    (stem.len() == NAME_LENGTH && stem.bytes().all(|byte| byte.is_ascii_hexdigit()))
        .then(|| stem.to_ascii_lowercase())
}

pub(super) fn read_index(path: &Path) -> Result<Vec<IndexEntry>, Error> {
    let bytes = read_file(path, MAX_INDEX_BYTES)?;
    let text = String::from_utf8_lossy(&bytes);
    let mut entries = Vec::new();
    for (line, line_number) in text.trim_start_matches('\u{feff}').lines().zip(1..) {
        match serde_json::from_str(line.trim()) {
            Ok(entry) => entries.push(entry),
            // A line is complete before its query is written, so one that was cut off stands for no query.
            Err(error) if error.is_eof() => {}
            Err(error) => {
                return Err(Error::DamagedIndex {
                    path: path.into(),
                    line_number,
                    reason: error.to_string(),
                });
            }
        }
    }
    Ok(entries)
}

/// Appends to an index, which only its owner can read.
pub(super) struct IndexWriter {
    file: File,
    path: PathBuf,
}

impl IndexWriter {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let file =
            open_for_appending(path).map_err(|error| Error::WriteIndex { path: path.into(), error })?;
        Ok(Self { file, path: path.into() })
    }

    pub fn append_entry(&mut self, entry: &IndexEntry) -> Result<(), Error> {
        let line = serde_json::to_string(entry).expect("an entry is plain data") + "\n";
        self.file
            .write_all(line.as_bytes())
            .map_err(|error| Error::WriteIndex { path: self.path.clone(), error })
    }
}

fn open_for_appending(path: &Path) -> io::Result<File> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let mut file = options.create(true).append(true).open(path)?;
    // Ends a line that an earlier run left incomplete.
    if file.metadata()?.len() > 0 && !fs::read(path)?.ends_with(b"\n") {
        file.write_all(b"\n")?;
    }
    Ok(file)
}
