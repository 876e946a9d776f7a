//! Hybrid key switching, with double hoisting.
//!
//! A key switch (Han and Ki, "Better Bootstrapping for Approximate Homomorphic Encryption", 2020) has three steps:
//!
//! 1. **ModUp** splits the mask into digits, and converts each from its own primes to the extended basis `QP`.
//! 2. The **inner product** of the digits with the key gives the result multiplied by the special primes `P`.
//! 3. **ModDown** divides by `P`.
//!
//! *Hoisting* (Halevi and Shoup, "Faster Homomorphic Linear Transformations in HElib", 2018) shares step 1 among all
//! rotations of one ciphertext. *Double hoisting* (Bossuat, Mouchet, Troncoso-Pastoriza and Hubaux, "Efficient
//! Bootstrapping for Approximate Homomorphic Encryption with Non-Sparse Keys", 2021) also defers step 3: results stay
//! in an [`ExtendedCiphertext`] through plaintext products and sums, and one division performs ModDown and the rescale.
//!
//! With `l` primes, `k` special primes and `d` digits, ModUp costs `d (l + k)` NTTs, plus `l + k` if its input is the
//! result of another key switch, and ModDown costs `2 (l + k)`. For example, `w1 * rot(x, 1) + w2 * rot(x, 2) +
//! w3 * rot(x, 3)` with `l = 4`, `k = 2` and `d = 2` takes `3 * (12 + 12) = 72` NTTs as separate rotations,
//! `12 + 3 * 12 = 48` with hoisting, and `12 + 12 = 24` with double hoisting.

use std::ops::Range;

use crate::ciphertext::{Ciphertext, DegreeTwoCiphertext, assert_same_scale};
use crate::encoding::Plaintext;
use crate::keys::SwitchingKey;
use crate::parameters::{KeySpec, KeySwitchKind};
use crate::ring::poly::{build_pairs, for_each};
use crate::ring::rns::RnsDecomposition;
use crate::ring::simd::{Addend, add_products, set_pair_products, set_products};
use crate::ring::{Context, Ntt, Poly};

/// A ciphertext multiplied by the special primes `P` above its level, in basis `QP`.
pub struct ExtendedCiphertext {
    /// The ciphertext over all primes of `QP`. Its scale includes `P`.
    extended: Ciphertext,
    /// The number of primes in `Q`.
    level: usize,
    /// The remaining limbs are uninitialised and represent zero, as the special limbs of a multiple of `P` do.
    initialised_limb_count: usize,
}

impl Ciphertext {
    /// Drops to `level` and multiplies by `P`, which needs no basis conversion.
    pub(crate) fn extend_basis(
        &self,
        context: &Context,
        level: usize,
        special_prime_count: usize,
    ) -> ExtendedCiphertext {
        let mut result = ExtendedCiphertext::zero(context, level, special_prime_count, self.scale);
        for_each(result.extended.limb_pairs_mut().take(level).collect(), |index, pair| {
            let modulus = context.moduli[index];
            let factor =
                modulus.to_montgomery(context.product_modulo(index, level..level + special_prime_count));
            for (out, poly) in pair.into_iter().zip(&self.polys) {
                set_products(modulus, out, &[(poly.limb(index), factor)], 0);
            }
        });
        ExtendedCiphertext { initialised_limb_count: level, ..result }
    }
}

impl DegreeTwoCiphertext {
    /// Switches the quadratic term to the secret and adds the linear terms. ModDown is left to the caller.
    pub(crate) fn relinearise(&self, context: &Context, key: &SwitchingKey) -> ExtendedCiphertext {
        let spec = key.spec;
        assert_eq!(spec.kind, KeySwitchKind::Relinearisation);
        assert_eq!(spec.level, self.linear.level());
        let decomposition = RnsDecomposition::from_digits(context, &self.quadratic, spec);
        let mut pairs = build_pairs(context, spec.extended_level(), 1, |index, mut outputs| {
            let modulus = context.moduli[index];
            let mut out = outputs.remove(0);
            let write_input_limb = |out: &mut [u32]| out.copy_from_slice(self.quadratic.limb(index));
            let digits = mod_up(context, spec, &decomposition, index, Some(write_input_limb));
            let terms = key.inner_product_terms(&digits, index);
            set_pair_products(modulus, reborrow(&mut out), Addend::Zero, &terms, None, None);
            let factor = modulus.to_montgomery(context.product_modulo(index, spec.special_primes()));
            for (out, poly) in out.into_iter().zip(&self.linear.polys).filter(|_| index < spec.level) {
                add_products(modulus, out, &[(poly.limb(index), factor)], 0);
            }
        });
        let scale = self.linear.scale * context.modulus(spec.special_primes());
        ExtendedCiphertext::from_polys(pairs.remove(0), scale, spec)
    }
}

impl ExtendedCiphertext {
    /// Creates a zero without initialising any limb. `scale` excludes `P`.
    pub(crate) fn zero(context: &Context, level: usize, special_prime_count: usize, scale: f64) -> Self {
        let polys = [(); 2].map(|()| Poly::uninitialised(context, level + special_prime_count));
        let scale = scale * context.modulus(level..level + special_prime_count);
        Self { extended: Ciphertext { polys, scale }, level, initialised_limb_count: 0 }
    }

    fn from_polys(polys: [Poly<Ntt>; 2], scale: f64, spec: KeySpec) -> Self {
        Self {
            extended: Ciphertext { polys, scale },
            level: spec.level,
            initialised_limb_count: spec.extended_level(),
        }
    }

