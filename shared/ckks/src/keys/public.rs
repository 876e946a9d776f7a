//! Public-key encryption.

use zeroize::Zeroizing;

use crate::ciphertext::{Ciphertext, SeededCiphertext};
use crate::encoding::Plaintext;
use crate::ring::Context;
use crate::sampling::SecretRng;

/// An encryption of zero, with which anyone can encrypt for the holder of the secret key.
pub struct PublicKey(Ciphertext);

impl PublicKey {
    /// Takes an encryption of zero from [`SecretKey::encrypt`](crate::SecretKey::encrypt).
    pub fn new(context: &Context, zero: SeededCiphertext) -> Self {
        Self(zero.expand(context, 1.0))
    }

    /// Encrypts at the plaintext's level, which is at most the key's.
    pub fn encrypt(&self, context: &Context, plaintext: &Plaintext, rng: &mut SecretRng) -> Ciphertext {
        let level = plaintext.poly.level();
        let ephemeral_secret = Zeroizing::new(rng.sample_ternary(context).to_ntt(context, level));
        let polys = self.0.polys.each_ref().map(|key| {
            let mut poly = rng.sample_noise(context).to_ntt(context, level);
            poly.add_product(context, key, &ephemeral_secret);
            poly
        });
        let mut ciphertext = Ciphertext { polys, scale: plaintext.scale };
        ciphertext.add_plain(context, plaintext);
        ciphertext
    }
}
