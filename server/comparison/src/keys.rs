//! One client's TFHE keys, and the operations on LWE ciphertexts. No other module depends on `tfhe`.

use tfhe::core_crypto::commons::math::random::Seed;
use tfhe::core_crypto::prelude::*;
use veilray_protocol::comparison::*;

const POLYNOMIAL_DEGREE: PolynomialSize = PolynomialSize(POLYNOMIAL_SIZE);
const GLWE_SIZE: GlweSize = GlweSize(2);

/// One part of the TFHE keys, with its masks expanded.
pub struct ExpandedKeyPart(ExpandedKey);

enum ExpandedKey {
    Switch(LweKeyswitchKeyOwned<u32>),
    Bootstrap(FourierLweBootstrapKeyOwned),
}

impl ExpandedKeyPart {
    /// Expands `key`, whose length must be that of `part`.
    pub fn expand(part: TfheKeyPart, key: &SeededTfheKey) -> Self {
        let decomposition = part.get_decomposition();
        let base = DecompositionBaseLog(decomposition.base_log);
        let digit_count = DecompositionLevelCount(decomposition.level_count);
        let seed = Seed(SeededTfheKey::truncate_seed(key.seed)).into();
        if let TfheKeyPart::Bootstrap(_) = part {
            let word = |&[a, b, c, d, e, f]: &[u8; BOOTSTRAP_WORD_BYTES]| {
                u64::from_le_bytes([0, 0, a, b, c, d, e, f])
            };
            let words: Vec<_> = key.bodies.as_chunks().0.iter().map(word).collect();
            let modulus = CiphertextModulus::new_native();
            let seeded = SeededLweBootstrapKey::from_container(
                words,
                GLWE_SIZE,
                POLYNOMIAL_DEGREE,
                base,
                digit_count,
                seed,
                modulus,
            );
            let mut fourier = FourierLweBootstrapKey::new(
                LweDimension(KEY_BITS_PER_BOOTSTRAP_PART),
                GLWE_SIZE,
                POLYNOMIAL_DEGREE,
                base,
                digit_count,
            );
            convert_standard_lwe_bootstrap_key_to_fourier(
                &seeded.decompress_into_lwe_bootstrap_key(),
                &mut fourier,
            );
            return Self(ExpandedKey::Bootstrap(fourier));
        }
        let words: Vec<_> = key.bodies.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
        let size = LweSize(LWE_DIMENSION + 1);
        let modulus = CiphertextModulus::new_native();
        let seeded = SeededLweKeyswitchKey::from_container(words, base, digit_count, size, seed, modulus);
        Self(ExpandedKey::Switch(seeded.par_decompress_into_lwe_keyswitch_key()))
    }
}

/// All parts of one client's TFHE keys.
pub struct TfheKeys<'a> {
    ckks_to_lwe_key: &'a LweKeyswitchKeyOwned<u32>,
    lwe_switching_key: &'a LweKeyswitchKeyOwned<u32>,
    bootstrap_key_parts: Vec<&'a FourierLweBootstrapKeyOwned>,
}

/// An LWE ciphertext modulo 2^32, under the subring's secret or the GLWE secret: the mask, and then the body.
#[derive(Clone)]
pub(crate) struct LweSample(Vec<u32>);

impl LweSample {
    /// Sample extraction: returns coefficient `index` of a ring ciphertext whose phase is `body + mask * secret`.
    pub fn extract([body, mask]: &[Vec<u32>; 2], index: usize) -> Self {
        let words: Vec<_> = mask.iter().map(|word| word.wrapping_neg()).chain(body.iter().copied()).collect();
        let ring = GlweCiphertext::from_container(
            words,
            PolynomialSize(mask.len()),
            CiphertextModulus::new_native(),
        );
        let mut lwe = LweCiphertext::new(0, LweSize(mask.len() + 1), CiphertextModulus::new_native());
        extract_lwe_sample_from_glwe_ciphertext(&ring, &mut lwe, MonomialDegree(index));
        Self(lwe.into_container())
    }

    /// `sum(term * factor) + shift`, for one term or more.
    pub fn sum<'a>(terms: impl IntoIterator<Item = (&'a Self, i32)>, shift: f64) -> Self {
        let mut sum = Vec::new();
        for (term, factor) in terms {
            sum.resize(term.0.len(), 0u32);
            sum.iter_mut()
                .zip(&term.0)
                .for_each(|(sum, word)| *sum = sum.wrapping_add(word.wrapping_mul(factor as u32)));
        }
        let body = sum.last_mut().expect("one term or more");
        *body = body.wrapping_add(round_to_high_word(to_torus(shift)));
        Self(sum)
    }

    /// Rounds each word to 16 bits.
    pub fn compress(&self) -> CompressedLweCiphertext {
        std::array::from_fn(|index| (self.0[index].wrapping_add(1 << 15) >> 16) as u16)
    }
}

