//! Trains calibrated models on labelled images, with or without differential privacy.
//!
//! A [`Trainer`] takes a [`TrainingConfig`] and the development split of a data set, and never opens the test split.
//! [`audit_membership`] and [`PrivacySweep`] measure what a model leaks, and what privacy costs in accuracy.

mod architecture;
mod audit;
mod audit_conclusion;
mod augmentation;
mod autodiff;
mod batch_norm;
mod calibration;
mod checkpoint;
mod config;
mod data_policy;
mod dp_training;
mod error;
mod fusion;
mod job;
mod non_private;
mod observer;
mod ood_detector;
mod optimiser;
mod options;
mod parameters;
mod privacy;
mod privacy_sweep;
mod provenance;
mod result;
mod sample;
mod teacher;
#[cfg(test)]
mod test_support;
mod trainer;
mod training_loop;

pub use audit::{MembershipAudit, audit_membership};
pub use audit_conclusion::AuditConclusion;
pub use config::{DpSgdConfig, OptimiserConfig, TrainingConfig};
pub use data_policy::{
    PolicyError, TestDataClaims, check_metrics_recordable, check_private_split, check_test_data_unseen,
    list_sweep_budgets, open_evaluation_split, open_separate_test_split, open_training_split,
};
pub use error::{Error, PrivacyError};
pub use observer::TrainingObserver;
pub use options::TrainOptions;
pub use privacy::{PrivacyBudget, SubsampledGaussian, compute_epsilon};
pub use privacy_sweep::{PrivacySweep, SweepResult, render_sweep_svg};
pub use provenance::is_trained_on;
pub use result::{TrainingResult, ValidationResult};
pub use trainer::Trainer;
