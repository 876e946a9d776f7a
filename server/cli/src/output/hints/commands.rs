//! The errors that the other commands can return.

use veilray_engine::CompileError;
use veilray_evaluation::LoadTestError;
use veilray_model::ModelError;
use veilray_onnx::ParseError;
use veilray_protocol::{ErrorCode, Problem};
use veilray_regression::{CellError, TableError};
use veilray_training::{PolicyError, PrivacyError};

use super::library_error::{Hint, LibraryError, downcast_error};

const TEST_SPLIT_ADVICE: &str =
    "train again with a test directory, a split column or --test-share 0.3, and give eval the same";

pub fn find_error(error: &anyhow::Error) -> Option<&dyn LibraryError> {
    let downcasts = [
        downcast_error::<veilray_sdk::Error>,
        downcast_error::<veilray_datasets::Error>,
        downcast_error::<veilray_evaluation::Error>,
        downcast_error::<veilray_training::Error>,
        downcast_error::<veilray_onnx::Error>,
        downcast_error::<veilray_regression::Error>,
        downcast_error::<PolicyError>,
        downcast_error::<LoadTestError>,
        downcast_error::<TableError>,
        downcast_error::<CompileError>,
        downcast_error::<ModelError>,
        downcast_error::<Problem>,
    ];
    downcasts.iter().find_map(|downcast| downcast(error))
}

impl LibraryError for Problem {
    fn get_code(&self) -> ErrorCode {
        self.code.clone()
    }

    fn get_flag_hint(&self) -> Hint {
        (self.code == ErrorCode::BatchFailed).then(|| ", with --singly".into())
    }
}

impl LibraryError for ModelError {
    fn get_code(&self) -> ErrorCode {
        ErrorCode::InvalidModel
    }
}

impl LibraryError for CompileError {
    fn get_code(&self) -> ErrorCode {
        ErrorCode::CannotCompile
    }
}

impl LibraryError for LoadTestError {
    fn get_code(&self) -> ErrorCode {
        self.code()
    }
}

impl LibraryError for veilray_sdk::Error {
    fn get_code(&self) -> ErrorCode {
        self.code()
    }

    fn get_flag_hint(&self) -> Hint {
        use veilray_client::Error::{AgeMismatch, AgeRequired};
        let hint = match self {
            Self::Storage(error) => return error.get_flag_hint(),
            Self::Query(problem) => return problem.get_flag_hint(),
            Self::Client(AgeRequired { .. }) => " with --age",
            Self::Client(AgeMismatch { .. }) => " with --override-age",
            Self::InvalidCertificate { .. } => "; check --ca",
            Self::NotVerdictOnly => "; leave out --verdict-only, or start the server with it",
            Self::BackboneMismatch => "; name those with --weights",
            Self::NoCacheDirectory => "; name one with --cache",
            Self::DownloadFailed { .. } => "; --weights names a copy",
            Self::WriteIndex { .. } => "; choose another --index",
            Self::ExposedIndex { .. } => "; give --index a file outside --out",
            _ => return None,
        };
        Some(hint.into())
    }
}

impl LibraryError for veilray_datasets::Error {
    fn get_code(&self) -> ErrorCode {
        self.code()
    }

    fn get_flag_hint(&self) -> Hint {
        let hint = match self {
            Self::MissingColumns { .. } => ", or pass --image-column and --label-column",
            Self::ImageNotFound { .. } => "; --images names the directory to search",
            Self::MisspelledClass { .. } | Self::RareClass { .. } => ", or list it in train's --labels",
            Self::PatientIdNotFound { .. } | Self::PatientPatternUnsupported { .. } => {
                "; check --patient-pattern"
            }
            _ => return None,
        };
        Some(hint.into())
    }
}

impl LibraryError for veilray_evaluation::Error {
    fn get_code(&self) -> ErrorCode {
        self.code()
    }

    fn get_flag_hint(&self) -> Hint {
        let Self::Dataset(error) = self else { return None };
        error.get_flag_hint()
    }
}

impl LibraryError for veilray_training::Error {
    fn get_code(&self) -> ErrorCode {
        self.code()
    }

