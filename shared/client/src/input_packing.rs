//! Packs preprocessed inputs into the slots of a query, as a manifest specifies.

use veilray_protocol::{CiphertextSpec, Digest, KeyId, Query, QueryCiphertext, ValidatedManifest};
use zeroize::Zeroizing;

use crate::Error;

/// An encoded query.
pub struct EncryptedQuery {
    /// The message.
    pub bytes: Vec<u8>,
    /// What is needed to decrypt its answer.
    pub context: QueryContext,
}

/// What a client keeps of a query until its answer arrives.
#[derive(Clone, Copy)]
pub struct QueryContext {
    /// The query's digest, which its answer must carry.
    pub digest: Digest,
    pub(crate) image_count: usize,
}

/// Encrypts one ciphertext's slots. It is a trait object, so secret and public keys share one copy of the packing code.
type SlotEncryptor<'a> = dyn FnMut(&[f64], CiphertextSpec) -> Result<QueryCiphertext, Error> + 'a;

/// Packs `inputs`, and encodes the ciphertexts that `encrypt_slots` returns as a query.
///
/// One image fills the slots of a few ciphertexts. In a cohort, ciphertext `j` holds value `j` of every image: the
/// inputs `[a0 a1]` and `[b0 b1]` become `[a0 b0 0 ...]` and `[a1 b1 0 ...]`.
pub(crate) fn build_query(
    manifest: &ValidatedManifest,
    key_id: KeyId,
    inputs: &[&[f32]],
    encrypt_slots: &mut SlotEncryptor,
) -> Result<EncryptedQuery, Error> {
    let expected = manifest.metadata().input.get_input_length();
    if let Some(input) = inputs.iter().find(|input| input.len() != expected) {
        return Err(Error::InputLengthMismatch { expected, actual: input.len() });
    }
    let image_count = inputs.len();
    let max_size = manifest.get_max_batch_size();
    if !(1..=max_size).contains(&image_count) {
        return Err(Error::InvalidBatchSize { max_size, actual: image_count });
    }
    let get_slot_value = |image_index: usize, source: u32| match inputs.get(image_index) {
        Some(input) if source > 0 => f64::from(input[source as usize - 1]),
        _ => 0.0,
    };
    let message = Query::encode(manifest.schema(), key_id, |index, spec| {
        let sources = &manifest.io().query[index].slot_sources;
        let slots: Zeroizing<Vec<f64>> = Zeroizing::new(if manifest.is_cohort() {
            (0..manifest.context().slot_count()).map(|slot| get_slot_value(slot, sources[0])).collect()
        } else {
            sources.iter().map(|&source| get_slot_value(0, source)).collect()
        });
        encrypt_slots(&slots, spec)
    })?;
    Ok(EncryptedQuery { bytes: message.bytes, context: QueryContext { digest: message.digest, image_count } })
}
