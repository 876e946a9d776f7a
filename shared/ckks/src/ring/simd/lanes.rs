//! The few vector operations that `pulp`'s portable interface lacks, for each instruction set.

use bytemuck::{cast_slice, cast_slice_mut};
use pulp::{Scalar128b, Simd, cast};

/// Vector units multiply 32-bit lanes into 64 bits, half of the lanes at a time.
pub(crate) trait Lanes: Simd {
    /// The full products of the even lanes.
    fn multiply_even(self, a: Self::u32s, b: Self::u32s) -> Self::u64s;

    /// Moves each odd lane to the even lane below it, and zeroes the odd lanes.
    fn shift_odd_lanes(self, a: Self::u32s) -> Self::u32s;

    /// Lane `i` is `a[indices[i] % U32_LANES]`.
    #[inline(always)]
    fn shuffle(self, a: Self::u32s, mut indices: Self::u32s) -> Self::u32s {
        let source: &[u32] = cast_slice(std::slice::from_ref(&a));
        for index in cast_slice_mut::<_, u32>(std::slice::from_mut(&mut indices)) {
            *index = source[*index as usize % Self::U32_LANES];
        }
        indices
    }
}

/// A loop that is compiled once per instruction set. `run` must be `#[inline(always)]`.
pub(crate) trait Kernel {
    fn run<S: Lanes>(self, simd: S);
}

/// Runs a kernel on the widest vectors that this processor has.
pub(crate) fn dispatch(kernel: impl Kernel) {
    #[cfg(all(target_arch = "x86_64", feature = "avx512"))]
    if let Some(simd) = pulp::x86::V4::try_new() {
        return run(simd, kernel);
    }
    #[cfg(target_arch = "x86_64")]
    if let Some(simd) = pulp::x86::V3::try_new() {
        return run(simd, kernel);
    }
    #[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
    let simd = pulp::wasm::Simd128::try_new().expect("built with simd128");
    #[cfg(not(all(target_arch = "wasm32", target_feature = "simd128")))]
    let simd = Scalar128b;
    run(simd, kernel);
}

fn run<S: Lanes>(simd: S, kernel: impl Kernel) {
    simd.vectorize(
        #[inline(always)]
        || kernel.run(simd),
    );
}

/// Returns the name of the instruction set that the kernels use on this processor.
pub fn detect_instruction_set() -> &'static str {
    struct LaneCountKernel<'a>(&'a mut usize);
    impl Kernel for LaneCountKernel<'_> {
        fn run<S: Lanes>(self, _: S) {
            *self.0 = S::U32_LANES;
        }
    }
    let mut lane_count = 0;
    dispatch(LaneCountKernel(&mut lane_count));
    match lane_count {
        16 => "AVX-512",
        8 => "AVX2",
        _ => "portable",
    }
}

impl Lanes for Scalar128b {
    #[inline(always)]
    fn multiply_even(self, a: Self::u32s, b: Self::u32s) -> Self::u64s {
        let [a, b]: [[u32; 4]; 2] = cast([a, b]);
        cast([0, 2].map(|lane| u64::from(a[lane]) * u64::from(b[lane])))
    }

    #[inline(always)]
    fn shift_odd_lanes(self, a: Self::u32s) -> Self::u32s {
        cast([a.1, 0, a.3, 0])
    }
}

#[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
impl Lanes for pulp::wasm::Simd128 {
    #[inline(always)]
    fn multiply_even(self, a: Self::u32s, b: Self::u32s) -> Self::u64s {
        use std::arch::wasm32::{u32x4_shuffle, u64x2_extmul_low_u32x4};
        let evens = |lanes| u32x4_shuffle::<0, 2, 0, 2>(cast(lanes), cast(lanes));
        cast(u64x2_extmul_low_u32x4(evens(a), evens(b)))
    }

    #[inline(always)]
    fn shift_odd_lanes(self, a: Self::u32s) -> Self::u32s {
        cast(std::arch::wasm32::u64x2_shr(cast(a), 32))
    }
}

#[cfg(target_arch = "x86_64")]
impl Lanes for pulp::x86::V3 {
    #[inline(always)]
    fn multiply_even(self, a: Self::u32s, b: Self::u32s) -> Self::u64s {
        cast(self.avx2._mm256_mul_epu32(cast(a), cast(b)))
    }

    #[inline(always)]
    fn shift_odd_lanes(self, a: Self::u32s) -> Self::u32s {
        cast(self.avx2._mm256_srli_epi64::<32>(cast(a)))
    }

    #[inline(always)]
    fn shuffle(self, a: Self::u32s, indices: Self::u32s) -> Self::u32s {
        cast(self.avx2._mm256_permutevar8x32_epi32(cast(a), cast(indices)))
    }
}

#[cfg(all(target_arch = "x86_64", feature = "avx512"))]
impl Lanes for pulp::x86::V4 {
    #[inline(always)]
    fn multiply_even(self, a: Self::u32s, b: Self::u32s) -> Self::u64s {
        cast(self.avx512f._mm512_mul_epu32(cast(a), cast(b)))
    }

    #[inline(always)]
    fn shift_odd_lanes(self, a: Self::u32s) -> Self::u32s {
        cast(self.avx512f._mm512_srli_epi64::<32>(cast(a)))
    }

    #[inline(always)]
    fn shuffle(self, a: Self::u32s, indices: Self::u32s) -> Self::u32s {
        cast(self.avx512f._mm512_permutexvar_epi32(cast(indices), cast(a)))
    }
}
