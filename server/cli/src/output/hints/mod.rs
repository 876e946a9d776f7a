//! The flags that help with each library error.

#[cfg(feature = "all-commands")]
pub mod commands;
mod library_error;
pub mod server;

pub use library_error::LibraryError;
