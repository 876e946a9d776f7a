//! RNS-CKKS: approximate arithmetic on encrypted vectors of real numbers.
//!
//! The scheme is that of Cheon, Kim, Kim and Song, "Homomorphic Encryption for Arithmetic of Approximate Numbers"
//! (2017), in the form of Cheon, Han, Kim, Kim and Song, "A Full RNS Variant of Approximate Homomorphic Encryption"
//! (2018).
//!
//! The ciphertext modulus is a chain of primes just under 2^30, and the *level* of a ciphertext is the number of primes
//! that it still has. A key switch uses the primes immediately above that level as its special primes, so the chain
//! reserves none. Security levels and wire formats belong to `veilray-protocol`, which pins the parameter sets.
//!
//! Start with [`VectorEvaluator`] for `add`, `multiply`, `rotate` and `rescale`. [`Backend`] exposes the lower-level
//! operations that a compiled plan uses, and [`CpuBackend`] implements them.

mod backend;
mod ciphertext;
mod cpu;
mod encoding;
mod error;
mod key_switching;
mod keys;
mod parameters;
mod ring;
mod sampling;
mod vector_evaluator;

// Cargo compiles crates with many dependents first, so this crate's dependency on the check makes it run early.
#[cfg(feature = "wasm-target-check")]
use veilray_wasm_target_check as _;

pub use backend::Backend;
pub use ciphertext::{Ciphertext, SeededCiphertext, SparseRow, TrimmedCiphertext};
pub use cpu::CpuBackend;
pub use encoding::{COEFFICIENT_BOUND, Plaintext};
pub use error::Error;
pub use key_switching::ExtendedCiphertext;
pub use keys::{PublicKey, SecretKey, SeededKey, SwitchingKey};
pub use parameters::{KeySpec, KeySwitchKind, PRIME_BITS, RingParameters};
pub use ring::ntt::ntt_count;
pub use ring::simd::detect_instruction_set;
pub use ring::{Coefficients, Context, Ntt, Poly};
pub use sampling::{NOISE_DEVIATION, SecretRng, SecretSeed, Seed};
pub use vector_evaluator::{OperationError, VectorEvaluator};
