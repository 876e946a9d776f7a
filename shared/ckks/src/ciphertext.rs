//! Ciphertexts, and the operations that need no key.

use crate::encoding::Plaintext;
use crate::error::Error;
use crate::ring::poly::{build_pairs, for_each};
use crate::ring::rns::divide_and_round;
use crate::ring::simd::{add, add_products, set_products};
use crate::ring::{Context, Ntt, Poly};
use crate::sampling::Seed;

/// The residues per input that [`Ciphertext::linear_combinations`] gathers at a time, so that they stay cached for
/// all rows.
const BLOCK_LENGTH: usize = 512;

/// One row of a sparse matrix, as pairs of a column index and a factor.
pub type SparseRow = Vec<(usize, f64)>;

/// `[body, mask]`, where `body + mask * secret` is the slots times `scale`, plus noise.
#[derive(Clone)]
pub struct Ciphertext {
    pub(crate) polys: [Poly<Ntt>; 2],
    pub(crate) scale: f64,
}

/// Allows for floating-point rounding, because equal scales are computed by different sequences of operations.
pub(crate) fn assert_same_scale(a: f64, b: f64) {
    assert!((a / b - 1.0).abs() < 1e-12, "adding values of scales {a} and {b}");
}

impl Ciphertext {
    /// Creates a ciphertext from two polynomials of the same level.
    pub fn new(body: Poly<Ntt>, mask: Poly<Ntt>, scale: f64) -> Self {
        assert_eq!(body.level(), mask.level());
        Self { polys: [body, mask], scale }
    }

    /// The CPU's [`Backend::linear_combinations`](crate::Backend::linear_combinations).
    pub fn linear_combinations(
        context: &Context,
        level: usize,
        scale: f64,
        inputs: &[&Self],
        rows: &[SparseRow],
    ) -> Vec<Self> {
        let length = BLOCK_LENGTH.min(context.degree());
        let pairs = build_pairs(context, level, rows.len(), |index, outputs| {
            let modulus = context.moduli[index];
            let residue = |&(column, factor): &(usize, f64)| {
                (
                    column,
                    modulus.to_montgomery(modulus.round_and_reduce(factor * scale / inputs[column].scale)),
                )
            };
            let rows: Vec<Vec<_>> = rows.iter().map(|row| row.iter().map(residue).collect()).collect();
            let sides: (Vec<_>, Vec<_>) = outputs.into_iter().map(|[body, mask]| (body, mask)).unzip();
            for_each(vec![sides.0, sides.1], |side, mut outputs| {
                let mut blocks = Vec::with_capacity(inputs.len() * length);
                for start in (0..context.degree()).step_by(length) {
                    blocks.clear();
                    for input in inputs {
                        blocks.extend_from_slice(&input.polys[side].limb(index)[start..][..length]);
                    }
                    for (out, row) in outputs.iter_mut().zip(&rows) {
                        let term =
                            |&(column, factor): &(usize, u32)| (&blocks[column * length..][..length], factor);
                        set_products(
                            modulus,
                            &mut out[start..][..length],
                            &row.iter().map(term).collect::<Vec<_>>(),
                            0,
                        );
                    }
                }
            });
        });
        pairs.into_iter().map(|polys| Self { polys, scale }).collect()
    }

    /// The body and the mask.
    pub fn polys(&self) -> &[Poly<Ntt>; 2] {
        &self.polys
    }

    /// The number of primes that remain.
    pub fn level(&self) -> usize {
        self.polys[0].level()
    }

    /// The exact factor by which the slots were multiplied when they were encoded as integers.
    pub fn scale(&self) -> f64 {
        self.scale
    }

    pub(crate) fn limb_pairs_mut(&mut self) -> impl Iterator<Item = [&mut [u32]; 2]> {
        let [body, mask] = &mut self.polys;
        body.limbs_mut().zip(mask.limbs_mut()).map(Into::into)
    }

    /// Adds a plaintext of the same scale, and the same or a higher level.
    pub fn add_plain(&mut self, context: &Context, other: &Plaintext) {
        assert_same_scale(self.scale, other.scale);
        self.polys[0].add(context, &other.poly);
    }

    /// Adds one number to every slot.
    pub(crate) fn add_constant(&mut self, context: &Context, constant: f64) {
        for (limb, &modulus) in self.polys[0].limbs_mut().zip(&context.moduli) {
            add(modulus, limb, modulus.to_montgomery(modulus.round_and_reduce(constant * self.scale)));
        }
    }

    /// Divides the scale by the primes above `level`, and drops them.
    pub fn rescale(&self, context: &Context, level: usize) -> Self {
        let scale = self.scale / context.modulus(level..self.level());
        Self { polys: divide_and_round(context, &self.polys, level), scale }
    }

