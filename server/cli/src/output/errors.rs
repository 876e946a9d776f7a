//! Converts errors to a code and a message. Libraries name no flags, so the flags that help are appended here.

use veilray_protocol::{ErrorCode, Problem};

use super::hints::{self, LibraryError};

/// Flags that cannot work together. It sets the exit status, as an error or as the context of one.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(pub &'static str);

/// The code of `error`, and its message followed by any hint at the flags that would help.
pub fn add_flag_hint(error: &anyhow::Error) -> Problem {
    let library_error = hints::server::find_error(error);
    #[cfg(feature = "all-commands")]
    let library_error = library_error.or_else(|| hints::commands::find_error(error));
    let code = library_error.map_or(ErrorCode::Failed, LibraryError::get_code);
    let hint = library_error.and_then(LibraryError::get_flag_hint).unwrap_or_default();
    Problem::new(code, format_args!("{error:#}{hint}"))
}
