//! RNS polynomials: one *limb* of residues for each prime in a prefix of the modulus chain.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicU32, Ordering};

use zeroize::Zeroize;

use super::buffer::Buffer;
use super::context::Context;
use super::simd::{add, add_products, all_below, set_products};
use crate::error::Error;

/// Marks a polynomial in the coefficient domain.
#[derive(Clone, PartialEq)]
pub enum Coefficients {}

/// Marks a polynomial in the NTT domain, in Montgomery form (times 2^32). Products are pointwise.
#[derive(Clone, PartialEq)]
pub enum Ntt {}

/// A polynomial, in the form `F`. It may hold a secret, so it has no `Debug`.
#[derive(Clone, PartialEq)]
pub struct Poly<F> {
    buffer: Buffer,
    degree: usize,
    form: PhantomData<F>,
}

impl<F> Poly<F> {
    /// Returns a polynomial with stale residues, which the caller must overwrite.
    pub(crate) fn uninitialised(context: &Context, level: usize) -> Self {
        Self {
            buffer: Buffer::from_pool(context.degree() * level),
            degree: context.degree(),
            form: PhantomData,
        }
    }

    pub(crate) fn zero(context: &Context, level: usize) -> Self {
        Self::build(context, level, |_, limb| limb.fill(0))
    }

    /// Builds a polynomial from untrusted residues. `read` overwrites the limb of each index.
    pub fn from_limbs(
        context: &Context,
        level: usize,
        read: impl Fn(usize, &mut [u32]) + Sync,
    ) -> Result<Self, Error> {
        let exceeded_prime = AtomicU32::new(0);
        let poly = Self::build(context, level, |index, limb| {
            read(index, limb);
            let prime = context.moduli[index].value;
            if !all_below(limb, prime) {
                exceeded_prime.store(prime, Ordering::Relaxed);
            }
        });
        match exceeded_prime.into_inner() {
            0 => Ok(poly),
            prime => Err(Error::UnreducedResidue { prime }),
        }
    }

    /// The number of limbs.
    pub fn level(&self) -> usize {
        self.residues().len() / self.degree
    }

    /// All limbs, one after another.
    pub fn residues(&self) -> &[u32] {
        self.buffer.words()
    }

    pub(crate) fn limb(&self, index: usize) -> &[u32] {
        &self.residues()[index * self.degree..][..self.degree]
    }

    pub(crate) fn limbs_mut(&mut self) -> std::slice::ChunksExactMut<'_, u32> {
        self.buffer.words_mut().chunks_exact_mut(self.degree)
    }

    /// Builds a polynomial with one task per limb. `fill` must overwrite its limb.
    pub(crate) fn build(context: &Context, level: usize, fill: impl Fn(usize, &mut [u32]) + Sync) -> Self {
        let mut poly = Self::uninitialised(context, level);
        for_each(poly.limbs_mut().collect(), fill);
        poly
    }

    /// Adds a polynomial of the same or a higher level.
    pub(crate) fn add(&mut self, context: &Context, other: &Self) {
        for (index, limb) in self.limbs_mut().enumerate() {
            add(context.moduli[index], limb, other.limb(index));
        }
    }
}

impl Poly<Ntt> {
    /// Computes the NTT of the coefficients `sum(digit[i] * 2^shift) - offset`, without branching on them.
    pub(crate) fn from_digits(
        context: &Context,
        level: usize,
        digits: &[(&[u32], u32)],
        offset: u64,
    ) -> Self {
        Self::build(context, level, |index, limb| {
            let modulus = context.moduli[index];
            let weight = |shift: u32| modulus.to_montgomery(modulus.to_montgomery(1 << shift));
            let terms: Vec<_> = digits.iter().map(|&(digit, shift)| (digit, weight(shift))).collect();
            let offset = (offset % u64::from(modulus.value)) as u32;
            set_products(modulus, limb, &terms, modulus.to_montgomery(modulus.neg(offset)));
            context.ntt_tables[index].forward(limb);
        })
    }

    pub(crate) fn to_coefficients(&self, context: &Context, level: usize) -> Poly<Coefficients> {
        Poly::build(context, level, |index, limb| {
            let terms = [(self.limb(index), context.degree_inverses[index])];
            set_products(context.moduli[index], limb, &terms, 0);
            context.ntt_tables[index].inverse(limb);
        })
    }

