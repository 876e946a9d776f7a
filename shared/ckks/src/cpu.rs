//! The CPU backend.

use crate::backend::Backend;
use crate::ciphertext::{Ciphertext, DegreeTwoCiphertext, SparseRow};
use crate::encoding::Plaintext;
use crate::key_switching::ExtendedCiphertext;
use crate::keys::SwitchingKey;
use crate::parameters::RingParameters;
use crate::ring::Context;

/// Evaluates with the CPU's vector instructions; with the `parallel` feature, on one rayon task per limb.
#[derive(Clone, Copy)]
pub struct CpuBackend<'a> {
    context: &'a Context,
}

impl<'a> CpuBackend<'a> {
    /// Creates a backend that uses the tables of `context`.
    pub fn new(context: &'a Context) -> Self {
        Self { context }
    }
}

impl Backend for CpuBackend<'_> {
    type Ciphertext = Ciphertext;
    type ExtendedCiphertext = ExtendedCiphertext;
    type Plaintext = Plaintext;
    type SwitchingKey = SwitchingKey;

    fn parameters(&self) -> &RingParameters {
        self.context
    }

    fn load_ciphertext(&self, ciphertext: Ciphertext) -> Ciphertext {
        ciphertext
    }

    fn load_plaintext(&self, plaintext: Plaintext) -> Plaintext {
        plaintext
    }

    fn load_key(&self, key: SwitchingKey) -> SwitchingKey {
        key
    }

    fn export_ciphertext(&self, ciphertext: Ciphertext) -> Ciphertext {
        ciphertext
    }

    fn get_scale(&self, ciphertext: &Ciphertext) -> f64 {
        ciphertext.scale()
    }

    fn linear_combinations(
        &self,
        level: usize,
        scale: f64,
        inputs: &[&Ciphertext],
        rows: &[SparseRow],
    ) -> Vec<Ciphertext> {
        Ciphertext::linear_combinations(self.context, level, scale, inputs, rows)
    }

    fn add_plain(&self, ciphertext: &mut Ciphertext, plaintext: &Plaintext) {
        ciphertext.add_plain(self.context, plaintext);
    }

    fn add_constant(&self, ciphertext: &mut Ciphertext, constant: f64) {
        ciphertext.add_constant(self.context, constant);
    }

    fn rescale(&self, ciphertext: &Ciphertext, level: usize) -> Ciphertext {
        ciphertext.rescale(self.context, level)
    }

    fn multiply_and_relinearise(
        &self,
        addend: Ciphertext,
        pairs: &[[&Ciphertext; 2]],
        key: &SwitchingKey,
    ) -> ExtendedCiphertext {
        DegreeTwoCiphertext::new(self.context, addend, pairs).relinearise(self.context, key)
    }

    fn extend_basis(
        &self,
        ciphertext: &Ciphertext,
        level: usize,
        special_prime_count: usize,
    ) -> ExtendedCiphertext {
        ciphertext.extend_basis(self.context, level, special_prime_count)
    }

    fn create_accumulator(&self, level: usize, special_prime_count: usize, scale: f64) -> ExtendedCiphertext {
        ExtendedCiphertext::zero(self.context, level, special_prime_count, scale)
    }

    fn multiply_accumulate(
        &self,
        accumulator: &mut ExtendedCiphertext,
        terms: &[(&ExtendedCiphertext, &Plaintext)],
    ) {
        accumulator.multiply_accumulate(self.context, terms);
    }

    fn rotate_hoisted(
        &self,
        ciphertext: &ExtendedCiphertext,
        keys: &[&SwitchingKey],
    ) -> Vec<ExtendedCiphertext> {
        ciphertext.rotate_hoisted(self.context, keys, None)
    }

    fn rotate_hoisted_and_add(
        &self,
        ciphertext: &ExtendedCiphertext,
        keys: &[&SwitchingKey],
        addend: &ExtendedCiphertext,
    ) -> ExtendedCiphertext {
        ciphertext.rotate_hoisted(self.context, keys, Some(addend)).remove(0)
    }

    fn mod_down(&self, ciphertext: &ExtendedCiphertext) -> Ciphertext {
        ciphertext.mod_down(self.context)
    }

    fn mod_down_and_rescale(&self, ciphertext: ExtendedCiphertext) -> Ciphertext {
        ciphertext.mod_down_and_rescale(self.context)
    }
}
