//! The errors that `serve` can return.

use veilray_api::{SelectionError, StartError};
use veilray_protocol::ErrorCode;

use super::library_error::{Hint, LibraryError, downcast_error};

pub fn find_error(error: &anyhow::Error) -> Option<&dyn LibraryError> {
    downcast_error::<SelectionError>(error)
        .or_else(|| downcast_error::<StartError>(error))
        .or_else(|| downcast_error::<veilray_storage::Error>(error))
}

impl LibraryError for SelectionError {
    fn get_code(&self) -> ErrorCode {
        self.code()
    }

    fn get_flag_hint(&self) -> Hint {
        let hint = match self {
            Self::UnknownIncludedModel { .. } => "; check --only",
            Self::UnknownVerdictOnlyModel { .. } => "; check --verdict-only",
            Self::FeaturesOfUnservedModel { .. } => "; check --allow-features",
            Self::FeaturesOfVerdictOnlyModel { .. } => " that --verdict-only hides; check --allow-features",
            _ => return None,
        };
        Some(hint.into())
    }
}

impl LibraryError for StartError {
    fn get_code(&self) -> ErrorCode {
        ErrorCode::Failed
    }

    fn get_flag_hint(&self) -> Hint {
        let Self::Memory { required_mb, .. } = self else { return None };
        Some(format!("; you need --memory {required_mb} or more, or to serve fewer, with --only").into())
    }
}

impl LibraryError for veilray_storage::Error {
    fn get_code(&self) -> ErrorCode {
        self.code()
    }

    fn get_flag_hint(&self) -> Hint {
        matches!(self, Self::AlreadyExists { .. }).then(|| "; choose another --out".into())
    }
}
