//! Groups of flags that several commands share. Their doc comments are the `--help` text.

pub mod backbone;
pub mod cohort;
pub mod data;
pub mod fitted_model;
pub mod images;
pub mod key;
pub mod model;
pub mod new_model;
pub mod plot;
pub mod server;
pub mod training;
