//! Two separate sources of randomness: [`SecretRng`] for secrets and noise, and [`Seed`] for public masks.

use bytemuck::{cast_slice, cast_slice_mut};
use chacha20::{ChaCha12Rng, ChaCha20Rng};
use rand_core::{Rng, SeedableRng};
use zeroize::Zeroizing;

use crate::error::Error;
use crate::parameters::PRIME_BITS;
use crate::ring::simd::all_below;
use crate::ring::{Coefficients, Context, Ntt, Poly};

const BINOMIAL_ETA: u32 = 21;

/// The standard deviation of the centred binomial noise: `sqrt(eta / 2)`, with `eta` 21.
pub const NOISE_DEVIATION: f64 = 3.240_370_349_203_93;

/// The seed of a generator of secrets or noise. It is zeroised on drop, and cannot be printed or cloned.
pub struct SecretSeed(pub(crate) Zeroizing<[u8; 32]>);

impl SecretSeed {
    /// Reads a seed from the system's random number generator.
    pub fn generate() -> Result<Self, Error> {
        let mut seed = Zeroizing::new([0; 32]);
        getrandom::fill(&mut *seed).map_err(Error::Randomness)?;
        Ok(Self(seed))
    }

    /// Returns the bytes, to seed a generator with. They must never be transmitted.
    pub fn expose_bytes(&self) -> &[u8; 32] {
        &self.0
    }
}

/// Samples secrets and noise with ChaCha20. Its state is zeroised on drop.
pub struct SecretRng(ChaCha20Rng);

impl SecretRng {
    /// Seeds a generator from the system.
    pub fn new() -> Result<Self, Error> {
        Ok(Self::from_seed(SecretSeed::generate()?.expose_bytes()))
    }

    pub(crate) fn from_seed(seed: &[u8; 32]) -> Self {
        Self(ChaCha20Rng::from_seed(*seed))
    }

    /// Samples coefficients uniformly from {-1, 0, 1}.
    pub(crate) fn sample_ternary(&mut self, context: &Context) -> SmallPoly {
        self.sample_small(context, sample_trit, 1)
    }

    /// Samples centred binomial coefficients.
    pub(crate) fn sample_noise(&mut self, context: &Context) -> SmallPoly {
        self.sample_small(context, sample_centred_binomial, BINOMIAL_ETA)
    }

    fn sample_small(
        &mut self,
        context: &Context,
        sample_coefficient: impl Fn(u64) -> u32,
        mean: u32,
    ) -> SmallPoly {
        let mut words = Zeroizing::new(Poly::<Coefficients>::uninitialised(context, 2));
        words.limbs_mut().for_each(|limb| self.0.fill_bytes(cast_slice_mut(limb)));
        let mut shifted = Zeroizing::new(Poly::uninitialised(context, 1));
        for (value, &word) in shifted.limbs_mut().flatten().zip(cast_slice::<_, u64>(words.residues())) {
            *value = sample_coefficient(u64::from_le(word));
        }
        SmallPoly { shifted, mean: mean.into() }
    }
}

/// A secret polynomial with small coefficients, each stored plus `mean`.
pub(crate) struct SmallPoly {
    pub shifted: Zeroizing<Poly<Coefficients>>,
    pub mean: u64,
}

impl SmallPoly {
    pub fn to_ntt(&self, context: &Context, level: usize) -> Poly<Ntt> {
        Poly::from_digits(context, level, &[(self.shifted.limb(0), 0)], self.mean)
    }
}

/// Returns 0, 1 or 2, each with a probability within 2^-62 of a third. It has no rejection, and so no branch.
fn sample_trit(word: u64) -> u32 {
    (((word >> 2) * 3) >> 62) as u32
}

/// Returns a centred binomial sample plus its mean: the number of ones among `2 * BINOMIAL_ETA` random bits.
fn sample_centred_binomial(word: u64) -> u32 {
    (word << (64 - 2 * BINOMIAL_ETA)).count_ones()
}

/// A public seed that expands to uniform polynomials, so that masks need not be transmitted.
///
/// Never derive a secret or noise from it: use [`SecretSeed`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Seed(pub [u8; 32]);

impl Seed {
    /// Reads a seed directly from the system, so that it reveals nothing about any [`SecretRng`].
    pub fn fresh() -> Result<Self, Error> {
        let mut seed = [0; 32];
        getrandom::fill(&mut seed).map_err(Error::Randomness)?;
        Ok(Self(seed))
    }

