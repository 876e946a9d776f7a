//! Decrypts a stored query back to the model's input.

use veilray_ckks::Ciphertext;
use veilray_protocol::{MessageKind, Query, QueryCiphertext};

use crate::{Error, Keys};

/// The encoded magnitude of the largest input value at the last prime. It leaves a factor of 4 below the modulus of
/// 2^30, and puts the rescaling noise below 1/10,000 of that value.
const MAX_ENCODED_MAGNITUDE: f64 = (1u64 << 27) as f64;

impl Keys {
    /// The input that `query` encrypts, under the manifest stored with this key, whatever a server now runs.
    ///
    /// `max_magnitude` bounds the input's absolute values. A value that the model never reads is not in the query,
    /// and is `None`. The values carry encryption noise: round them before anyone else sees them.
    pub fn decrypt_query(&self, query: &[u8], max_magnitude: f64) -> Result<Vec<Option<f32>>, Error> {
        let context = self.manifest.context();
        let (Query(ciphertexts), _) = Query::from_bytes(query, self.manifest.schema(), self.id())?;
        let mut input = vec![None; self.manifest.metadata().input.get_input_length()];
        for (ciphertext, spec) in ciphertexts.into_iter().zip(&self.manifest.io().query) {
            if spec.level < 2 {
                let reason = "its ciphertexts have no level to rescale by";
                return Err(veilray_protocol::Error::Malformed { kind: MessageKind::Query, reason }.into());
            }
            let ciphertext = match ciphertext {
                QueryCiphertext::Seeded(seeded) => seeded.expand(context, spec.scale),
                QueryCiphertext::Full(full) => full,
            };
            // Decryption reads one prime, which a query's scale exceeds. So multiply by an integer, and rescale.
            let factor =
                (MAX_ENCODED_MAGNITUDE / max_magnitude * context.modulus(1..2) / spec.scale).floor().max(1.0);
            let products = Ciphertext::linear_combinations(
                context,
                2,
                factor * spec.scale,
                &[&ciphertext],
                &[vec![(0, 1.0)]],
            );
            let rescaled = products[0].rescale(context, 1);
            let trimmed = rescaled.trim(context, context.slot_count());
            let slots = self.client_key.secret_key.decrypt(context, &trimmed, rescaled.scale());
            for (&source, &value) in spec.slot_sources.iter().zip(slots.iter()) {
                if source > 0 {
                    input[source as usize - 1] = Some(value as f32);
                }
            }
        }
        Ok(input)
    }
}
