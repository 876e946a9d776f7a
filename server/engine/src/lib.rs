//! Compiles a [`veilray_model::Model`] to a [`Plan`], and evaluates the plan on ciphertexts.
//!
//! `docs/compiler.md` introduces the terms. No type in this crate can hold a secret key.

mod compile;
mod evaluate;
mod limits;
#[cfg(test)]
mod test_networks;

pub use compile::{CompileError, Plan, StageReport};
pub use evaluate::{EncryptedTable, EvaluateError, EvaluationKeys, EvaluationStep, Evaluator, PartialKeys};
pub use limits::{MAX_PRODUCT_COUNT, MAX_WEIGHT_BYTES};
