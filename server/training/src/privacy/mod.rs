//! Differential privacy: the budget, its accounting, and the Gaussian mechanism.

mod accountant;
mod budget;
mod gaussian_mechanism;
mod unit;

pub use accountant::{SubsampledGaussian, compute_epsilon};
pub(crate) use budget::BudgetAllocation;
pub use budget::PrivacyBudget;
pub(crate) use gaussian_mechanism::{
    GaussianMechanism, accumulate_vector, add_gaussian_noise, clip_and_scale, create_secret_rng,
};
