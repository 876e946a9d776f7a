//! Vector arithmetic modulo one prime. Products accumulate in 64 bits before one Montgomery reduction.

use pulp::cast;

use super::lanes::Lanes;
use crate::ring::modulus::Modulus;

/// A sum of this many products is below `modulus * 2^32`, as Montgomery reduction requires.
pub(crate) const MAX_UNREDUCED_TERMS: usize = 4;

/// The unreduced sums of the even lanes, and of the odd ones.
type WideSums<S> = [<S as pulp::Simd>::u64s; 2];

#[derive(Clone, Copy)]
pub(crate) struct VectorModulus<S: Lanes> {
    pub simd: S,
    modulus: Modulus,
}

impl<S: Lanes> VectorModulus<S> {
    #[inline(always)]
    pub fn new(simd: S, modulus: Modulus) -> Self {
        Self { simd, modulus }
    }

    /// Reduces each lane from below `2 * bound` to below `bound`.
    #[inline(always)]
    fn subtract_conditionally(self, x: S::u32s, bound: S::u32s) -> S::u32s {
        self.simd.min_u32s(x, self.simd.sub_u32s(x, bound))
    }

    #[inline(always)]
    pub fn add<const COUNT: usize>(self, mut a: [S::u32s; COUNT], b: [S::u32s; COUNT]) -> [S::u32s; COUNT] {
        for (a, b) in a.iter_mut().zip(b) {
            *a = self
                .subtract_conditionally(self.simd.add_u32s(*a, b), self.simd.splat_u32s(self.modulus.value));
        }
        a
    }

    #[inline(always)]
    pub fn add_products(self, sums: &mut [WideSums<S>; 4], a: [S::u32s; 4], b: [S::u32s; 4]) {
        let simd = self.simd;
        for (index, [even, odd]) in sums.iter_mut().enumerate() {
            *even = simd.add_u64s(*even, simd.multiply_even(a[index], b[index]));
            *odd = simd.add_u64s(
                *odd,
                simd.multiply_even(simd.shift_odd_lanes(a[index]), simd.shift_odd_lanes(b[index])),
            );
        }
    }

    /// Reduces sums from below `2 * multiple * modulus * 2^32` to half that bound, using only their high words.
    #[inline(always)]
    fn halve_bound(self, sums: &mut [WideSums<S>; 4], multiple: u64) {
        let bound = cast(self.simd.splat_u64s((multiple * u64::from(self.modulus.value)) << 32));
        for sum in sums.as_flattened_mut() {
            *sum = cast(self.subtract_conditionally(cast(*sum), bound));
        }
    }

    /// Keeps sums below `4 * modulus * 2^32`, and so within 64 bits, before product `term_index` is added.
    #[inline(always)]
    pub fn reduce_lazily(self, sums: &mut [WideSums<S>; 4], term_index: usize) {
        if term_index > 0 && term_index.is_multiple_of(2 * MAX_UNREDUCED_TERMS) {
            self.halve_bound(sums, 2);
        }
    }

    /// Montgomery reduction: divides sums of `term_count` products by 2^32, modulo the prime.
    #[inline(always)]
    pub fn reduce(self, mut sums: [WideSums<S>; 4], term_count: usize) -> [S::u32s; 4] {
        let simd = self.simd;
        if term_count > MAX_UNREDUCED_TERMS {
            self.halve_bound(&mut sums, 2);
            self.halve_bound(&mut sums, 1);
        }
        let modulus = simd.splat_u32s(self.modulus.value);
        let inverse = simd.splat_u32s(self.modulus.negated_inverse);
        for sum in sums.as_flattened_mut() {
            let multiple = simd.multiply_even(cast(*sum), inverse);
            *sum = simd.add_u64s(*sum, simd.multiply_even(cast(multiple), modulus));
        }
        let mut reduced = [modulus; 4];
        for (out, [even, odd]) in reduced.iter_mut().zip(sums) {
            *out = self
                .subtract_conditionally(simd.or_u32s(simd.shift_odd_lanes(cast(even)), cast(odd)), modulus);
        }
        reduced
    }
}
