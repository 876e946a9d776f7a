/// Invalid external input, or a failure of the system. Misuse by the calling code panics instead.
///
/// No variant carries plaintext values, because errors are logged and displayed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("ring degree {degree} is not a power of two from 64 to 65536")]
    InvalidDegree { degree: usize },
    #[error("{value} is not a distinct 30-bit prime that is 1 modulo 2 * {degree}")]
    InvalidPrime { value: u32, degree: usize },
    #[error("a residue is not below its modulus {prime}")]
    UnreducedResidue { prime: u32 },
    #[error("a value is not finite, or exceeds 2^59 at scale 2^{scale_bits}")]
    Unencodable { scale_bits: u32 },
    #[error("the system's random number generator failed: {0}")]
    Randomness(getrandom::Error),
}
