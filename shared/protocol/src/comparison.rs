//! The pinned TFHE parameters, extra keys and answer encoding of verdict-only models.
//!
//! The server switches the logits from CKKS to TFHE and compares them there. Three secrets are involved:
//!
//! ```text
//! CKKS secret -- ring switch --> subring secret -- key switch --> LWE secret -- bootstrap --> GLWE secret
//!                                                                     ^------- key switch --------'
//! ```
//!
//! The dimensions, the moduli, the noise and the bootstrap's decomposition are those of tfhe's
//! `PARAM_MESSAGE_2_CARRY_2_KS32_PBS_TUNIFORM_2M128`, which it publishes at 128 bits of security. Changing any of them
//! changes the wire format.

use veilray_ckks::{KeySpec, KeySwitchKind, Seed};

/// The dimension of the binary LWE secret, under which a bootstrap's input is encrypted. Its modulus is 2^32.
pub const LWE_DIMENSION: usize = 918;
/// The base-2 logarithm of the bound of the TUniform noise under the LWE secret.
pub const LWE_NOISE_BITS: u32 = 13;
/// The degree of the binary GLWE secret, under which a bootstrap's output is encrypted. Its modulus is 2^64.
pub const POLYNOMIAL_SIZE: usize = 2048;
/// The base-2 logarithm of the bound of the TUniform noise under the GLWE secret.
pub const GLWE_NOISE_BITS: u32 = 17;
/// The degree of the ternary subring secret. An LWE key-switching key from the full CKKS ring would be too large.
pub const SUBRING_DEGREE: usize = 4096;

/// Switches from the CKKS secret to the subring secret. It is pinned, and a manifest cannot request another: its two
/// primes total 60 bits, and [`SUBRING_DEGREE`] is secure up to 106.
pub const RING_SWITCHING_KEY: KeySpec =
    KeySpec { kind: KeySwitchKind::RingSwitch, level: 1, special_prime_count: 1, digit_width: 1 };

/// The number of bits of the LWE secret that one part of the bootstrap key encrypts.
pub const KEY_BITS_PER_BOOTSTRAP_PART: usize = 34;
/// The wire size of a 64-bit word of the bootstrap key. Its two low bytes hold only noise, and are dropped.
pub const BOOTSTRAP_WORD_BYTES: usize = 6;

/// The maximum number of findings of a verdict-only model.
pub const MAX_FINDING_COUNT: usize = 40;
/// The maximum number of classes of a verdict-only model. Every pair of classes is compared.
pub const MAX_CLASS_COUNT: usize = 12;

/// Each ciphertext of a verdict-only answer encrypts an integer modulo this.
pub const PLAINTEXT_MODULUS: u32 = 32;
/// The first ciphertext's plaintext if every logit was in range. It is not zero, so an all-zero answer is rejected.
pub const IN_RANGE_PLAINTEXT: u32 = 3;
/// The first ciphertext's plaintext if a logit was outside the accepted range, or overflowed.
pub const OUT_OF_RANGE_PLAINTEXT: u32 = 1;
/// The plaintext of an uncertain finding. One less means unlikely, and one more means likely.
pub const UNCERTAIN_PLAINTEXT: u32 = 2;

/// An LWE ciphertext under the GLWE secret, switched to modulus 2^16: the mask, and then the body.
pub type CompressedLweCiphertext = [u16; POLYNOMIAL_SIZE + 1];

/// A TFHE key, or a part of one, that is uploaded as one message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TfheKeyPart {
    /// The key-switching key from the subring secret to the LWE secret.
    CkksToLweKeySwitch,
    /// The key-switching key from the GLWE secret to the LWE secret.
    LweKeySwitch,
    /// The part of the bootstrap key with this index: GGSW encryptions of consecutive bits of the LWE secret.
    Bootstrap(usize),
}

/// The parameters of a gadget decomposition.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Decomposition {
    /// The number of bits in each digit.
    pub base_log: usize,
    /// The number of digits.
    pub level_count: usize,
}

impl TfheKeyPart {
    /// Every part, in upload order.
    pub fn iter_all() -> impl Iterator<Item = Self> {
        let bootstrap_parts = (0..LWE_DIMENSION / KEY_BITS_PER_BOOTSTRAP_PART).map(Self::Bootstrap);
        [Self::CkksToLweKeySwitch, Self::LweKeySwitch].into_iter().chain(bootstrap_parts)
    }

    /// The gadget decomposition of this key.
    pub fn get_decomposition(self) -> Decomposition {
        match self {
            Self::CkksToLweKeySwitch => Decomposition { base_log: 4, level_count: 4 },
            Self::LweKeySwitch => Decomposition { base_log: 5, level_count: 3 },
            Self::Bootstrap(_) => Decomposition { base_log: 23, level_count: 1 },
        }
    }

    /// The size of the bodies on the wire.
    pub fn get_wire_bytes(self) -> usize {
        let word_bytes = if let Self::Bootstrap(_) = self { BOOTSTRAP_WORD_BYTES } else { size_of::<u32>() };
        self.get_body_word_count() * word_bytes
    }

    /// The size in a server's memory, with the masks expanded.
    pub fn get_memory_bytes(self) -> usize {
        match self {
            Self::Bootstrap(_) => 2 * self.get_body_word_count() * size_of::<u64>(),
            _ => (LWE_DIMENSION + 1) * self.get_body_word_count() * size_of::<u32>(),
        }
    }

    fn get_body_word_count(self) -> usize {
        let words_per_level = match self {
            Self::CkksToLweKeySwitch => SUBRING_DEGREE,
            Self::LweKeySwitch => POLYNOMIAL_SIZE,
            Self::Bootstrap(_) => KEY_BITS_PER_BOOTSTRAP_PART * 2 * POLYNOMIAL_SIZE,
        };
        self.get_decomposition().level_count * words_per_level
    }
}

/// A [`TfheKeyPart`] whose masks are replaced by their seed.
pub struct SeededTfheKey {
    /// Expands to the masks.
    pub seed: Seed,
    /// Little-endian words, in tfhe's order.
    pub bodies: Vec<u8>,
}

impl SeededTfheKey {
    /// The first 128 bits of `seed`, which seed tfhe's mask generator.
    pub fn truncate_seed(seed: Seed) -> u128 {
        u128::from_le_bytes(std::array::from_fn(|index| seed.0[index]))
    }
}
