//! The secret key: encryption, decryption and the generation of switching keys.

use zeroize::Zeroizing;

use super::switching::SeededKey;
use crate::ciphertext::{SeededCiphertext, TrimmedCiphertext};
use crate::encoding::encode;
use crate::error::Error;
use crate::parameters::{KeySpec, KeySwitchKind};
use crate::ring::ntt::GaloisPermutation;
use crate::ring::{Context, Ntt, Poly};
use crate::sampling::{SecretRng, SecretSeed, Seed, SmallPoly};

type SecretPoly = Zeroizing<Poly<Ntt>>;

/// A uniform ternary secret. It is zeroised on drop, and cannot be printed or cloned.
pub struct SecretKey {
    seed: SecretSeed,
    secret: SecretPoly,
    negated: SecretPoly,
    rng: SecretRng,
}

impl SecretKey {
    /// Generates a key from the system's randomness.
    pub fn generate(context: &Context) -> Result<Self, Error> {
        Self::from_seed(context, SecretSeed::generate()?.expose_bytes())
    }

    /// Restores the key with this [`Self::seed`]. The seed determines only the secret; the noise generator is fresh.
    pub fn from_seed(context: &Context, seed: &[u8; 32]) -> Result<Self, Error> {
        let secret = Zeroizing::new(
            SecretRng::from_seed(seed).sample_ternary(context).to_ntt(context, context.prime_count()),
        );
        let mut negated = Zeroizing::new(Poly::zero(context, context.prime_count()));
        negated.add_multiple(context, &secret, |limb| context.moduli[limb].neg(1));
        Ok(Self { seed: SecretSeed((*seed).into()), secret, negated, rng: SecretRng::new()? })
    }

    /// The seed from which [`Self::from_seed`] restores the key. It is as secret as the key.
    pub fn seed(&self) -> &[u8; 32] {
        self.seed.expose_bytes()
    }

    /// Encodes `values` as [`Plaintext::encode`](crate::Plaintext::encode) does, and encrypts them under a fresh
    /// mask.
    pub fn encrypt(
        &mut self,
        context: &Context,
        values: &[f64],
        level: usize,
        scale: f64,
    ) -> Result<SeededCiphertext, Error> {
        let seed = Seed::fresh()?;
        // The noisy plaintext is masked in place, so that no copy of it remains in memory.
        let mut body = encode(context, values, level, scale, Some(&self.rng.sample_noise(context)))?;
        body.add_product(context, &seed.expand(context, level, 0), &self.negated);
        Ok(SeededCiphertext { seed, body })
    }

    /// Generates a relinearisation or rotation key.
    ///
    /// A rotation key switches to the inversely rotated secret. The Galois permutation therefore follows the key
    /// switch, and hoisted rotations need not permute the digits.
    ///
    /// # Panics
    ///
    /// If `spec` describes a ring switch, which needs [`Self::generate_ring_switching_key`].
    pub fn generate_switching_key(&mut self, context: &Context, spec: KeySpec) -> Result<SeededKey, Error> {
        match spec.kind {
            KeySwitchKind::Relinearisation => {
                let mut square = Zeroizing::new(Poly::zero(context, spec.level));
                square.add_product(context, &self.secret, &self.secret);
                Self::generate_gadget_encryption(&mut self.rng, context, spec, &square, &self.negated)
            }
            KeySwitchKind::Rotation(steps) => {
                let inverse_permutation = GaloisPermutation::new(context.degree(), steps).targets;
                let rotated = Zeroizing::new(Poly::build(context, spec.extended_level(), |index, limb| {
                    let source = self.negated.limb(index);
                    limb.iter_mut()
                        .zip(&inverse_permutation)
                        .for_each(|(out, &source_index)| *out = source[usize::from(source_index)]);
                }));
                Self::generate_gadget_encryption(&mut self.rng, context, spec, &self.secret, &rotated)
            }
            KeySwitchKind::RingSwitch => panic!("a ring-switching key needs a target secret"),
        }
    }

    /// Generates a key that switches to the ternary secret of a subring, whose coefficients are `trits[i] - 1`.
    ///
    /// Its security is that of ring degree `trits.len()` at the key's modulus.
    pub fn generate_ring_switching_key(
        &mut self,
        context: &Context,
        spec: KeySpec,
        trits: &[u32],
    ) -> Result<SeededKey, Error> {
        let shifted = Zeroizing::new(Poly::build(context, 1, |_, limb| {
            limb.fill(1);
            limb.iter_mut()
                .step_by(context.degree() / trits.len())
                .zip(trits)
                .for_each(|(out, trit)| *out = 2 - trit);
        }));
        let negated = Zeroizing::new(SmallPoly { shifted, mean: 1 }.to_ntt(context, spec.extended_level()));
        Self::generate_gadget_encryption(&mut self.rng, context, spec, &self.secret, &negated)
    }

    /// Encrypts `P * source` once per digit, restricted to that digit's primes, under the secret `-negated`.
    fn generate_gadget_encryption(
        rng: &mut SecretRng,
        context: &Context,
        spec: KeySpec,
        source: &Poly<Ntt>,
        negated: &Poly<Ntt>,
    ) -> Result<SeededKey, Error> {
        let level = spec.extended_level();
        let seed = Seed::fresh()?;
        let bodies = spec.digits().enumerate().map(|(index, digit)| {
            let mut body = rng.sample_noise(context).to_ntt(context, level);
            body.add_product(context, &seed.expand(context, level, index), negated);
            let gadget = |limb| {
                if digit.contains(&limb) { context.product_modulo(limb, spec.special_primes()) } else { 0 }
            };
            body.add_multiple(context, source, gadget);
            body
        });
        Ok(SeededKey { seed, bodies: bodies.collect() })
    }

    /// Decrypts the real parts of one period of slots.
    ///
    /// They include the noise, and together with the ciphertext they reveal the key (Li and Micciancio, "On the
    /// Security of Homomorphic Encryption on Approximate Numbers", 2021). Round them before disclosing them.
    pub fn decrypt(
        &self,
        context: &Context,
        ciphertext: &TrimmedCiphertext,
        scale: f64,
    ) -> Zeroizing<Vec<f64>> {
        let modulus = context.moduli[0];
        let mut product = Zeroizing::new(Poly::zero(context, 1));
        product.add_product(context, &ciphertext.mask, &self.secret);
        let product = Zeroizing::new(product.to_coefficients(context, 1));
        let stride = context.degree() / ciphertext.body.len();
        let centre = |(&product, &body): (&u32, &u32)| {
            let residue = (product + body).min((product + body).wrapping_sub(modulus.value));
            let above_half = (modulus.half() as i32 - residue as i32) >> 31;
            f64::from(residue as i32 - (modulus.value as i32 & above_half)) / scale
        };
        let phase = product.limb(0).iter().step_by(stride).zip(&ciphertext.body).map(centre);
        context.embedding.evaluate(&Zeroizing::new(phase.collect::<Vec<_>>()))
    }
}
