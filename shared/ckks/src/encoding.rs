//! CKKS encoding of real vectors.
//!
//! A vector shorter than the slot count is repeated to fill the slots (sparse packing). For a length `n`, the
//! polynomial has only `2 n` non-zero coefficients, evenly spaced, so encoding costs an FFT of size `n`.

use zeroize::Zeroizing;

use crate::error::Error;
use crate::ring::{Context, Ntt, Poly};
use crate::sampling::SmallPoly;

/// The bound on encoded coefficients. Adding it makes each one a non-negative integer of two 30-bit digits.
pub const COEFFICIENT_BOUND: u64 = 1 << 59;

/// An encoded vector. It may hold a user's data, so it has no `Debug`.
#[derive(Clone)]
pub struct Plaintext {
    pub(crate) poly: Poly<Ntt>,
    pub(crate) scale: f64,
}

impl Plaintext {
    /// Encodes `values * scale`, repeated over all slots. Their count is a power of two.
    pub fn encode(context: &Context, values: &[f64], level: usize, scale: f64) -> Result<Self, Error> {
        Ok(Self { poly: encode(context, values, level, scale, None)?, scale })
    }
}

/// Encodes `values * scale` and adds `noise` before the NTT, so that the noise needs no NTT of its own.
pub(crate) fn encode(
    context: &Context,
    values: &[f64],
    level: usize,
    scale: f64,
    noise: Option<&SmallPoly>,
) -> Result<Poly<Ntt>, Error> {
    let length = values.len();
    assert!(
        length.is_power_of_two() && length <= context.slot_count(),
        "{length} values do not divide the slots"
    );
    let coefficients = context.embedding.interpolate(values);
    let mut digits = Zeroizing::new(Poly::<Ntt>::uninitialised(context, 2));
    let stride = context.degree() / coefficients.len();
    let mut limbs = digits.limbs_mut();
    let (low, high) = limbs.next().zip(limbs.next()).expect("two limbs");
    low.fill(0);
    high.fill(1 << 29);
    let mut fits = true;
    for (index, coefficient) in coefficients.iter().enumerate() {
        let scaled = coefficient * scale;
        fits &= scaled.abs() < COEFFICIENT_BOUND as f64;
        let shifted = ((scaled + 0.5f64.copysign(scaled)) as i64).wrapping_add(COEFFICIENT_BOUND as i64);
        low[index * stride] = shifted as u32 & ((1 << 30) - 1);
        high[index * stride] = (shifted >> 30) as u32;
    }
    if !fits {
        return Err(Error::Unencodable { scale_bits: (scale as u64).checked_ilog2().unwrap_or(0) });
    }
    let mut digits = vec![(digits.limb(0), 0), (digits.limb(1), 30)];
    digits.extend(noise.map(|noise| (noise.shifted.limb(0), 0)));
    Ok(Poly::from_digits(context, level, &digits, COEFFICIENT_BOUND + noise.map_or(0, |noise| noise.mean)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn encode_rejects_oversized_and_non_finite_values() {
        let context = Context::new(64, &[1_073_479_681]).unwrap();
        for value in [f64::NAN, f64::INFINITY, -1e30] {
            assert_eq!(
                Plaintext::encode(&context, &[1.0, value], 1, 1e9).err(),
                Some(Error::Unencodable { scale_bits: 29 })
            );
        }
    }
}
