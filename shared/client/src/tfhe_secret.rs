//! The TFHE side of a client: derives its secrets, generates its keys and decrypts verdict-only answers.

use tfhe::core_crypto::commons::math::random::Seed as TfheSeed;
use tfhe::core_crypto::prelude::*;
use veilray_ckks::{SecretSeed, Seed};
use veilray_protocol::comparison::*;
use zeroize::Zeroizing;

use crate::Error;

/// The maximum distance of a phase, modulo 2^16, from an encoded plaintext. It is 14 standard deviations of the
/// noise of the modulus switch.
const MAX_PHASE_ERROR: u16 = 128;

// Key-derivation labels. Stored keys depend on their spelling.
const SEED_LABEL: &str = "veilray comparison secret";
const SUBRING_SECRET_LABEL: &str = "narrow";
const GLWE_SECRET_LABEL: &str = "large";
const LWE_SECRET_LABEL: &str = "small";

/// A function that behaves as [`TfheSecret::generate_key_bodies`].
pub type TfheKeyGenerator = fn(&TfheSecret, TfheKeyPart, Seed) -> Result<Vec<u8>, Error>;

#[cfg(target_arch = "wasm32")]
thread_local! {
    /// The key generator is a separate WebAssembly module. A transport sets this once it has loaded that module.
    pub static TFHE_KEY_GENERATOR: std::cell::Cell<TfheKeyGenerator> =
        const { std::cell::Cell::new(|_, _, _| Err(Error::TfheKeyGeneratorUnavailable)) };
}

/// The seed from which the subring, GLWE and LWE secrets are derived.
pub struct TfheSecret(Zeroizing<[u8; 32]>);

impl TfheSecret {
    /// The inverse of [`Self::seed`].
    pub fn from_seed(seed: [u8; 32]) -> Self {
        Self(seed.into())
    }

    pub(crate) fn from_ckks_seed(ckks_seed: &[u8; 32]) -> Self {
        Self::from_seed(blake3::derive_key(SEED_LABEL, ckks_seed))
    }

    /// The seed, which is as secret as the key.
    pub fn seed(&self) -> &[u8; 32] {
        &self.0
    }

    /// The ternary subring secret, with 1 added to each coefficient.
    pub(crate) fn derive_subring_secret(&self) -> Zeroizing<Vec<u32>> {
        self.sample_uniform(SUBRING_SECRET_LABEL, SUBRING_DEGREE, 3)
    }

    fn derive_glwe_secret(&self) -> Zeroizing<Vec<u32>> {
        self.sample_uniform(GLWE_SECRET_LABEL, POLYNOMIAL_SIZE, 2)
    }

    fn derive_lwe_secret(&self) -> Zeroizing<Vec<u32>> {
        self.sample_uniform(LWE_SECRET_LABEL, LWE_DIMENSION, 2)
    }

    /// Samples `count` integers below `bound`, which is at most 4, by multiply-and-shift, so with no branch.
    fn sample_uniform(&self, label: &str, count: usize, bound: u64) -> Zeroizing<Vec<u32>> {
        let mut bytes = Zeroizing::new(vec![0; size_of::<u64>() * count]);
        blake3::Hasher::new_keyed(&self.0).update(label.as_bytes()).finalize_xof().fill(&mut bytes);
        let reduce_word = |&word| (((u64::from_le_bytes(word) >> 2) * bound) >> 62) as u32;
        Zeroizing::new(bytes.as_chunks().0.iter().map(reduce_word).collect())
    }

    /// The phase `body - <mask, secret>`, modulo 2^16. It carries the noise, so it is public only for tests.
    #[doc(hidden)]
    pub fn compute_phase(&self, ciphertext: &CompressedLweCiphertext) -> u16 {
        let [mask @ .., body] = ciphertext;
        (self.derive_glwe_secret().iter().zip(mask))
            .fold(*body, |phase, (&bit, word)| phase.wrapping_sub(word.wrapping_mul(bit as u16)))
    }

    /// The plaintext of `ciphertext`, or `None` if its phase is not within [`MAX_PHASE_ERROR`] of one.
    pub(crate) fn decrypt_plaintext(&self, ciphertext: &CompressedLweCiphertext) -> Option<u32> {
        const DELTA: u32 = (1 << 16) / PLAINTEXT_MODULUS;
        let shifted_phase = u32::from(self.compute_phase(ciphertext).wrapping_add(MAX_PHASE_ERROR));
        (shifted_phase % DELTA <= 2 * u32::from(MAX_PHASE_ERROR)).then_some(shifted_phase / DELTA)
    }

    /// Generates `part` under a fresh mask seed.
    pub(crate) fn generate_key(&self, part: TfheKeyPart) -> Result<SeededTfheKey, Error> {
        #[cfg(target_arch = "wasm32")]
        let generate_bodies = TFHE_KEY_GENERATOR.get();
        #[cfg(not(target_arch = "wasm32"))]
        let generate_bodies: TfheKeyGenerator = Self::generate_key_bodies;
        let seed = Seed::fresh()?;
        Ok(SeededTfheKey { seed, bodies: generate_bodies(self, part, seed)? })
    }

