//! Metrics, reports and benchmarks of a model.
//!
//! [`evaluate_model`] scores a labelled data set in plaintext and under encryption, and [`render_html_report`] presents
//! the result. [`run_benchmark`] times each step of encrypted inference on synthetic inputs.

mod agreement;
mod benchmark;
pub mod charts;
mod error;
mod evaluation;
mod inference;
mod load_test;
mod metrics;
mod report;
pub mod synthetic;

pub use agreement::{Agreement, PredictionPair, compute_max_abs_difference, have_same_label};
pub use benchmark::{Benchmark, CohortTiming, StageTiming, run_benchmark};
pub use error::Error;
pub use evaluation::{EncryptedRun, Evaluation, EvaluationOptions, GroupMetrics, evaluate_model};
pub use load_test::{LoadTestError, LoadTestOptions, LoadTestReport, run_load_test};
pub use metrics::{
    BinaryMetrics, ClassMetrics, ConfusionMatrix, Metrics, ScoredExample, SummaryMetrics, ThresholdSweep,
    compute_cross_entropy, compute_mean,
};
pub use report::render_html_report;
