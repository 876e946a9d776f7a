//! The violations of the data policy.

use std::path::PathBuf;

use veilray_backbone::escape_path;
use veilray_protocol::ErrorCode;

use crate::error::Error;

/// Why a data set may not be used as requested.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum PolicyError {
    #[error("exact metrics in a private model's card would escape its guarantee")]
    PrivateTestMetrics,
    #[error(
        "a random test split of {test_fraction} lets one patient decide where others go, which no budget covers; give \
         the data train and test parts of its own"
    )]
    RandomSplitUnderBudget { test_fraction: f64 },
    #[error("a random test split of {test_fraction} would take in training images, so it cannot be public")]
    RandomPublicSplit { test_fraction: f64 },
    #[error(
        "{} has no test part of its own; give it one, as a test directory or a split column",
        escape_path(path)
    )]
    NoTestSplit { path: PathBuf },
    #[error("{}: this random test split may hold the model's training images", escape_path(path))]
    UnverifiedRandomSplit { path: PathBuf, test_fraction: f64 },
    #[error(
        "{}: the model was trained beside a random test split, so any other split may hold its training images",
        escape_path(path)
    )]
    RandomSplitRequired { path: PathBuf, test_fraction: f64 },
    #[error("{}: it has no test split, and the model was trained on these images", escape_path(path))]
    TrainedOnTestData { path: PathBuf },
    #[error("{}: it has no test split, so it may hold the model's training images", escape_path(path))]
    UnverifiedTestData { path: PathBuf },
    #[error(transparent)]
    Dataset(#[from] veilray_datasets::Error),
    #[error(transparent)]
    Training(#[from] Error),
}

impl PolicyError {
    /// A stable name for programs to match on.
    pub fn code(&self) -> ErrorCode {
        match self {
            Self::PrivateTestMetrics | Self::RandomSplitUnderBudget { .. } => ErrorCode::PrivacyRefused,
            Self::RandomPublicSplit { .. } | Self::NoTestSplit { .. } => ErrorCode::Failed,
            Self::UnverifiedRandomSplit { .. }
            | Self::RandomSplitRequired { .. }
            | Self::TrainedOnTestData { .. }
            | Self::UnverifiedTestData { .. } => ErrorCode::InvalidData,
            Self::Dataset(error) => error.code(),
            Self::Training(error) => error.code(),
        }
    }
}
