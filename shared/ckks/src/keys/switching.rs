//! Switching keys, in their transmitted and expanded forms.

use crate::parameters::{KeySpec, KeySwitchKind};
use crate::ring::ntt::GaloisPermutation;
use crate::ring::simd::PairTerm;
use crate::ring::{Context, Ntt, Poly};
use crate::sampling::Seed;

/// A switching key as it is transmitted, with its masks replaced by a seed.
pub struct SeededKey {
    /// Expands to one mask for each digit.
    pub seed: Seed,
    /// One body for each digit.
    pub bodies: Vec<Poly<Ntt>>,
}

impl SeededKey {
    /// Expands the masks, and precomputes the Galois permutation of a rotation key.
    pub fn expand(self, context: &Context, spec: KeySpec) -> SwitchingKey {
        assert_eq!(self.bodies.len(), spec.digits().len());
        let with_mask = |(digit, body)| [body, self.seed.expand(context, spec.extended_level(), digit)];
        let permutation = match spec.kind {
            KeySwitchKind::Relinearisation | KeySwitchKind::RingSwitch => None,
            KeySwitchKind::Rotation(steps) => Some(GaloisPermutation::new(context.degree(), steps)),
        };
        SwitchingKey {
            spec,
            digits: self.bodies.into_iter().enumerate().map(with_mask).collect(),
            permutation,
        }
    }
}

/// A relinearisation, rotation or ring-switching key.
pub struct SwitchingKey {
    pub(crate) spec: KeySpec,
    pub(crate) digits: Vec<[Poly<Ntt>; 2]>,
    /// The permutation that follows the key switch, if this is a rotation key.
    pub(crate) permutation: Option<GaloisPermutation>,
}

impl SwitchingKey {
    /// The key's parameters.
    pub fn spec(&self) -> KeySpec {
        self.spec
    }

    /// Returns the terms of the inner product of `digits` with the key, modulo the prime at `index`.
    pub(crate) fn inner_product_terms<'a>(
        &'a self,
        digits: &'a Poly<Ntt>,
        index: usize,
    ) -> Vec<PairTerm<'a>> {
        let term = |(digit, pair): (usize, &'a [Poly<Ntt>; 2])| {
            (digits.limb(digit), pair.each_ref().map(|poly| poly.limb(index)))
        };
        self.digits.iter().enumerate().map(term).collect()
    }
}
