//! Generates the TFHE keys of a verdict-only model. The worker instantiates this module on first use.

use veilray_ckks::Seed;
use veilray_client::TfheSecret;
use veilray_protocol::comparison::TfheKeyPart;
use wasm_bindgen::prelude::*;
use zeroize::Zeroizing;

fn main() {}

/// Returns the ciphertext bodies of the key part at `part_index`, or `None` if an argument is invalid.
#[wasm_bindgen(js_name = generateKeyBodies)]
pub fn generate_key_bodies(secret_seed: Vec<u8>, part_index: usize, mask_seed: &[u8]) -> Option<Vec<u8>> {
    let secret = TfheSecret::from_seed(Zeroizing::new(secret_seed)[..].try_into().ok()?);
    let part = TfheKeyPart::iter_all().nth(part_index)?;
    secret.generate_key_bodies(part, Seed(mask_seed.try_into().ok()?)).ok()
}
