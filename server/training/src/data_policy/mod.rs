//! Which images may be trained on, tested on and reported: the rules against data leakage, and against releases that
//! a privacy guarantee does not cover.

mod error;
mod leakage;
mod releases;
mod splits;

pub use error::PolicyError;
pub use leakage::{TestDataClaims, check_test_data_unseen};
pub use releases::{check_metrics_recordable, check_private_split, list_sweep_budgets};
pub use splits::{open_evaluation_split, open_separate_test_split, open_training_split};
