//! The inner loops over one limb, generic over [`Lanes`]. None branches on the data.

use bytemuck::{Zeroable, cast_slice, cast_slice_mut};
use pulp::cast;

use super::lanes::{Kernel, Lanes, dispatch};
use super::montgomery::{MAX_UNREDUCED_TERMS, VectorModulus};
use crate::ring::modulus::Modulus;
use crate::ring::ntt::GaloisPermutation;

/// The number of residues that are permuted at a time, chosen to fit the L1 cache.
const BLOCK_LENGTH: usize = 1024;

/// The right-hand side of a product: a limb, or one constant for all residues.
pub(crate) trait Factor: Copy {
    fn load_vectors<S: Lanes>(self, simd: S, index: usize) -> [S::u32s; 4];
}

impl Factor for &[u32] {
    #[inline(always)]
    fn load_vectors<S: Lanes>(self, _: S, index: usize) -> [S::u32s; 4] {
        load::<S, 4>(self, index)
    }
}

impl Factor for u32 {
    #[inline(always)]
    fn load_vectors<S: Lanes>(self, simd: S, _: usize) -> [S::u32s; 4] {
        [simd.splat_u32s(self); 4]
    }
}

/// `out += constant + sum(a * b) / 2^32`. Each `a` is below 2^30, and everything else below the prime.
pub(crate) fn add_products<F: Factor>(
    modulus: Modulus,
    out: &mut [u32],
    terms: &[(&[u32], F)],
    constant: u32,
) {
    dispatch(ProductsKernel { modulus, out, terms, constant, mode: AccumulateMode::Accumulate });
}

/// Like [`add_products`], but overwrites `out`.
pub(crate) fn set_products<F: Factor>(
    modulus: Modulus,
    out: &mut [u32],
    terms: &[(&[u32], F)],
    constant: u32,
) {
    dispatch(ProductsKernel { modulus, out, terms, constant, mode: AccumulateMode::Overwrite });
}

/// Like [`set_products`], with `out * factor` as an additional term.
pub(crate) fn scale_and_add_products(
    modulus: Modulus,
    out: &mut [u32],
    factor: u32,
    terms: &[(&[u32], u32)],
    constant: u32,
) {
    dispatch(ProductsKernel {
        modulus,
        out,
        terms,
        constant,
        mode: AccumulateMode::ScaleAndAccumulate(factor),
    });
}

/// How the previous contents of the output enter the result.
#[derive(Debug, Clone, Copy)]
enum AccumulateMode {
    Overwrite,
    Accumulate,
    ScaleAndAccumulate(u32),
}

struct ProductsKernel<'a, F> {
    modulus: Modulus,
    out: &'a mut [u32],
    terms: &'a [(&'a [u32], F)],
    constant: u32,
    mode: AccumulateMode,
}

impl<F: Factor> Kernel for ProductsKernel<'_, F> {
    #[inline(always)]
    fn run<S: Lanes>(self, simd: S) {
        let Self { modulus, out, terms, constant, mode } = self;
        let vector_modulus = VectorModulus::new(simd, modulus);
        let start = [simd.splat_u64s(modulus.to_montgomery(constant).into()); 2];
        for (index, out) in cast_slice_mut::<_, [S::u32s; 4]>(out).iter_mut().enumerate() {
            let mut sums = [start; 4];
            let mut count = 0;
            if let AccumulateMode::ScaleAndAccumulate(factor) = mode {
                vector_modulus.add_products(&mut sums, *out, factor.load_vectors(simd, index));
                count += 1;
            }
            for &(a, b) in terms {
                vector_modulus.reduce_lazily(&mut sums, count);
                vector_modulus.add_products(&mut sums, load::<S, 4>(a, index), b.load_vectors(simd, index));
                count += 1;
            }
            let sums = vector_modulus.reduce(sums, count);
            *out = if let AccumulateMode::Accumulate = mode { vector_modulus.add(*out, sums) } else { sums };
        }
    }
}