    /// Adds `sum(ciphertext * plaintext)`, for plaintexts in basis `QP`.
    pub(crate) fn multiply_accumulate(&mut self, context: &Context, terms: &[(&Self, &Plaintext)]) {
        for (ciphertext, plaintext) in terms {
            assert_same_scale(self.extended.scale, ciphertext.extended.scale * plaintext.scale);
        }
        let previous_limb_count = self.initialised_limb_count;
        let term_limb_count =
            terms.iter().map(|(ciphertext, _)| ciphertext.initialised_limb_count).fold(0, usize::max);
        for_each(self.extended.limb_pairs_mut().take(term_limb_count).collect(), |index, out| {
            let limb_terms: Vec<_> = terms
                .iter()
                .filter_map(|(ciphertext, plaintext)| {
                    Some((plaintext.poly.limb(index), ciphertext.limb_pair(index)?))
                })
                .collect();
            let addend = if index < previous_limb_count { Addend::Output } else { Addend::Zero };
            set_pair_products(context.moduli[index], out, addend, &limb_terms, None, None);
        });
        self.initialised_limb_count = previous_limb_count.max(term_limb_count);
    }

    /// Double-hoisted rotation. Returns one result per key or, given an `addend`, only their sum with it.
    ///
    /// It applies ModDown to the mask alone, and decomposes that once for all `keys`; the body stays in basis `QP`.
    /// The Galois permutation follows the inner product with each key.
    pub(crate) fn rotate_hoisted(
        &self,
        context: &Context,
        keys: &[&SwitchingKey],
        addend: Option<&Self>,
    ) -> Vec<Self> {
        let spec = get_common_spec(keys);
        assert_eq!(spec.special_primes(), self.special_primes());
        assert!(self.initialised_limb_count > 0, "an accumulator with no terms cannot be rotated");
        if let Some(addend) = addend {
            assert_same_scale(self.extended.scale, addend.extended.scale);
        }
        let mask = &self.extended.polys[1];
        let is_multiple = self.initialised_limb_count == self.level;
        let decomposition = RnsDecomposition::from_quotient_digits(context, mask, spec, is_multiple);
        let output_count = if addend.is_some() { 1 } else { keys.len() };
        let pairs = build_pairs(context, spec.extended_level(), output_count, |index, mut outputs| {
            let modulus = context.moduli[index];
            let write_input_limb = |out: &mut [u32]| {
                let inverse =
                    modulus.to_montgomery(context.inverse_product_modulo(index, spec.special_primes()));
                set_products(modulus, out, &[(mask.limb(index), inverse)], 0);
            };
            let digits =
                mod_up(context, spec, &decomposition, index, is_multiple.then_some(write_input_limb));
            let initial_addend =
                addend.and_then(|addend| addend.limb_pair(index)).map_or(Addend::Zero, Addend::Other);
            let body = self.limb_pair(index).map(|[body, _]| body);
            for (key_index, key) in keys.iter().enumerate() {
                let out = reborrow(&mut outputs[key_index % output_count]);
                let addend = if key_index < output_count { initial_addend } else { Addend::Output };
                let terms = key.inner_product_terms(&digits, index);
                set_pair_products(modulus, out, addend, &terms, body, key.permutation.as_ref());
            }
        });
        pairs.into_iter().map(|polys| Self::from_polys(polys, self.extended.scale, spec)).collect()
    }

    /// Divides the result of a key switch by `P`.
    pub(crate) fn mod_down(&self, context: &Context) -> Ciphertext {
        assert_eq!(self.initialised_limb_count, self.extended.level());
        self.extended.rescale(context, self.level)
    }

    /// Divides by `P` and by the last prime of `Q`.
    pub(crate) fn mod_down_and_rescale(mut self, context: &Context) -> Ciphertext {
        self.extended
            .limb_pairs_mut()
            .skip(self.initialised_limb_count)
            .flatten()
            .for_each(|limb| limb.fill(0));
        self.extended.rescale(context, self.level - 1)
    }

    fn limb_pair(&self, index: usize) -> Option<[&[u32]; 2]> {
        (index < self.initialised_limb_count)
            .then(|| self.extended.polys.each_ref().map(|poly| poly.limb(index)))
    }

    fn special_primes(&self) -> Range<usize> {
        self.level..self.extended.level()
    }
}

fn reborrow<'a>(pair: &'a mut [&mut [u32]; 2]) -> [&'a mut [u32]; 2] {
    pair.each_mut().map(|limb| &mut **limb)
}

fn get_common_spec(keys: &[&SwitchingKey]) -> KeySpec {
    let common = keys[0].spec;
    for SwitchingKey { spec, .. } in keys {
        assert!(
            spec.kind != KeySwitchKind::Relinearisation && *spec == KeySpec { kind: spec.kind, ..common },
            "{spec:?} cannot be hoisted with {common:?}"
        );
    }
    common
}

/// ModUp to one prime: limb `d` of the result is digit `d` modulo the prime at `index`, in the NTT domain.
///
/// Modulo one of its own primes, a digit equals the input. If given, `write_input_limb` supplies it and saves an NTT.
fn mod_up(
    context: &Context,
    spec: KeySpec,
    decomposition: &RnsDecomposition,
    index: usize,
    write_input_limb: Option<impl Fn(&mut [u32]) + Sync>,
) -> Poly<Ntt> {
    Poly::build(context, spec.digits().len(), |digit, out| {
        let digit_primes = spec.digit_containing(digit * spec.digit_width);
        match &write_input_limb {
            Some(write_input_limb) if digit_primes.contains(&index) => write_input_limb(out),
            _ => decomposition.convert_basis(context, &[(digit_primes, 1)], index, out),
        }
    })
}
