//! Arithmetic in `Z_Q[X] / (X^N + 1)`, with `Q` in a residue number system (RNS).

mod buffer;
mod context;
mod embedding;
mod modulus;
pub(crate) mod ntt;
pub(crate) mod poly;
pub(crate) mod rns;
pub(crate) mod simd;

pub use context::Context;
pub use poly::{Coefficients, Ntt, Poly};
