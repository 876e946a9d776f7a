//! Identifies the patient of an image from its path or its DICOM header.

use std::path::Path;
use std::str::FromStr;

use regex_lite::Regex;
use veilray_imaging::Format;
use veilray_sdk::files::{escape_path, read_image_file, read_signature};

use crate::error::Error;

/// The file name prefixes in the data set of Kermany et al. (2018). A number follows each.
const KERMANY_PREFIXES: [&str; 3] = ["person", "IM-", "NORMAL2-IM-"];

/// A regular expression that extracts a patient id from an image's path: its first capture group, or the whole match.
#[derive(Debug, Clone)]
pub struct PatientPattern(Regex);

impl FromStr for PatientPattern {
    type Err = regex_lite::Error;

    fn from_str(pattern: &str) -> Result<Self, Self::Err> {
        Regex::new(pattern).map(Self)
    }
}

impl PatientPattern {
    /// Searches the path of `file` relative to `directory`, written with `/` as the separator.
    pub(crate) fn extract_patient_id(&self, file: &Path, directory: &Path) -> Result<String, Error> {
        let components: Vec<_> =
            file.strip_prefix(directory).unwrap_or(file).iter().map(escape_path).collect();
        let relative_path = components.join("/");
        let group_index = usize::from(self.0.captures_len() > 1);
        let capture = self.0.captures(&relative_path).and_then(|captures| captures.get(group_index));
        match capture.filter(|capture| !capture.is_empty()) {
            Some(capture) => Ok(capture.as_str().into()),
            None => Err(Error::PatientIdNotFound {
                directory: directory.into(),
                pattern: self.0.to_string(),
                relative_path,
            }),
        }
    }
}

/// Returns the file's DICOM PatientID, if it has one. Only DICOM and ZIP files are read beyond their signature.
pub(crate) fn read_dicom_patient_id(file: &Path) -> Result<Option<String>, Error> {
    let signature = read_signature(file).map_err(|error| Error::read_file(file, error))?;
    let wrap_error = |error| Error::Image { name: escape_path(file), error };
    let format = Format::detect(&signature.start, signature.length).map_err(wrap_error)?;
    if !matches!(format, Format::Dicom | Format::Zip) {
        return Ok(None);
    }
    let contents = read_image_file(file).map_err(|error| Error::from_image_file_error(file, error))?;
    let patient_id = veilray_imaging::read_patient_id(&contents).map_err(wrap_error)?;
    Ok(patient_id.map(|bytes| bytes.escape_ascii().to_string()))
}

/// Returns the prefix and number that start a file name in Kermany's format.
///
/// `IM-NNNN` numbers a series, so the result is not a patient id.
pub(crate) fn infer_split_key(path: &Path) -> Option<&str> {
    let stem = path.file_stem()?.to_str()?;
    let after_prefix = KERMANY_PREFIXES.iter().find_map(|prefix| stem.strip_prefix(prefix))?;
    let after_number = after_prefix.trim_start_matches(|character: char| character.is_ascii_digit());
    stem.strip_suffix(after_number).filter(|_| after_number != after_prefix)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn infer_split_key_parses_kermany_file_names() {
        for (path, expected) in [
            ("a/person12_virus_3.jpeg", "person12"),
            ("IM-0115-0001.jpeg", "IM-0115"),
            ("NORMAL2-IM-0115-0001-0002.jpeg", "NORMAL2-IM-0115"),
        ] {
            assert_eq!(infer_split_key(Path::new(path)), Some(expected));
        }
    }

    #[test]
    fn infer_split_key_requires_a_number_after_the_prefix() {
        assert_eq!(infer_split_key(Path::new("personal.png")), None);
    }
}
