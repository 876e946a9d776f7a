//! RNS basis conversion: the ModUp and ModDown of key switching, and rescaling.
//!
//! This is the fast basis conversion of Bajard, Eynard, Hasan and Zucca, "A Full RNS Variant of FV Like Somewhat
//! Homomorphic Encryption Schemes" (2016). For a product `D` of primes `p`, `x = sum(y_p * D / p)` modulo `D`, where
//! the *CRT component* `y_p` is `x * (D / p)^-1 mod p`. That sum can be evaluated modulo any other prime, and
//! differs from `x` by a small multiple of `D`. Components are centred on zero (and stored plus `p / 2`), because a
//! bias common to all coefficients would concentrate in a few slots.
//!
//! For example, with `D = 3 * 5` and the further prime 7:
//!
//! ```text
//! ModUp of x = 4       y_3 = -1 and y_5 = -2. The sum is -1 * 5 - 2 * 3 = -11 = x - D, which is 3 modulo 7.
//! ModDown of x = 34    x mod D = 4 converts to -11 as above, and (34 + 11) / 15 = 3 approximates 34 / 15.
//! ```

use std::ops::Range;

use super::context::Context;
use super::poly::{Coefficients, Ntt, Poly, for_each};
use super::simd::{add_products, scale_and_add_products, set_products};
use crate::parameters::KeySpec;

/// The centred CRT components of a polynomial over consecutive primes, which form one or more groups.
pub(crate) struct RnsDecomposition {
    first_prime: usize,
    limbs: Poly<Coefficients>,
}

impl RnsDecomposition {
    /// Decomposes `poly` with one group per digit.
    pub fn from_digits(context: &Context, poly: &Poly<Ntt>, spec: KeySpec) -> Self {
        Self::new(context, poly, 0..spec.level, 0, |index| {
            context.inverse_product_modulo(index, spec.digit_containing(index))
        })
    }

    /// Decomposes `poly / P`, for the special primes `P`. Unless `is_multiple`, it first subtracts `poly mod P`.
    pub fn from_quotient_digits(
        context: &Context,
        poly: &Poly<Ntt>,
        spec: KeySpec,
        is_multiple: bool,
    ) -> Self {
        let factor = |index: usize| {
            let [digit_inverse, special_inverse] = [spec.digit_containing(index), spec.special_primes()]
                .map(|primes| context.inverse_product_modulo(index, primes));
            context.moduli[index].mul(digit_inverse, special_inverse)
        };
        Self::new(
            context,
            poly,
            0..spec.level,
            if is_multiple { 0 } else { spec.special_prime_count },
            factor,
        )
    }

    /// Computes `factor(index) * (poly - poly mod P)` over `primes`, where `P` is the product of the next
    /// `special_prime_count` primes. The components of `poly mod P` follow those limbs.
    fn new(
        context: &Context,
        poly: &Poly<Ntt>,
        primes: Range<usize>,
        special_prime_count: usize,
        factor: impl Fn(usize) -> u32 + Sync,
    ) -> Self {
        let first_prime = primes.start;
        let special_primes = primes.end..primes.end + special_prime_count;
        let mut limbs = Poly::build(context, special_primes.end - first_prime, |offset, limb| {
            let index = first_prime + offset;
            limb.copy_from_slice(poly.limb(index));
            context.ntt_tables[index].inverse(limb);
            if special_primes.is_empty() || special_primes.contains(&index) {
                let factor = if special_primes.is_empty() {
                    factor(index)
                } else {
                    context.inverse_product_modulo(index, special_primes.clone())
                };
                compute_component(context, index, limb, factor, AffineSum::default());
            }
        });
        let mut quotient_limbs: Vec<_> = limbs.limbs_mut().collect();
        let remainder = quotient_limbs.split_off(primes.len());
        if !remainder.is_empty() {
            for_each(quotient_limbs, |offset, limb| {
                let index = first_prime + offset;
                let get_component = |source: usize| &*remainder[source - special_primes.start];
                let negated_remainder = build_conversion_sum(
                    context,
                    get_component,
                    special_primes.clone(),
                    index,
                    context.moduli[index].neg(factor(index)),
                );
                compute_component(context, index, limb, factor(index), negated_remainder);
            });
        }
        Self { first_prime, limbs }
    }

