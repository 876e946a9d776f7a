//! Vectorised modular arithmetic on single limbs.

mod kernels;
mod lanes;
mod montgomery;

pub(crate) use kernels::{
    Addend, PairTerm, add, add_products, all_below, scale_and_add_products, set_pair_products, set_products,
};
pub use lanes::detect_instruction_set;