    /// Drops to level 1, and keeps only the body coefficients that encode a vector of length `period`.
    ///
    /// The result decrypts to the average of all blocks of `period` slots: `[a b c d]` with `period` 2 becomes
    /// `[(a+c)/2 (b+d)/2]`.
    pub fn trim(&self, context: &Context, period: usize) -> TrimmedCiphertext {
        let [body, mask] = &self.polys;
        let stride = context.slot_count() / period;
        TrimmedCiphertext {
            body: body.to_coefficients(context, 1).limb(0).iter().copied().step_by(stride).collect(),
            mask: Poly::build(context, 1, |_, limb| limb.copy_from_slice(mask.limb(0))),
        }
    }

    /// Projects the body and the mask onto the subring of `degree`, and switches their modulus from the first prime
    /// to 2^32. The secret must lie in that subring, as it does after a [ring switch](crate::KeySwitchKind::RingSwitch).
    pub fn extract_subring(&self, context: &Context, degree: usize) -> [Vec<u32>; 2] {
        let first_prime = u64::from(context.moduli[0].value);
        self.polys.each_ref().map(|poly| {
            let coefficients = poly.to_coefficients(context, 1);
            let subring = coefficients.limb(0).iter().step_by(context.degree() / degree);
            subring
                .map(|&residue| (((u64::from(residue) << 32) + first_prime / 2) / first_prime) as u32)
                .collect()
        })
    }
}

/// A sum of products of ciphertexts, before relinearisation.
pub(crate) struct DegreeTwoCiphertext {
    /// The coefficients of 1 and of the secret.
    pub(crate) linear: Ciphertext,
    /// The coefficient of the secret's square.
    pub(crate) quadratic: Poly<Ntt>,
}

impl DegreeTwoCiphertext {
    /// Computes `addend + sum(a * b)` by tensor products. Each pair's scales multiply to that of `addend`.
    pub fn new(context: &Context, mut addend: Ciphertext, pairs: &[[&Ciphertext; 2]]) -> Self {
        pairs.iter().for_each(|[a, b]| assert_same_scale(addend.scale, a.scale * b.scale));
        let mut quadratic = Poly::uninitialised(context, addend.level());
        let limbs = addend.limb_pairs_mut().zip(quadratic.limbs_mut());
        for_each(limbs.collect(), |index, ([body, mask], quadratic)| {
            let terms = |sides: &[[usize; 2]]| -> Vec<_> {
                let all = pairs.iter().flat_map(|pair| sides.iter().map(move |sides| (pair, sides)));
                all.map(|([a, b], &[i, j])| (a.polys[i].limb(index), b.polys[j].limb(index))).collect()
            };
            add_products(context.moduli[index], body, &terms(&[[0, 0]]), 0);
            add_products(context.moduli[index], mask, &terms(&[[0, 1], [1, 0]]), 0);
            set_products(context.moduli[index], quadratic, &terms(&[[1, 1]]), 0);
        });
        Self { linear: addend, quadratic }
    }
}

/// A fresh ciphertext whose mask is replaced by its seed, which halves its size.
#[derive(Clone)]
pub struct SeededCiphertext {
    /// Expands to the mask.
    pub seed: Seed,
    /// The body.
    pub body: Poly<Ntt>,
}

impl SeededCiphertext {
    /// Expands the mask. `scale` is the scale at which the values were encoded.
    pub fn expand(self, context: &Context, scale: f64) -> Ciphertext {
        let mask = self.seed.expand(context, self.body.level(), 0);
        Ciphertext::new(self.body, mask, scale)
    }
}

/// The result of [`Ciphertext::trim`], about half the size of a ciphertext at level 1.
#[derive(Clone)]
pub struct TrimmedCiphertext {
    pub(crate) body: Vec<u32>,
    pub(crate) mask: Poly<Ntt>,
}

impl TrimmedCiphertext {
    /// Validates untrusted body coefficients, two per slot of the period. `mask` is at level 1.
    pub fn new(context: &Context, body: Vec<u32>, mask: Poly<Ntt>) -> Result<Self, Error> {
        assert!(
            body.len().is_power_of_two() && (2..=context.degree()).contains(&body.len()) && mask.level() == 1
        );
        let first_prime = context.moduli[0].value;
        let is_reduced = body.iter().all(|&coefficient| coefficient < first_prime);
        is_reduced.then_some(Self { body, mask }).ok_or(Error::UnreducedResidue { prime: first_prime })
    }

    /// The body's coefficients.
    pub fn body(&self) -> &[u32] {
        &self.body
    }

    /// The whole mask.
    pub fn mask(&self) -> &Poly<Ntt> {
        &self.mask
    }
}
