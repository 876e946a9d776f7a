//! Turns encrypted logits into encrypted verdicts, with tfhe's key switching and programmable bootstrapping.
//!
//! A ciphertext's *phase* is a point on the torus, the reals modulo 1. No type in this crate can hold a secret key.

mod circuit;
mod keys;
mod sign;
mod window;

pub use circuit::{Circuit, RESOLUTION};
pub use keys::{ExpandedKeyPart, TfheKeys};
pub use window::get_certain_range;
