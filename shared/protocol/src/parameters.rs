//! The only parameter sets that a client accepts. Changing a prime changes the wire format.

use std::sync::OnceLock;

use veilray_ckks::Context;

use crate::Error;

/// A ring and its chain of primes, with 128-bit security.
pub struct ParameterSet {
    /// The name by which a manifest selects it.
    pub name: &'static str,
    /// The ring's degree.
    pub degree: usize,
    /// The largest primes under 2^30 that are 1 modulo twice the degree, special primes included.
    pub primes: &'static [u32],
    context: OnceLock<Context>,
}

/// All sets, smallest first.
#[rustfmt::skip]
pub static PARAMETER_SETS: [ParameterSet; 3] = [
    ParameterSet::new("n8192", 8192, &[
        1073692673, 1073643521, 1073479681, 1073430529, 1073299457, 1073233921, 1073184769,
    ]),
    ParameterSet::new("n16384", 16384, &[
        1073643521, 1073479681, 1073184769, 1073053697, 1072857089, 1072496641, 1071513601,
        1071415297, 1071087617, 1070727169, 1070432257, 1069219841, 1068564481, 1068466177,
    ]),
    ParameterSet::new("n32768", 32768, &[
        1073479681, 1072496641, 1071513601, 1070727169, 1069219841, 1068564481, 1068433409,
        1068236801, 1065811969, 1065484289, 1064697857, 1063452673, 1063321601, 1063059457,
        1062862849, 1062535169, 1062469633, 1061093377, 1060765697, 1060700161, 1060175873,
        1058209793, 1056440321, 1056178177, 1055260673, 1054212097, 1054015489, 1053818881,
    ]),
];

impl ParameterSet {
    const fn new(name: &'static str, degree: usize, primes: &'static [u32]) -> Self {
        Self { name, degree, primes, context: OnceLock::new() }
    }

    /// The pinned set called `name`.
    pub fn from_name(name: &str) -> Result<&'static Self, Error> {
        let unknown = || Error::UnknownParameterSet { name: name.chars().take(40).collect() };
        PARAMETER_SETS.iter().find(|set| set.name == name).ok_or_else(unknown)
    }

    /// The set's precomputed tables, built on first use.
    pub fn context(&self) -> &Context {
        self.context.get_or_init(|| Context::new(self.degree, self.primes).expect("pinned sets are valid"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The maximum modulus size, in bits, for 128-bit classical security with a uniform ternary secret: Bossuat et al.,
    /// "Security Guidelines for Implementing Homomorphic Encryption" (2024).
    const SECURITY_TABLE: [(usize, f64); 3] = [(8192, 214.0), (16384, 430.0), (32768, 868.0)];

    #[test]
    fn every_set_is_within_the_security_table() {
        for (set, (degree, limit)) in PARAMETER_SETS.iter().zip(SECURITY_TABLE) {
            let bits: f64 = set.primes.iter().map(|&prime| f64::from(prime).log2()).sum();
            assert_eq!(set.context().degree(), degree);
            assert!(bits <= limit, "{} has {bits} bits", set.name);
        }
        // The table assumes noise of at least this standard deviation.
        const { assert!(veilray_ckks::NOISE_DEVIATION >= 3.19) };
    }
}
