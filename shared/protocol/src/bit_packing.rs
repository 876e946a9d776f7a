//! Serialises residues as a little-endian stream of 30-bit fields: 4 residues in every 15 bytes.

use veilray_ckks::{Context, Ntt, PRIME_BITS, Poly};

use crate::error::check_length;
use crate::{Error, MessageKind};

const RESIDUES_PER_GROUP: usize = 4;
const BYTES_PER_GROUP: usize = RESIDUES_PER_GROUP * PRIME_BITS as usize / 8;
const RESIDUE_MASK: u32 = (1 << PRIME_BITS) - 1;

/// The reason for rejecting a residue that is not below its prime.
pub(crate) const UNREDUCED_RESIDUE: &str = "a coefficient is out of range";

/// The size of `residue_count` packed residues, in bytes.
pub fn get_packed_bytes(residue_count: usize) -> usize {
    residue_count / RESIDUES_PER_GROUP * BYTES_PER_GROUP
}

/// Writes each group as two 64-bit words that overlap in byte 7: bits 0 to 63, and bits 56 to 119.
pub(crate) fn pack_residues(residues: &[u32]) -> Vec<u8> {
    let mut bytes = vec![0; get_packed_bytes(residues.len())];
    for (packed, group) in bytes.as_chunks_mut::<BYTES_PER_GROUP>().0.iter_mut().zip(residues.as_chunks().0) {
        let [a, b, c, d]: [u64; RESIDUES_PER_GROUP] = group.map(u64::from);
        packed[..8].copy_from_slice(&(a | b << 30 | c << 60).to_le_bytes());
        packed[7..].copy_from_slice(&(b >> 26 | c << 4 | d << 34).to_le_bytes());
    }
    bytes
}

pub(crate) fn unpack_residues(bytes: &[u8], residues: &mut [u32]) {
    for (packed, group) in bytes.as_chunks::<BYTES_PER_GROUP>().0.iter().zip(residues.as_chunks_mut().0) {
        let read_word =
            |offset: usize| u64::from_le_bytes(std::array::from_fn(|index| packed[offset + index]));
        let low_word = read_word(0);
        let high_word = read_word(7);
        *group = [low_word, low_word >> 30, high_word >> 4, high_word >> 34]
            .map(|field| field as u32 & RESIDUE_MASK);
    }
}

/// Parses a polynomial of `level` limbs, which is part of a message of `kind`.
pub(crate) fn unpack_poly(
    kind: MessageKind,
    context: &Context,
    level: usize,
    bytes: &[u8],
) -> Result<Poly<Ntt>, Error> {
    let limb_bytes = get_packed_bytes(context.degree());
    check_length(kind, "bytes in a polynomial", level * limb_bytes, bytes.len())?;
    Poly::from_limbs(context, level, |index, limb| unpack_residues(&bytes[index * limb_bytes..], limb))
        .map_err(|_| Error::Malformed { kind, reason: UNREDUCED_RESIDUE })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn pack_residues_writes_a_little_endian_bit_stream(residues in prop::collection::vec(0..1u32 << 30, 12)) {
            let bytes = pack_residues(&residues);
            for bit in 0..12 * 30 {
                prop_assert_eq!(u32::from(bytes[bit / 8] >> (bit % 8) & 1), residues[bit / 30] >> (bit % 30) & 1);
            }
        }

        #[test]
        fn unpack_residues_inverts_pack_residues(residues in prop::collection::vec(0..1u32 << 30, 12)) {
            let mut unpacked = [0; 12];
            unpack_residues(&pack_residues(&residues), &mut unpacked);
            prop_assert_eq!(&unpacked[..], residues);
        }
    }
}
