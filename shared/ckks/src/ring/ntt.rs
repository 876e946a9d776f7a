//! The negacyclic number-theoretic transform (NTT). No other module depends on `tfhe-ntt`.

use std::cell::Cell;

use tfhe_ntt::prime32::Plan;

thread_local! {
    static NTT_COUNT: Cell<usize> = const { Cell::new(0) };
}

/// The number of single-limb NTTs, forward or inverse, that this thread has run.
pub fn ntt_count() -> usize {
    NTT_COUNT.get()
}

pub(crate) struct NttTable(Plan);

impl NttTable {
    /// Fails unless `modulus` is a prime that is 1 modulo `2 * degree`.
    pub fn new(degree: usize, modulus: u32) -> Option<Self> {
        Plan::try_new(degree, modulus).map(Self)
    }

    /// Element `i` becomes the polynomial's value at `root^(2 * bit_reverse(i) + 1)`.
    pub fn forward(&self, limb: &mut [u32]) {
        NTT_COUNT.set(NTT_COUNT.get().wrapping_add(1));
        self.0.fwd(limb);
    }

    /// The inverse NTT, multiplied by the degree. Callers merge the division into another constant.
    pub fn inverse(&self, limb: &mut [u32]) {
        NTT_COUNT.set(NTT_COUNT.get().wrapping_add(1));
        self.0.inv(limb);
    }
}

/// The generator whose powers order the slots: `X -> X^5` rotates them left by one.
pub(crate) const SLOT_GENERATOR: usize = 5;

/// Reverses the low `log2(count)` bits of `index`. `count` is a power of two.
pub(crate) fn bit_reverse(index: usize, count: usize) -> usize {
    index.reverse_bits().unbounded_shr(usize::BITS - count.ilog2())
}

/// The Galois automorphism `X -> X^(5^steps)`, which in the NTT domain permutes the elements of a limb.
///
/// It maps an aligned block of any power-of-two length to another such block, so whole SIMD vectors move together.
pub(crate) struct GaloisPermutation {
    /// The source index of each output element.
    pub sources: Vec<u32>,
    /// The target index of each input element.
    pub targets: Vec<u16>,
}

impl GaloisPermutation {
    pub fn new(degree: usize, steps: usize) -> Self {
        let exponent_mask = 2 * degree - 1;
        let galois_element = (0..steps).fold(1, |power, _| (power * SLOT_GENERATOR) & exponent_mask);
        let reverse = |index: usize| bit_reverse(index, degree);
        let source = |index| {
            reverse(((2 * reverse(index) + 1).wrapping_mul(galois_element) & exponent_mask) / 2) as u32
        };
        let sources: Vec<_> = (0..degree).map(source).collect();
        let mut targets = vec![0; degree];
        sources.iter().enumerate().for_each(|(target, &source)| targets[source as usize] = target as u16);
        Self { sources, targets }
    }
}
