//! Options that locate a data set and select part of it.

use std::path::{Path, PathBuf};

use crate::patient_id::PatientPattern;

/// A subset of a data set.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Split {
    /// The union of `train` and `val`. Training draws its own validation set from it.
    Development,
    /// The `test` split, for the final evaluation only.
    Test,
    /// Every example.
    All,
}

impl Split {
    /// Parses the name of a directory, or a cell of a split column, ignoring case.
    pub fn from_name(name: &str) -> Option<Self> {
        match name.to_lowercase().as_str() {
            "train" | "training" | "val" | "valid" | "validation" => Some(Self::Development),
            "test" | "testing" => Some(Self::Test),
            _ => None,
        }
    }

    pub(crate) fn includes(self, other: Self) -> bool {
        self == other || self == Self::All
    }
}

/// The location of a data set, and the options for reading it.
#[derive(Debug, Clone, Default)]
pub struct DatasetSpec {
    /// A directory, a CSV file or an `.npz` file.
    pub path: PathBuf,
    /// The directory of a CSV file's images. Defaults to the file's parent directory.
    pub image_directory: Option<PathBuf>,
    /// The CSV column of file names. Defaults to a conventional name, such as `image`.
    pub image_column: Option<String>,
    /// The CSV column of labels. Defaults to a conventional name, such as `label`.
    pub label_column: Option<String>,
    /// The CSV column of patient ids. Defaults to a conventional name, such as `patient`, if there is one.
    pub patient_column: Option<String>,
    /// Takes each patient id from the image's path, in preference to any other source.
    pub patient_pattern: Option<PatientPattern>,
    /// Reads the PatientID of each DICOM file that has no patient id from a column or from `patient_pattern`.
    pub read_dicom_patient_ids: bool,
    /// Pools all splits, and deterministically assigns this fraction of the examples to the test split.
    pub test_fraction: Option<f64>,
    /// Allows one patient's images in several splits, as some published studies do.
    pub ignore_patients: bool,
}

impl DatasetSpec {
    /// Returns the directory that holds the image files.
    pub(crate) fn resolve_image_directory(&self) -> &Path {
        if self.path.is_dir() {
            return &self.path;
        }
        let parent = self.path.parent().filter(|parent| *parent != Path::new(""));
        self.image_directory.as_deref().or(parent).unwrap_or(Path::new("."))
    }
}
