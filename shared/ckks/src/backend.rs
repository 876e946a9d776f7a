//! The homomorphic operations that a device provides.

use crate::ciphertext::{Ciphertext, SparseRow};
use crate::encoding::Plaintext;
use crate::keys::SwitchingKey;
use crate::parameters::{KeySpec, RingParameters};

/// A device that evaluates whole ciphertexts of one ring.
///
/// Encoding, key generation and decryption stay on the CPU, and their results are loaded. Every operation is exact
/// integer arithmetic, so all backends must export identical ciphertexts. An operation panics if the levels, scales or
/// key parameters of its operands disagree. A clone is another handle to the same device.
pub trait Backend: Clone + Send + Sync {
    /// A ciphertext in basis `Q`.
    type Ciphertext: Clone + Send + Sync;
    /// A ciphertext multiplied by the special primes `P`, in basis `QP`.
    type ExtendedCiphertext: Send + Sync;
    /// An encoded vector.
    type Plaintext: Send + Sync;
    /// A relinearisation, rotation or ring-switching key.
    type SwitchingKey: Send + Sync;

    /// The ring that this backend computes in.
    fn parameters(&self) -> &RingParameters;

    /// Moves a ciphertext to the device.
    fn load_ciphertext(&self, ciphertext: Ciphertext) -> Self::Ciphertext;

    /// Moves a plaintext to the device.
    fn load_plaintext(&self, plaintext: Plaintext) -> Self::Plaintext;

    /// Moves a key to the device.
    fn load_key(&self, key: SwitchingKey) -> Self::SwitchingKey;

    /// Moves a ciphertext from the device.
    fn export_ciphertext(&self, ciphertext: Self::Ciphertext) -> Ciphertext;

    /// Returns the exact scale of a ciphertext.
    fn get_scale(&self, ciphertext: &Self::Ciphertext) -> f64;

    /// Computes `sum(inputs[column] * factor)` for each row, at `level` and `scale`.
    ///
    /// Each factor is rounded to a multiple of its input's scale divided by `scale`. An empty row gives zero.
    fn linear_combinations(
        &self,
        level: usize,
        scale: f64,
        inputs: &[&Self::Ciphertext],
        rows: &[SparseRow],
    ) -> Vec<Self::Ciphertext>;

    /// Adds a plaintext of the same scale, and of the same or a higher level.
    fn add_plain(&self, ciphertext: &mut Self::Ciphertext, plaintext: &Self::Plaintext);

    /// Adds `constant` to every slot.
    fn add_constant(&self, ciphertext: &mut Self::Ciphertext, constant: f64);

    /// Divides by the primes above `level`, and drops them.
    fn rescale(&self, ciphertext: &Self::Ciphertext, level: usize) -> Self::Ciphertext;

    /// Computes `addend + sum(a * b)` with one relinearisation. Each pair's scales multiply to that of `addend`.
    fn multiply_and_relinearise(
        &self,
        addend: Self::Ciphertext,
        pairs: &[[&Self::Ciphertext; 2]],
        key: &Self::SwitchingKey,
    ) -> Self::ExtendedCiphertext;

    /// Drops to `level` and multiplies by the next `special_prime_count` primes.
    fn extend_basis(
        &self,
        ciphertext: &Self::Ciphertext,
        level: usize,
        special_prime_count: usize,
    ) -> Self::ExtendedCiphertext;

    /// Creates a zero for [`Self::multiply_accumulate`] to add to. `scale` excludes the special primes.
    ///
    /// An accumulator must receive a term before it is rotated.
    fn create_accumulator(
        &self,
        level: usize,
        special_prime_count: usize,
        scale: f64,
    ) -> Self::ExtendedCiphertext;

    /// Adds `sum(ciphertext * plaintext)` to `accumulator`. The plaintexts are encoded in basis `QP`.
    fn multiply_accumulate(
        &self,
        accumulator: &mut Self::ExtendedCiphertext,
        terms: &[(&Self::ExtendedCiphertext, &Self::Plaintext)],
    );

    /// Applies each key to one shared decomposition of `ciphertext`.
    ///
    /// The keys are rotation or ring-switching keys that differ only in their kind.
    fn rotate_hoisted(
        &self,
        ciphertext: &Self::ExtendedCiphertext,
        keys: &[&Self::SwitchingKey],
    ) -> Vec<Self::ExtendedCiphertext>;

    /// Computes `addend` plus all the results of [`Self::rotate_hoisted`].
    fn rotate_hoisted_and_add(
        &self,
        ciphertext: &Self::ExtendedCiphertext,
        keys: &[&Self::SwitchingKey],
        addend: &Self::ExtendedCiphertext,
    ) -> Self::ExtendedCiphertext;

    /// ModDown: divides the result of a key switch by the special primes.
    fn mod_down(&self, ciphertext: &Self::ExtendedCiphertext) -> Self::Ciphertext;

    /// Divides by the special primes and by the last prime of the level, in one basis conversion.
    fn mod_down_and_rescale(&self, ciphertext: Self::ExtendedCiphertext) -> Self::Ciphertext;

    /// Creates a noiseless encryption of zero.
    fn create_zero(&self, level: usize, scale: f64) -> Self::Ciphertext {
        self.linear_combinations(level, scale, &[], &[SparseRow::new()]).remove(0)
    }

    /// Performs one whole rotation or ring switch, from basis `Q` to basis `Q`. `spec` describes `key`.
    fn switch_key(
        &self,
        ciphertext: &Self::Ciphertext,
        spec: KeySpec,
        key: &Self::SwitchingKey,
    ) -> Self::Ciphertext {
        let extended = self.extend_basis(ciphertext, spec.level, spec.special_prime_count);
        self.mod_down(&self.rotate_hoisted(&extended, &[key])[0])
    }
}
