//! Loads a parsed query onto a backend.

use rayon::prelude::*;
use veilray_ckks::Backend;
use veilray_protocol::{CiphertextSpec, MessageSchema, Query, QueryCiphertext};

/// Expands the query's seeded masks, and loads its ciphertexts.
pub(super) fn load_query<B: Backend>(
    backend: &B,
    Query(ciphertexts): Query,
    schema: &MessageSchema,
) -> Vec<B::Ciphertext> {
    let load_ciphertext = |(ciphertext, spec): (_, &CiphertextSpec)| {
        backend.load_ciphertext(match ciphertext {
            QueryCiphertext::Seeded(seeded) => seeded.expand(schema.context(), spec.scale),
            QueryCiphertext::Full(full) => full,
        })
    };
    ciphertexts.into_par_iter().zip(schema.query_specs()).map(load_ciphertext).collect()
}