    fn get_flag_hint(&self) -> Hint {
        let hint = match self {
            Self::Dataset(error) => return error.get_flag_hint(),
            Self::Evaluation(error) => return error.get_flag_hint(),
            Self::NotSingleLabel { .. } => "; pass --task multi-label",
            Self::Privacy(PrivacyError::LabelsRequired) => {
                "; give --labels, such as --labels normal,pneumonia, or pass --labels-from-data if that list is public"
            }
            Self::Privacy(PrivacyError::NoFindingLabel { .. }) => "; leave it out of --labels",
            Self::Privacy(PrivacyError::UnattainableEpsilon { .. }) => "; raise --epsilon, or lower --epochs",
            Self::Privacy(PrivacyError::MissingPatientIds { .. } | PrivacyError::SinglePatientId { .. }) => {
                "; give each image a patient id in a CSV's patient column, in DICOM's PatientID or with \
                 --patient-pattern, or pass --privacy-unit image"
            }
            Self::Privacy(PrivacyError::AmbiguousPatientIds { .. }) => {
                "; spell each id one way, or pass --privacy-unit image"
            }
            _ => return None,
        };
        Some(hint.into())
    }
}

impl LibraryError for PolicyError {
    fn get_code(&self) -> ErrorCode {
        self.code()
    }

    fn get_flag_hint(&self) -> Hint {
        Some(match self {
            Self::Dataset(error) => return error.get_flag_hint(),
            Self::Training(error) => return error.get_flag_hint(),
            Self::NoTestSplit { .. } => return None,
            Self::PrivateTestMetrics => "; pass --test-is-public if the test images need no protection".into(),
            Self::RandomSplitUnderBudget { .. } | Self::RandomPublicSplit { .. } => "; leave out --test-share".into(),
            Self::UnverifiedRandomSplit { test_fraction, .. } => format!(
                ", since it was not trained on the remainder of --test-share {test_fraction}; give train and eval the \
                 same data and flags, or pass --unseen if it was trained on other data"
            )
            .into(),
            Self::RandomSplitRequired { test_fraction, .. } => {
                format!("; pass --test-share {test_fraction}, or --unseen if it was trained on other data").into()
            }
            Self::TrainedOnTestData { .. } => format!("; {TEST_SPLIT_ADVICE}").into(),
            Self::UnverifiedTestData { .. } => format!("; pass --unseen if it holds none, or {TEST_SPLIT_ADVICE}").into(),
        })
    }
}

impl LibraryError for veilray_onnx::Error {
    fn get_code(&self) -> ErrorCode {
        self.code()
    }

    fn get_flag_hint(&self) -> Hint {
        let hint = match self {
            Self::Dataset(error) => return error.get_flag_hint(),
            Self::Parse(ParseError::MissingInputSize) => "; pass --size",
            Self::Parse(ParseError::InputSizeMismatch { .. }) => "; check --size",
            Self::Parse(ParseError::UnsupportedActivation { .. })
            | Self::Compile(CompileError::NotPolynomial { .. }) => " (--approximate and --samples)",
            Self::EncryptedCheckFailed { .. } | Self::Compile(CompileError::Imprecise { .. }) => {
                " (--samples)"
            }
            _ => return None,
        };
        Some(hint.into())
    }
}

impl LibraryError for veilray_regression::Error {
    fn get_code(&self) -> ErrorCode {
        self.code()
    }

    fn get_flag_hint(&self) -> Hint {
        match self {
            Self::Dataset(error) => error.get_flag_hint(),
            Self::Sdk(error) => error.get_flag_hint(),
            Self::InvalidTable { error, .. } => error.get_flag_hint(),
            Self::BaseModelMismatch { .. } => Some("; name that with --base, or fit again".into()),
            _ => None,
        }
    }
}

impl LibraryError for TableError {
    fn get_code(&self) -> ErrorCode {
        ErrorCode::InvalidData
    }

    fn get_flag_hint(&self) -> Hint {
        let hint = match self {
            Self::AmbiguousPositiveClass { .. } => "; name the finding with --positive",
            Self::InvalidCell { error, .. } => match error {
                CellError::TooManyCategories => "; leave the column out with --ignore",
                CellError::MisspelledCategory { .. } => ", or pass the column to --categorical to keep both",
                CellError::TooManyRareCategories { .. } => {
                    ", or pass the column to --ignore or --categorical"
                }
                CellError::SingleValue => ", or --ignore the column",
                CellError::AmbiguousSeparator => "; say which with --decimal point or --decimal comma",
                CellError::NotANumber => "; or fit with the column as --categorical",
                _ => return None,
            },
            _ => return None,
        };
        Some(hint.into())
    }
}