    /// Generates the bodies of `part`, for the masks that `seed` expands to. Only this function links tfhe.
    pub fn generate_key_bodies(&self, part: TfheKeyPart, seed: Seed) -> Result<Vec<u8>, Error> {
        let Decomposition { base_log, level_count } = part.get_decomposition();
        let builder = KeyBuilder {
            base_log: DecompositionBaseLog(base_log),
            level_count: DecompositionLevelCount(level_count),
            mask_seed: TfheSeed(SeededTfheKey::truncate_seed(seed)),
            noise_seeder: NoiseSeeder::new()?,
        };
        let lwe_secret = self.derive_lwe_secret();
        Ok(match part {
            TfheKeyPart::CkksToLweKeySwitch => {
                let mut subring_secret = self.derive_subring_secret();
                subring_secret.iter_mut().for_each(|coefficient| *coefficient = coefficient.wrapping_sub(1));
                builder.build_key_switching_key(&subring_secret, &lwe_secret)
            }
            TfheKeyPart::LweKeySwitch => {
                builder.build_key_switching_key(&self.derive_glwe_secret(), &lwe_secret)
            }
            TfheKeyPart::Bootstrap(index) => {
                let lwe_bits =
                    &lwe_secret[index * KEY_BITS_PER_BOOTSTRAP_PART..][..KEY_BITS_PER_BOOTSTRAP_PART];
                builder.build_bootstrap_key(lwe_bits, &self.derive_glwe_secret())
            }
        })
    }
}

/// Generates one seeded key with tfhe, and serialises its bodies.
struct KeyBuilder {
    base_log: DecompositionBaseLog,
    level_count: DecompositionLevelCount,
    mask_seed: TfheSeed,
    noise_seeder: NoiseSeeder,
}

impl KeyBuilder {
    fn build_key_switching_key(mut self, input_secret: &[u32], output_secret: &[u32]) -> Vec<u8> {
        let input_key = LweSecretKey::from_container(input_secret);
        let output_key = LweSecretKey::from_container(output_secret);
        let mut key = SeededLweKeyswitchKey::new(
            0u32,
            self.base_log,
            self.level_count,
            input_key.lwe_dimension(),
            output_key.lwe_dimension(),
            self.mask_seed.into(),
            CiphertextModulus::new_native(),
        );
        let noise = TUniform::<u32>::new(LWE_NOISE_BITS);
        generate_seeded_lwe_keyswitch_key(&input_key, &output_key, &mut key, noise, &mut self.noise_seeder);
        key.as_ref().iter().flat_map(|word| word.to_le_bytes()).collect()
    }

    fn build_bootstrap_key(mut self, lwe_bits: &[u32], glwe_secret: &[u32]) -> Vec<u8> {
        let polynomial_size = PolynomialSize(POLYNOMIAL_SIZE);
        let glwe_words: Zeroizing<Vec<u64>> =
            Zeroizing::new(glwe_secret.iter().map(|&bit| bit.into()).collect());
        let input_key = LweSecretKey::from_container(lwe_bits);
        let output_key = GlweSecretKey::from_container(&glwe_words[..], polynomial_size);
        let mut key = SeededLweBootstrapKey::new(
            0u64,
            GlweSize(2),
            polynomial_size,
            self.base_log,
            self.level_count,
            input_key.lwe_dimension(),
            self.mask_seed.into(),
            CiphertextModulus::new_native(),
        );
        let noise = TUniform::<u64>::new(GLWE_NOISE_BITS);
        generate_seeded_lwe_bootstrap_key(&input_key, &output_key, &mut key, noise, &mut self.noise_seeder);
        let round_to_high_bytes = |word: &u64| {
            word.wrapping_add(1 << 15).to_le_bytes().into_iter().skip(size_of::<u64>() - BOOTSTRAP_WORD_BYTES)
        };
        key.as_ref().iter().flat_map(round_to_high_bytes).collect()
    }
}

/// Seeds tfhe's noise generator from the system's randomness. tfhe's own seeders do not run in a browser.
struct NoiseSeeder(blake3::OutputReader);

impl NoiseSeeder {
    fn new() -> Result<Self, Error> {
        Ok(Self(blake3::Hasher::new_keyed(SecretSeed::generate()?.expose_bytes()).finalize_xof()))
    }
}

impl Seeder for NoiseSeeder {
    fn seed(&mut self) -> TfheSeed {
        let mut bytes = [0; 16];
        self.0.fill(&mut bytes);
        TfheSeed(u128::from_le_bytes(bytes))
    }

    fn is_available() -> bool {
        true
    }
}
