//! Ring and key-switching parameters. They are plain numbers, shared by all backends.

use std::ops::Range;

use crate::error::Error;

/// The bit length of every prime: the largest at which the NTT runs at full speed.
pub const PRIME_BITS: u32 = 30;

/// The ring `Z[X] / (X^degree + 1)` and its modulus chain. A [`Context`](crate::Context) validates them.
#[derive(Debug, PartialEq, Eq)]
pub struct RingParameters {
    degree: usize,
    primes: Vec<u32>,
}

impl RingParameters {
    /// Validates the degree, and that the primes are distinct and have [`PRIME_BITS`] bits.
    pub(crate) fn new(degree: usize, primes: &[u32]) -> Result<Self, Error> {
        if !degree.is_power_of_two() || !(64..=1 << 16).contains(&degree) {
            return Err(Error::InvalidDegree { degree });
        }
        for (index, &value) in primes.iter().enumerate() {
            if value >> (PRIME_BITS - 1) != 1 || primes[..index].contains(&value) {
                return Err(Error::InvalidPrime { value, degree });
            }
        }
        Ok(Self { degree, primes: primes.into() })
    }

    /// The number of coefficients in a polynomial, `N`.
    pub fn degree(&self) -> usize {
        self.degree
    }

    /// The number of slots in a ciphertext, `N / 2`.
    pub fn slot_count(&self) -> usize {
        self.degree / 2
    }

    /// The modulus chain. A ciphertext at level `l` has residues modulo the first `l` primes.
    pub fn primes(&self) -> &[u32] {
        &self.primes
    }

    /// The length of the modulus chain, special primes included.
    pub fn prime_count(&self) -> usize {
        self.primes.len()
    }

    /// The product of the primes at `indices`, as the real number that a rescale divides a scale by.
    pub fn modulus(&self, indices: Range<usize>) -> f64 {
        self.primes[indices].iter().map(|&prime| f64::from(prime)).product()
    }

    /// The prime that one rescale from `level` divides by.
    pub fn last_prime(&self, level: usize) -> f64 {
        self.primes[level - 1].into()
    }
}

/// The purpose of a key switch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum KeySwitchKind {
    /// From the square of the secret, which a product of ciphertexts contains, to the secret.
    Relinearisation,
    /// A left rotation by this many slots.
    Rotation(usize),
    /// From the secret to another secret that lies in a subring.
    RingSwitch,
}

/// The parameters of one switching key, which is valid at exactly one level.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KeySpec {
    /// The purpose of the key.
    pub kind: KeySwitchKind,
    /// The level of its input ciphertexts.
    pub level: usize,
    /// The number of primes above `level` whose product `P` divides the key-switching noise.
    pub special_prime_count: usize,
    /// Primes per digit. Each one beyond `special_prime_count` shrinks the key and multiplies its noise by 2^30.
    pub digit_width: usize,
}

impl KeySpec {
    /// The prime indices of each digit. The key has one pair of polynomials per digit.
    pub fn digits(self) -> impl ExactSizeIterator<Item = Range<usize>> {
        (0..self.level).step_by(self.digit_width).map(move |start| self.digit_containing(start))
    }

    pub(crate) fn digit_containing(self, prime_index: usize) -> Range<usize> {
        let start = prime_index - prime_index % self.digit_width;
        start..self.level.min(start + self.digit_width)
    }

    /// The number of limbs in the key's polynomials, which are in the extended basis `QP`.
    pub fn extended_level(self) -> usize {
        self.level + self.special_prime_count
    }

    pub(crate) fn special_primes(self) -> Range<usize> {
        self.level..self.extended_level()
    }
}
