//! Decides which files of a directory or an archive are images.

use std::collections::HashSet;

use super::detection::Format;
use crate::error::Error;

const SEPARATORS: [char; 2] = ['/', '\\'];
const DICOM_EXTENSIONS: [&str; 4] = ["dcm", "dicom", "dic", "ima"];
const OTHER_IMAGE_EXTENSIONS: [&str; 14] =
    ["png", "jpg", "jpeg", "jpe", "jfif", "tif", "tiff", "bmp", "webp", "gif", "heic", "avif", "jp2", "zip"];

/// The files of a directory or an archive.
#[derive(Debug)]
pub struct FileCollection {
    /// The roots of DICOM file-sets, such as patient CDs, in which other formats are viewer icons or lossy copies.
    file_set_roots: HashSet<String>,
}

impl FileCollection {
    /// Records which directories in `paths` contain a DICOMDIR.
    pub fn from_paths(paths: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let find_file_set_root = |path: &str| {
            let (directory, name) = split_path(path);
            name.eq_ignore_ascii_case("DICOMDIR").then(|| directory.into())
        };
        let file_set_roots = paths.into_iter().filter_map(|path| find_file_set_root(path.as_ref()));
        Self { file_set_roots: file_set_roots.collect() }
    }

    /// Returns the format of the file at `path`, whose first bytes are `header`, or `None` to skip the file.
    ///
    /// A file that should be an image and is not gives an error, so that a failed copy or download is reported.
    pub fn classify_file(
        &self,
        path: &str,
        header: &[u8],
        file_length: u64,
    ) -> Option<Result<Format, Error>> {
        let (_, name) = split_path(path);
        let extension = name.rsplit_once('.').map(|(_, extension)| extension.to_ascii_lowercase());
        let has_extension =
            |candidates: &[&str]| extension.as_deref().is_some_and(|text| candidates.contains(&text));
        // DICOM files often have no extension, or a UID as their name.
        let may_be_dicom =
            extension.as_ref().is_none_or(|text| text.bytes().all(|byte| byte.is_ascii_digit()));
        let is_zero_filled = header.iter().all(|&byte| byte == 0);
        let should_be_dicom = has_extension(&DICOM_EXTENSIONS) || (may_be_dicom && is_zero_filled);
        // macOS stores the attributes of `a.png` in `._a.png`.
        let is_hidden = name.starts_with('.');
        let format = Format::detect(header, file_length);
        let is_included = match &format {
            _ if should_be_dicom && !is_hidden => true,
            _ if self.is_in_dicom_file_set(path) => Format::detect(header, 0) == Ok(Format::Dicom),
            Err(Error::EmptyFile | Error::NotAnImage | Error::Document { .. }) => {
                has_extension(&OTHER_IMAGE_EXTENSIONS) && !is_hidden
            }
            _ => true,
        };
        is_included.then_some(format)
    }

    fn is_in_dicom_file_set(&self, path: &str) -> bool {
        let mut directories = path.match_indices(SEPARATORS).map(|(index, _)| &path[..=index]).chain([""]);
        directories.any(|directory| self.file_set_roots.contains(directory))
    }
}

/// Returns the directory, with its trailing separator, and the file name.
fn split_path(path: &str) -> (&str, &str) {
    path.split_at(path.rfind(SEPARATORS).map_or(0, |index| index + 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn classify_file(path: &str, header: &[u8]) -> Option<Result<Format, Error>> {
        FileCollection::from_paths(["cd/DICOMDIR"]).classify_file(path, header, header.len() as u64)
    }

    #[test]
    fn classify_file_reports_failed_copies_as_errors() {
        assert_eq!(classify_file("a.JPG", b""), Some(Err(Error::EmptyFile)));
        assert_eq!(classify_file("a.png", b"<!doctype html>"), Some(Err(Error::NotAnImage)));
        for path in ["a.dcm", "cd/a.dcm", "cd/IM0001", "1.2.840.113619.2"] {
            assert_eq!(classify_file(path, &[0; 132]), Some(Err(Error::NotAnImage)), "{path}");
        }
    }

    #[test]
    fn classify_file_skips_viewer_text_and_attribute_files() {
        for path in ["notes.txt", "README", "__MACOSX/._a.png", "._a.dcm", "cd/viewer/icon.png"] {
            assert_eq!(classify_file(path, b"text"), None, "{path}");
        }
    }
}
