//! The tables that the CPU precomputes for a ring.

use std::ops::{Deref, Range};

use super::buffer::Buffer;
use super::embedding::Embedding;
use super::modulus::Modulus;
use super::ntt::NttTable;
use crate::error::Error;
use crate::parameters::RingParameters;

/// Validated [`RingParameters`], to which it dereferences, with the CPU's tables for them.
///
/// Encoding, key generation and decryption use these tables whichever backend evaluates.
pub struct Context {
    parameters: RingParameters,
    pub(crate) moduli: Vec<Modulus>,
    pub(crate) ntt_tables: Vec<NttTable>,
    /// `prime_inverses[i][j]` is `1 / primes[j]` modulo `primes[i]`, and 1 where `i == j`.
    prime_inverses: Vec<Vec<u32>>,
    /// `1 / N` for each prime. As a Montgomery factor, it cancels the inverse NTT's gain and the Montgomery form.
    pub(crate) degree_inverses: Vec<u32>,
    pub(crate) embedding: Embedding,
}

impl Context {
    /// Validates the arithmetic conditions and builds the tables. It does not check the security level.
    pub fn new(degree: usize, primes: &[u32]) -> Result<Self, Error> {
        let parameters = RingParameters::new(degree, primes)?;
        let build_table =
            |&value: &u32| NttTable::new(degree, value).ok_or(Error::InvalidPrime { value, degree });
        let ntt_tables = primes.iter().map(build_table).collect::<Result<_, _>>()?;
        let moduli: Vec<_> = primes.iter().map(|&value| Modulus::new(value)).collect();
        let invert_primes = |modulus: &Modulus| {
            primes
                .iter()
                .map(|&prime| if prime == modulus.value { 1 } else { modulus.invert(prime) })
                .collect()
        };
        Ok(Self {
            parameters,
            ntt_tables,
            prime_inverses: moduli.iter().map(invert_primes).collect(),
            degree_inverses: moduli.iter().map(|modulus| modulus.invert(degree as u32)).collect(),
            moduli,
            embedding: Embedding::new(degree / 2),
        })
    }

    /// Runs `pair_count` forward and inverse NTTs on one limb, for the caller to time.
    pub fn benchmark_ntt(&self, pair_count: usize) {
        let mut buffer = Buffer::from_pool(self.degree());
        let limb = buffer.words_mut();
        limb.fill(0);
        for _ in 0..pair_count {
            self.ntt_tables[0].forward(limb);
            self.ntt_tables[0].inverse(limb);
        }
    }

    /// The product of the primes at `indices`, modulo the prime at `limb_index`.
    pub(crate) fn product_modulo(&self, limb_index: usize, indices: Range<usize>) -> u32 {
        self.moduli[limb_index].product(self.primes()[indices].iter().copied())
    }

    /// The inverse of that product, omitting the prime at `limb_index` itself.
    pub(crate) fn inverse_product_modulo(&self, limb_index: usize, indices: Range<usize>) -> u32 {
        self.moduli[limb_index].product(self.prime_inverses[limb_index][indices].iter().copied())
    }
}

impl Deref for Context {
    type Target = RingParameters;

    fn deref(&self) -> &RingParameters {
        &self.parameters
    }
}
