//! Fits and applies a logistic regression on a server that sees neither the rows nor the weights.

mod design_matrix;
mod encrypted;
mod job;
mod nesterov;

pub use design_matrix::DesignMatrix;
pub use encrypted::{fit_encrypted, score_encrypted};
pub use nesterov::{FitOptions, FitResult, SigmoidKind, fit_plaintext};
