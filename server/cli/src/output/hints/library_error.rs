//! What the command line needs of a library's error type.

use std::borrow::Cow;

use veilray_protocol::ErrorCode;

/// Text to append to an error's message, with its leading punctuation.
pub type Hint = Option<Cow<'static, str>>;

pub trait LibraryError {
    fn get_code(&self) -> ErrorCode;

    fn get_flag_hint(&self) -> Hint {
        None
    }
}

/// The cause or context of `error` that has the type `E`, if any.
pub fn downcast_error<E>(error: &anyhow::Error) -> Option<&dyn LibraryError>
where
    E: LibraryError + std::error::Error + Send + Sync + 'static,
{
    Some(error.downcast_ref::<E>()?)
}