/// What [`set_pair_products`] adds its result to.
#[derive(Clone, Copy)]
pub(crate) enum Addend<'a> {
    Zero,
    /// The previous contents of the output.
    Output,
    Other([&'a [u32]; 2]),
}

/// One limb that multiplies both of a pair: a plaintext and a ciphertext, or a digit and its key.
pub(crate) type PairTerm<'a> = (&'a [u32], [&'a [u32]; 2]);

/// `out = addend + permutation(sum(a * [b, c]) / 2^32 + [body, 0])`, for one term or more.
pub(crate) fn set_pair_products(
    modulus: Modulus,
    mut out: [&mut [u32]; 2],
    mut addend: Addend,
    terms: &[PairTerm],
    mut body: Option<&[u32]>,
    permutation: Option<&GaloisPermutation>,
) {
    // The hardware prefetcher tracks only a few memory streams at once.
    for terms in terms.chunks(MAX_UNREDUCED_TERMS) {
        let out = out.each_mut().map(|limb| &mut **limb);
        let body = body.take();
        dispatch(PairProductsKernel { modulus, out, addend, terms, body, permutation });
        addend = Addend::Output;
    }
}

struct PairProductsKernel<'a> {
    modulus: Modulus,
    out: [&'a mut [u32]; 2],
    addend: Addend<'a>,
    terms: &'a [PairTerm<'a>],
    body: Option<&'a [u32]>,
    permutation: Option<&'a GaloisPermutation>,
}

impl Kernel for PairProductsKernel<'_> {
    #[inline(always)]
    fn run<S: Lanes>(self, simd: S) {
        let Self { modulus, out, addend, terms, body, permutation } = self;
        let vector_modulus = VectorModulus::new(simd, modulus);
        let length = BLOCK_LENGTH.min(out[0].len());
        let mut block = [[0; BLOCK_LENGTH]; 2];
        for start in (0..out[0].len()).step_by(length) {
            let mut sums = block.each_mut().map(|side| &mut side[..length]);
            match terms.len() {
                1 => vector_modulus.compute_pair_sums::<1>(&mut sums, terms, start),
                2 => vector_modulus.compute_pair_sums::<2>(&mut sums, terms, start),
                3 => vector_modulus.compute_pair_sums::<3>(&mut sums, terms, start),
                _ => vector_modulus.compute_pair_sums::<4>(&mut sums, terms, start),
            }
            if let Some(body) = body {
                AddKernel(modulus, sums[0], &body[start..][..length]).run(simd);
            }
            let target_start = permutation
                .map_or(start, |permutation| usize::from(permutation.targets[start]) / length * length);
            let sources = permutation.map(|permutation| &permutation.sources[target_start..][..length]);
            for (side, sums) in sums.into_iter().enumerate() {
                let out = &mut out[side][target_start..][..length];
                match addend {
                    Addend::Zero => vector_modulus.store_permuted(out, sums, sources, |sum, _, _| sum),
                    Addend::Output => vector_modulus.store_permuted(
                        out,
                        sums,
                        sources,
                        #[inline(always)]
                        |sum, previous, _| vector_modulus.add(sum, previous),
                    ),
                    Addend::Other(addend) => {
                        let addend = cast_slice::<_, [S::u32s; 1]>(&addend[side][target_start..][..length]);
                        vector_modulus.store_permuted(
                            out,
                            sums,
                            sources,
                            #[inline(always)]
                            |sum, _, index| vector_modulus.add(sum, addend[index]),
                        );
                    }
                }
            }
        }
    }
}

/// `out += other`, a limb or a constant.
pub(crate) fn add(modulus: Modulus, out: &mut [u32], other: impl Factor) {
    dispatch(AddKernel(modulus, out, other));
}

struct AddKernel<'a, F>(Modulus, &'a mut [u32], F);

