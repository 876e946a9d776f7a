//! Reads image files within the decoders' size limits.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use veilray_imaging::{Format, MAX_ARCHIVE_BYTES, SIGNATURE_BYTES};

use crate::error::Error;
pub use veilray_backbone::escape_path;

/// As much of a file as decides its format.
pub struct FileSignature {
    /// Its first bytes.
    pub start: Vec<u8>,
    /// Its length in bytes.
    pub length: u64,
}

/// Reads the signature of the file at `path`.
pub fn read_signature(path: &Path) -> io::Result<FileSignature> {
    read_open_signature(&File::open(path)?)
}

fn read_open_signature(file: &File) -> io::Result<FileSignature> {
    let mut start = Vec::new();
    file.take(SIGNATURE_BYTES as u64).read_to_end(&mut start)?;
    Ok(FileSignature { start, length: file.metadata()?.len() })
}

/// Reads an image file, unless its signature shows that no decoder would accept it.
pub fn read_image_file(path: &Path) -> Result<Vec<u8>, Error> {
    let to_error = |error: io::Error| Error::ReadFile { path: path.into(), reason: error.to_string() };
    let file = File::open(path).map_err(to_error)?;
    let FileSignature { start: mut bytes, length } = read_open_signature(&file).map_err(to_error)?;
    Format::detect(&bytes, length)?;
    // A pipe has no length to check.
    file.take(MAX_ARCHIVE_BYTES as u64).read_to_end(&mut bytes).map_err(to_error)?;
    Ok(bytes)
}
