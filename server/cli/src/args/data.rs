//! The flags that say where data is, and what its labels mean.

use std::path::PathBuf;

use veilray_datasets::{DatasetSpec, PatientPattern};
use veilray_protocol::Task;

#[derive(clap::Args)]
pub struct DataArgs {
    /// A folder of class folders, a CSV of labels, or a MedMNIST .npz file
    #[arg(long)]
    pub data: PathBuf,
    /// Where a CSV's images are [default: under its own folder]
    #[arg(long, value_name = "DIR")]
    images: Option<PathBuf>,
    /// A CSV's column of file names [default: "image", "Image Index", "file" or the like]
    #[arg(long, value_name = "COLUMN")]
    image_column: Option<String>,
    /// Its column of labels, as A or A|B [default: "label", "Finding Labels" or the like]
    #[arg(long, value_name = "COLUMN")]
    label_column: Option<String>,
    /// Its column of patients [default: "patient" or "Patient ID", if there is one]
    #[arg(long, value_name = "COLUMN")]
    patient_column: Option<String>,
    /// A regular expression whose first group, or whole match, is the patient id in each image's relative path
    #[arg(long, value_name = "REGEX", conflicts_with_all = ["patient_column", "ignore_patients"])]
    patient_pattern: Option<PatientPattern>,
    /// Pool all images and make this share of them the test split; give train and eval the same
    #[arg(long = "test-share", value_name = "SHARE", value_parser = parse_fraction)]
    pub test_fraction: Option<f64>,
    /// Let one patient's images fall on both sides of a split, which flatters a model
    #[arg(long)]
    ignore_patients: bool,
}

fn parse_fraction(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|&fraction| 0.0 < fraction && fraction < 1.0)
        .ok_or("give a number between 0 and 1, such as 0.3")
}

impl DataArgs {
    pub fn to_spec(&self) -> DatasetSpec {
        DatasetSpec {
            path: self.data.clone(),
            image_directory: self.images.clone(),
            image_column: self.image_column.clone(),
            label_column: self.label_column.clone(),
            patient_column: self.patient_column.clone(),
            patient_pattern: self.patient_pattern.clone(),
            read_dicom_patient_ids: false,
            test_fraction: self.test_fraction,
            ignore_patients: self.ignore_patients,
        }
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum TaskName {
    Binary,
    Multiclass,
    #[value(alias = "multilabel")]
    MultiLabel,
}

impl From<TaskName> for Task {
    fn from(name: TaskName) -> Self {
        match name {
            TaskName::Binary => Self::Binary,
            TaskName::Multiclass => Self::Multiclass,
            TaskName::MultiLabel => Self::MultiLabel,
        }
    }
}