impl<F: Factor> Kernel for AddKernel<'_, F> {
    #[inline(always)]
    fn run<S: Lanes>(self, simd: S) {
        let vector_modulus = VectorModulus::new(simd, self.0);
        for (index, out) in cast_slice_mut::<_, [S::u32s; 4]>(self.1).iter_mut().enumerate() {
            *out = vector_modulus.add(*out, self.2.load_vectors(simd, index));
        }
    }
}

/// Whether every residue is below `bound`. For public values only.
pub(crate) fn all_below(limb: &[u32], bound: u32) -> bool {
    struct MaximumKernel<'a>(&'a [u32], &'a mut u32);
    impl Kernel for MaximumKernel<'_> {
        #[inline(always)]
        fn run<S: Lanes>(self, _: S) {
            *self.1 = self.0.iter().fold(0, |maximum, &residue| residue.max(maximum));
        }
    }
    let mut maximum = 0;
    dispatch(MaximumKernel(limb, &mut maximum));
    maximum < bound
}

/// Loads the `index`th group of `COUNT` vectors.
#[inline(always)]
fn load<S: Lanes, const COUNT: usize>(limb: &[u32], index: usize) -> [S::u32s; COUNT] {
    let width = COUNT * S::U32_LANES;
    *cast_slice(&limb[index * width..(index + 1) * width]).first_chunk().expect("that many vectors")
}

impl<S: Lanes> VectorModulus<S> {
    /// Computes the reduced sums of `TERMS` terms, reading from residue `start`.
    #[inline(always)]
    fn compute_pair_sums<const TERMS: usize>(
        self,
        [body, mask]: &mut [&mut [u32]; 2],
        terms: &[PairTerm],
        start: usize,
    ) {
        let body = cast_slice_mut::<_, [S::u32s; 2]>(body);
        let mask = cast_slice_mut::<_, [S::u32s; 2]>(mask);
        // Slicing to a common length here removes the bounds checks from the loop.
        let count = body.len().min(mask.len());
        let mut limbs = [[&[] as &[[S::u32s; 2]]; 3]; TERMS];
        for (limbs, &(a, [b, c])) in limbs.iter_mut().zip(&terms[..TERMS]) {
            for (limb, words) in limbs.iter_mut().zip([a, b, c]) {
                *limb = &cast_slice(&words[start..])[..count];
            }
        }
        for index in 0..count {
            let mut sums = [[S::u64s::zeroed(); 2]; 4];
            for [a, b, c] in limbs {
                self.add_products(&mut sums, cast([a[index]; 2]), cast([b[index], c[index]]));
            }
            [body[index], mask[index]] = cast(self.reduce(sums, TERMS));
        }
    }