    /// Basis conversion: writes `sum(group's value * factor)` to `out`, modulo prime `target` and in the NTT domain.
    pub fn convert_basis(
        &self,
        context: &Context,
        groups: &[(Range<usize>, u32)],
        target: usize,
        out: &mut [u32],
    ) {
        let modulus = context.moduli[target];
        let get_component = |source| self.limbs.limb(source - self.first_prime);
        let mut sum = AffineSum::default();
        for (group, factor) in groups {
            let group_sum = build_conversion_sum(
                context,
                get_component,
                group.clone(),
                target,
                modulus.to_montgomery(*factor),
            );
            sum.terms.extend(group_sum.terms);
            sum.constant = modulus.add(sum.constant, group_sum.constant);
        }
        set_products(modulus, out, &sum.terms, sum.constant);
        context.ntt_tables[target].forward(out);
    }
}

/// `constant + sum(limb * factor)`, not yet evaluated.
#[derive(Default)]
struct AffineSum<'a> {
    terms: Vec<(&'a [u32], u32)>,
    constant: u32,
}

/// Replaces the output of an inverse NTT in `limb` by the centred `coefficients * factor + addend`.
fn compute_component(context: &Context, index: usize, limb: &mut [u32], factor: u32, addend: AffineSum) {
    let modulus = context.moduli[index];
    let factor = modulus.mul(factor, context.degree_inverses[index]);
    scale_and_add_products(
        modulus,
        limb,
        factor,
        &addend.terms,
        modulus.add(addend.constant, modulus.half()),
    );
}

/// Builds the sum that equals `factor` times the value of `group`, modulo prime `target`.
fn build_conversion_sum<'a>(
    context: &Context,
    get_component: impl Fn(usize) -> &'a [u32],
    group: Range<usize>,
    target: usize,
    factor: u32,
) -> AffineSum<'a> {
    let modulus = context.moduli[target];
    let mut terms = Vec::with_capacity(group.len());
    let mut bias = 0;
    for source in group.clone() {
        let lower_product = context.product_modulo(target, group.start..source);
        let weight =
            modulus.product([factor, lower_product, context.product_modulo(target, source + 1..group.end)]);
        if weight != 0 {
            terms.push((get_component(source), modulus.to_montgomery(weight)));
            bias = modulus.add(bias, modulus.mul(weight, context.moduli[source].half()));
        }
    }
    AffineSum { terms, constant: modulus.neg(bias) }
}

/// ModDown or rescale: divides both polynomials by all their primes above `level`, rounding to the nearest integer.
///
/// A basis conversion from several primes errs by a small multiple of their product. The lowest prime is therefore
/// divided out last and alone, which is exact and scales that error away.
pub(crate) fn divide_and_round(context: &Context, polys: &[Poly<Ntt>; 2], level: usize) -> [Poly<Ntt>; 2] {
    let lowest_prime = level..level + 1;
    let upper_primes = level + 1..polys[0].level();
    let mut quotients = [(); 2].map(|()| Poly::uninitialised(context, level));
    for_each(quotients.iter_mut().zip(polys).collect(), |_, (quotient, poly)| {
        let remainder =
            RnsDecomposition::new(context, poly, lowest_prime.clone(), upper_primes.len(), |index| {
                context.inverse_product_modulo(index, upper_primes.clone())
            });
        for_each(quotient.limbs_mut().collect(), |index, out| {
            let modulus = context.moduli[index];
            let inverse = context.inverse_product_modulo(index, level..upper_primes.end);
            let groups = [
                (upper_primes.clone(), modulus.neg(inverse)),
                (
                    lowest_prime.clone(),
                    modulus.neg(context.inverse_product_modulo(index, lowest_prime.clone())),
                ),
            ];
            remainder.convert_basis(context, &groups, index, out);
            add_products(modulus, out, &[(poly.limb(index), modulus.to_montgomery(inverse))], 0);
        });
    });
    quotients
}
