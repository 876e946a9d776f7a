//! What the commands print: results, errors and progress.

#[cfg(feature = "all-commands")]
pub mod csv_writer;
pub mod errors;
#[cfg(feature = "all-commands")]
pub mod format;
pub mod hints;
#[cfg(feature = "all-commands")]
pub mod message_sizes;
pub mod printer;
#[cfg(feature = "all-commands")]
pub mod progress;
#[cfg(feature = "all-commands")]
pub mod result_printer;
#[cfg(feature = "all-commands")]
pub mod resume;
#[cfg(feature = "all-commands")]
pub mod tally;
