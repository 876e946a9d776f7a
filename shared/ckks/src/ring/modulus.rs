//! Scalar arithmetic modulo one prime, for public constants. It uses division, so it is not constant-time.

use crate::parameters::PRIME_BITS;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Modulus {
    pub value: u32,
    /// `-1 / value` modulo 2^32, for Montgomery reduction.
    pub negated_inverse: u32,
}

impl Modulus {
    pub fn new(value: u32) -> Self {
        // Each Newton step doubles the correct low bits, and an odd number is its own inverse modulo 8.
        let inverse = (0..4).fold(value, |x, _| x.wrapping_mul(2u32.wrapping_sub(value.wrapping_mul(x))));
        Self { value, negated_inverse: inverse.wrapping_neg() }
    }

    pub fn add(self, a: u32, b: u32) -> u32 {
        (a + b) % self.value
    }

    pub fn neg(self, a: u32) -> u32 {
        (self.value - a % self.value) % self.value
    }

    pub fn mul(self, a: u32, b: u32) -> u32 {
        (u64::from(a) * u64::from(b) % u64::from(self.value)) as u32
    }

    pub fn product(self, factors: impl IntoIterator<Item = u32>) -> u32 {
        factors.into_iter().fold(1, |product, factor| self.mul(product, factor))
    }

    pub fn invert(self, a: u32) -> u32 {
        (0..PRIME_BITS).rev().fold(1, |power, bit| {
            let square = self.mul(power, power);
            if (self.value - 2) >> bit & 1 == 1 { self.mul(square, a) } else { square }
        })
    }

    /// Returns `a * 2^32`, the Montgomery form, which cancels the division in a Montgomery product.
    pub fn to_montgomery(self, a: u32) -> u32 {
        ((u64::from(a) << 32) % u64::from(self.value)) as u32
    }

    /// Rounds `x` to the nearest integer and reduces it.
    pub fn round_and_reduce(self, x: f64) -> u32 {
        // The remainder of a float is many times slower than an integer's.
        let rounded = x.round();
        match rounded.abs() < i64::MAX as f64 {
            true => (rounded as i64).rem_euclid(self.value.into()) as u32,
            false => rounded.rem_euclid(self.value.into()) as u32,
        }
    }

    pub fn half(self) -> u32 {
        self.value / 2
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    const Q: u32 = 1_073_479_681;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn invert_returns_the_multiplicative_inverse(a in 1..Q) {
            prop_assert_eq!(u64::from(a) * u64::from(Modulus::new(Q).invert(a)) % u64::from(Q), 1);
        }

        #[test]
        fn round_and_reduce_is_exact_for_large_reals(x in any::<i32>(), shift in 0..90i32) {
            let expected = (i128::from(x) << shift).rem_euclid(Q.into());
            prop_assert_eq!(i128::from(Modulus::new(Q).round_and_reduce(f64::from(x) * 2f64.powi(shift))), expected);
        }
    }
}