    /// `self += a * b`.
    pub(crate) fn add_product(&mut self, context: &Context, a: &Self, b: &Self) {
        for_each(self.limbs_mut().collect(), |index, limb| {
            add_products(context.moduli[index], limb, &[(a.limb(index), b.limb(index))], 0);
        });
    }

    /// `self += other * factor(limb)`, on the limbs that both have.
    pub(crate) fn add_multiple(&mut self, context: &Context, other: &Self, factor: impl Fn(usize) -> u32) {
        for (index, limb) in self.limbs_mut().enumerate().take(other.level()) {
            let modulus = context.moduli[index];
            match factor(index) {
                0 => {}
                factor => {
                    add_products(modulus, limb, &[(other.limb(index), modulus.to_montgomery(factor))], 0)
                }
            }
        }
    }
}

impl<F> Zeroize for Poly<F> {
    fn zeroize(&mut self) {
        bytemuck::cast_slice_mut::<_, u64>(self.buffer.words_mut()).zeroize();
    }
}

/// Runs `task` on each item and its index: over rayon's threads with the `parallel` feature.
pub(crate) fn for_each<T: Send>(items: Vec<T>, task: impl Fn(usize, T) + Sync) {
    #[cfg(feature = "parallel")]
    use rayon::prelude::*;
    #[cfg(feature = "parallel")]
    let items = items.into_par_iter().with_max_len(1);
    #[cfg(not(feature = "parallel"))]
    let items = items.into_iter();
    items.enumerate().for_each(|(index, item)| task(index, item));
}

/// Builds `count` pairs of polynomials with one task per limb index. `fill` must overwrite that limb of each.
pub(crate) fn build_pairs(
    context: &Context,
    level: usize,
    count: usize,
    fill: impl Fn(usize, Vec<[&mut [u32]; 2]>) + Sync,
) -> Vec<[Poly<Ntt>; 2]> {
    let mut pairs: Vec<_> =
        (0..count).map(|_| [(); 2].map(|()| Poly::uninitialised(context, level))).collect();
    let mut limbs_by_index: Vec<_> = (0..level).map(|_| Vec::with_capacity(count)).collect();
    for [body, mask] in &mut pairs {
        for (task_limbs, limbs) in limbs_by_index.iter_mut().zip(body.limbs_mut().zip(mask.limbs_mut())) {
            task_limbs.push(limbs.into());
        }
    }
    for_each(limbs_by_index, fill);
    pairs
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    const DEGREE: usize = 64;
    const CHAIN: [u32; 2] = [1_073_479_681, 1_072_496_641];

    proptest! {
            #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

            #[test]
            fn products_match_the_schoolbook_negacyclic_product(
                a in prop::collection::vec(0..1u32 << 30, DEGREE),
                b in prop::collection::vec(0..1u32 << 30, DEGREE),
            ) {
                let context = Context::new(DEGREE, &CHAIN).unwrap();
                let mut expected = [0i128; DEGREE];
                for (i, j) in (0..DEGREE).flat_map(|i| (0..DEGREE).map(move |j| (i, j))) {
                    let sign = if i + j < DEGREE { 1 } else { -1 };
                    expected[(i + j) % DEGREE] += sign * (i128::from(a[i]) - 7) * i128::from(b[j]);
                }
                let mut product = Poly::zero(&context, 2);
                let left = Poly::from_digits(&context, 2, &[(&a, 0)], 7);
    let right = Poly::from_digits(&context, 2, &[(&b, 0)], 0);
    product.add_product(&context, &left, &right);
                let product = product.to_coefficients(&context, 2);
                for (index, modulus) in CHAIN.into_iter().enumerate() {
                    prop_assert_eq!(product.limb(index), expected.map(|x| x.rem_euclid(modulus.into()) as u32));
                }
            }
        }

    #[test]
    fn from_limbs_rejects_a_residue_equal_to_its_prime() {
        let context = Context::new(DEGREE, &CHAIN).unwrap();
        assert!(Poly::<Ntt>::from_limbs(&context, 1, |_, limb| limb.fill(CHAIN[0] - 1)).is_ok());
        assert_eq!(
            Poly::<Ntt>::from_limbs(&context, 1, |_, limb| {
                limb.fill(0);
                limb[9] = CHAIN[0];
            })
            .err(),
            Some(Error::UnreducedResidue { prime: CHAIN[0] })
        );
    }
}