    /// Computes `out = combine(sums permuted by sources, out, index)`, one vector at a time.
    #[inline(always)]
    fn store_permuted(
        self,
        out: &mut [u32],
        sums: &[u32],
        sources: Option<&[u32]>,
        combine: impl Fn([S::u32s; 1], [S::u32s; 1], usize) -> [S::u32s; 1],
    ) {
        let out = cast_slice_mut::<_, [S::u32s; 1]>(out);
        let sums = cast_slice::<_, S::u32s>(sums);
        let Some(sources) = sources else {
            for (index, (out, &sum)) in out.iter_mut().zip(sums).enumerate() {
                *out = combine([sum], *out, index);
            }
            return;
        };
        for (index, (out, sources)) in out.iter_mut().zip(sources.chunks_exact(S::U32_LANES)).enumerate() {
            let sum = sums[(sources[0] as usize / S::U32_LANES) & (sums.len() - 1)];
            *out = combine([self.simd.shuffle(sum, cast_slice(sources)[0])], *out, index);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use pulp::Scalar128b;

    const Q: u32 = 1_073_479_681;
    const LENGTH: usize = 128;

    fn arbitrary_limb(bound: u32) -> impl Strategy<Value = Vec<u32>> {
        let mixed = prop::collection::vec(prop_oneof![Just(0), Just(bound - 1), 0..bound], LENGTH);
        prop_oneof![mixed, Just(vec![bound - 1; LENGTH])]
    }

    fn arbitrary_mode() -> impl Strategy<Value = AccumulateMode> {
        prop_oneof![
            Just(AccumulateMode::Overwrite),
            Just(AccumulateMode::Accumulate),
            (Q - 9..Q).prop_map(AccumulateMode::ScaleAndAccumulate)
        ]
    }

    /// Computes `addend + sum(a * b) / 2^32` modulo `Q`, in 128-bit integers.
    fn compute_expected(factors: impl Iterator<Item = [u32; 2]>, addend: u32) -> u32 {
        let radix_inverse = u128::from(Modulus::new(Q).invert(Modulus::new(Q).to_montgomery(1)));
        let sum: u128 = factors.map(|[a, b]| u128::from(a) * u128::from(b)).sum();
        ((sum * radix_inverse + u128::from(addend)) % u128::from(Q)) as u32
    }

    fn run_kernel(kernel: impl Kernel, is_portable: bool) {
        if is_portable { kernel.run(Scalar128b) } else { dispatch(kernel) }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn products_match_integer_arithmetic(
            initial in arbitrary_limb(Q),
            terms in prop::collection::vec((arbitrary_limb(1 << 30), arbitrary_limb(Q)), 0..40),
            constant in prop_oneof![Just(Q - 1), 0..Q],
            mode in arbitrary_mode(),
            is_portable: bool,
        ) {
            let modulus = Modulus::new(Q);
            let mut out = initial.clone();
            let limbs: Vec<_> = terms.iter().map(|(a, b)| (&a[..], &b[..])).collect();
            run_kernel(ProductsKernel { modulus, out: &mut out, terms: &limbs, constant, mode }, is_portable);
            let initial_factor = match mode {
                AccumulateMode::Overwrite => 0,
                AccumulateMode::Accumulate => modulus.to_montgomery(1),
                AccumulateMode::ScaleAndAccumulate(factor) => factor,
            };
            for (index, actual) in out.into_iter().enumerate() {
                let factors = terms.iter().map(|(a, b)| [a[index], b[index]]);
                let expected = compute_expected(factors.chain([[initial[index], initial_factor]]), constant);
                prop_assert_eq!(actual, expected);
            }
        }

        #[test]
        fn permuted_pair_products_match_integer_arithmetic(
            [addend, body] in [arbitrary_limb(Q), arbitrary_limb(Q)],
            terms in prop::collection::vec(
                (arbitrary_limb(1 << 30), [arbitrary_limb(Q), arbitrary_limb(Q)]),
                1..=MAX_UNREDUCED_TERMS,
            ),
            steps in 0..LENGTH / 2,
            is_portable: bool,
        ) {
            let mut out = [vec![0; LENGTH], vec![0; LENGTH]];
            let permutation = GaloisPermutation::new(LENGTH, steps);
            let limbs: Vec<_> = terms.iter().map(|(a, [b, c])| (&a[..], [&b[..], &c[..]])).collect();
            let kernel = PairProductsKernel {
                modulus: Modulus::new(Q),
                out: out.each_mut().map(Vec::as_mut_slice),
                addend: Addend::Other([&addend, &addend]),
                terms: &limbs,
                body: Some(&body),
                permutation: Some(&permutation),
            };
            run_kernel(kernel, is_portable);
            for (side, index) in (0..2).flat_map(|side| (0..LENGTH).map(move |index| (side, index))) {
                let source = permutation.sources[index] as usize;
                let offset = addend[index] + if side == 0 { body[source] } else { 0 };
                let factors = terms.iter().map(|(a, pair)| [a[source], pair[side][source]]);
                prop_assert_eq!(out[side][index], compute_expected(factors, offset));
            }
        }
    }
}