impl<'a> TfheKeys<'a> {
    /// Collects the parts, which must be in upload order. Returns `None` if any is missing.
    pub fn new(parts: impl IntoIterator<Item = &'a ExpandedKeyPart>) -> Option<Self> {
        let mut switching_keys = Vec::new();
        let mut bootstrap_key_parts = Vec::new();
        for ExpandedKeyPart(part) in parts {
            match part {
                ExpandedKey::Switch(key) => switching_keys.push(key),
                ExpandedKey::Bootstrap(key) => bootstrap_key_parts.push(key),
            }
        }
        let [ckks_to_lwe_key, lwe_switching_key] = switching_keys.try_into().ok()?;
        (bootstrap_key_parts.len() * KEY_BITS_PER_BOOTSTRAP_PART == LWE_DIMENSION).then_some(Self {
            ckks_to_lwe_key,
            lwe_switching_key,
            bootstrap_key_parts,
        })
    }

    /// One programmable bootstrap. It outputs `amplitude` for a phase in the first half of the torus, `-amplitude` in the
    /// second half, and zero within `dead_zone` of 0 or 1/2. The result is under the GLWE secret, with fresh noise.
    pub(crate) fn bootstrap_sign(&self, input: &LweSample, dead_zone: f64, amplitude: f64) -> LweSample {
        let key =
            if input.0.len() > POLYNOMIAL_SIZE + 1 { self.ckks_to_lwe_key } else { self.lwe_switching_key };
        let mut key_switched =
            LweCiphertext::new(0, LweSize(LWE_DIMENSION + 1), CiphertextModulus::new_native());
        keyswitch_lwe_ciphertext(
            key,
            &LweCiphertext::from_container(&input.0[..], key_switched.ciphertext_modulus()),
            &mut key_switched,
        );
        let modulus_switched = lwe_ciphertext_centered_binary_modulus_switch::<_, usize, _>(
            key_switched,
            POLYNOMIAL_DEGREE.to_blind_rotation_input_modulus_log(),
        );

        let mut lookup_table =
            GlweCiphertext::new(0u64, GLWE_SIZE, POLYNOMIAL_DEGREE, CiphertextModulus::new_native());
        for (index, entry) in lookup_table.get_mut_body().as_mut().iter_mut().enumerate() {
            let phase = (index as f64 + 0.5) / (2 * POLYNOMIAL_SIZE) as f64;
            *entry = to_torus(if (dead_zone..=0.5 - dead_zone).contains(&phase) { amplitude } else { 0.0 });
        }
        let mask: Vec<_> = modulus_switched.mask().collect();
        for (index, (key, mask)) in
            self.bootstrap_key_parts.iter().zip(mask.chunks(KEY_BITS_PER_BOOTSTRAP_PART)).enumerate()
        {
            blind_rotate_assign(
                &PartialBlindRotation { mask, body: if index == 0 { modulus_switched.body() } else { 0 } },
                &mut lookup_table,
                key,
            );
        }
        let mut extracted =
            LweCiphertext::new(0u64, LweSize(POLYNOMIAL_SIZE + 1), CiphertextModulus::new_native());
        extract_lwe_sample_from_glwe_ciphertext(&lookup_table, &mut extracted, MonomialDegree(0));
        LweSample(extracted.as_ref().iter().copied().map(round_to_high_word).collect())
    }
}

/// The portion of a blind rotation that one part of the bootstrap key performs.
struct PartialBlindRotation<'a> {
    mask: &'a [usize],
    body: usize,
}

impl ModulusSwitchedLweCiphertext<usize> for PartialBlindRotation<'_> {
    fn log_modulus(&self) -> CiphertextModulusLog {
        POLYNOMIAL_DEGREE.to_blind_rotation_input_modulus_log()
    }

    fn lwe_dimension(&self) -> LweDimension {
        LweDimension(self.mask.len())
    }

    fn body(&self) -> usize {
        self.body
    }

    fn mask(&self) -> impl ExactSizeIterator<Item = usize> + '_ {
        self.mask.iter().copied()
    }
}

fn to_torus(phase: f64) -> u64 {
    (phase * 2f64.powi(64)) as i128 as u64
}

fn round_to_high_word(word: u64) -> u32 {
    (word.wrapping_add(1 << 31) >> 32) as u32
}