    /// Expands the seed to its polynomial number `index`, by rejection sampling.
    ///
    /// Limb `l` reads ChaCha12 stream `256 * index + l`: one word per residue, masked to 30 bits, and then further
    /// words that replace, in order, each residue that is not below the prime.
    pub(crate) fn expand(self, context: &Context, level: usize, index: usize) -> Poly<Ntt> {
        Poly::build(context, level, |limb_index, limb| {
            let mut stream = ChaCha12Rng::from_seed(self.0);
            stream.set_stream((256 * index + limb_index) as u64);
            stream.fill_bytes(cast_slice_mut(limb));
            let prime_value = context.moduli[limb_index].value;
            let bit_mask = (1 << PRIME_BITS) - 1;
            limb.iter_mut().for_each(|residue| *residue = u32::from_le(*residue) & bit_mask);
            for block in limb.chunks_mut(128).filter(|block| !all_below(block, prime_value)) {
                for residue in block {
                    while *residue >= prime_value {
                        *residue = stream.next_u32() & bit_mask;
                    }
                }
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DEGREE: usize = 1 << 15;
    const Q: u32 = 1_073_479_681;

    fn create_fixture() -> (Context, SecretRng) {
        (Context::new(DEGREE, &[Q]).unwrap(), SecretRng(ChaCha20Rng::seed_from_u64(1)))
    }

    /// Pearson's statistic of the samples against a probability for each bin.
    fn compute_chi_squared(bins: impl Iterator<Item = usize>, probabilities: &[f64]) -> f64 {
        let mut counts = vec![0.0; probabilities.len()];
        bins.for_each(|bin| counts[bin] += 1.0);
        let expected = probabilities.iter().map(|p| p * DEGREE as f64);
        counts.iter().zip(expected).map(|(count, expected)| (count - expected).powi(2) / expected).sum()
    }

    #[test]
    fn secrets_are_uniform_ternary() {
        let (context, mut rng) = create_fixture();
        let secret = rng.sample_ternary(&context).to_ntt(&context, 1).to_coefficients(&context, 1);
        let bins = secret.limb(0).iter().map(|&x| ((x + 1) % Q) as usize);
        // The 99.9th percentile at 2 degrees of freedom.
        assert!(compute_chi_squared(bins, &[1.0 / 3.0; 3]) < 13.8);
    }

    #[test]
    fn noise_is_centred_binomial_with_eta_21() {
        let (context, mut rng) = create_fixture();
        let noise = rng.sample_noise(&context).to_ntt(&context, 1).to_coefficients(&context, 1);
        let mut probabilities = [0.0; 21];
        let mut binomial_coefficient = 1.0;
        let mut variance = 0.0;
        for ones in 0..=42usize {
            let probability = binomial_coefficient / 2f64.powi(42);
            probabilities[ones.clamp(11, 31) - 11] += probability;
            variance += probability * (ones as f64 - 21.0).powi(2);
            binomial_coefficient *= (42 - ones) as f64 / (ones + 1) as f64;
        }
        let ones: Vec<_> = noise.limb(0).iter().map(|&x| ((x + 21) % Q) as usize).collect();
        assert!(ones.iter().all(|&ones| ones <= 42));
        // The 99.9th percentile at 20 degrees of freedom.
        assert!(compute_chi_squared(ones.iter().map(|&ones| ones.clamp(11, 31) - 11), &probabilities) < 45.3);
        assert!((variance.sqrt() - NOISE_DEVIATION).abs() < 1e-12);
    }

    #[test]
    fn masks_are_uniform() {
        let context = create_fixture().0;
        let mask = Seed([7; 32]).expand(&context, 1, 0);
        let bins = mask.limb(0).iter().map(|&x| (u64::from(x) * 21 / u64::from(Q)) as usize);
        assert!(compute_chi_squared(bins, &[1.0 / 21.0; 21]) < 45.3);
    }

    #[test]
    fn masks_differ_by_index() {
        let context = create_fixture().0;
        assert!(Seed([7; 32]).expand(&context, 1, 0) != Seed([7; 32]).expand(&context, 1, 1));
    }

    #[test]
    fn generators_are_seeded_independently() {
        assert_ne!(Seed::fresh().unwrap(), Seed::fresh().unwrap());
        assert_ne!(SecretRng::new().unwrap().0.next_u64(), SecretRng::new().unwrap().0.next_u64());
    }
}
