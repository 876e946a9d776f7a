//! Slot-wise arithmetic that manages levels, scales and keys for the caller.

use std::cmp::Ordering;

use zeroize::Zeroizing;

use crate::backend::Backend;
use crate::ciphertext::Ciphertext;
use crate::cpu::CpuBackend;
use crate::error::Error;
use crate::keys::{SecretKey, SwitchingKey};
use crate::parameters::{KeySpec, KeySwitchKind};
use crate::ring::Context;

/// A value at a scale near 2^30 needs two primes.
const MIN_LEVEL: usize = 2;
/// Separates the scale of a rescaled ciphertext, near 2^30, from that of a product, near 2^60.
const MAX_RESCALED_SCALE: f64 = (1u64 << 45) as f64;
/// The scale at which one prime holds slots whose absolute values average up to 60.
const DECRYPTION_SCALE: f64 = (1 << 23) as f64;

/// An operation that a [`VectorEvaluator`] cannot perform on its operands.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[allow(missing_docs)]
pub enum OperationError {
    #[error("depth {depth} exceeds {max_depth}, the maximum for this ring")]
    DepthTooLarge { depth: usize, max_depth: usize },
    #[error("{length} values cannot be encrypted; expected a power of two up to {slot_count}")]
    InvalidLength { length: usize, slot_count: usize },
    #[error("a ciphertext at level {level} cannot be multiplied again; generate keys for a greater depth")]
    DepthExhausted { level: usize },
    #[error("an operand is a product at scale {scale:.3e}; rescale it first")]
    RescaleRequired { scale: f64 },
    #[error("the ciphertext has scale {scale:.3e} and is not a product, so a rescale would erase it")]
    AlreadyRescaled { scale: f64 },
    #[error("no key was generated for {kind:?} at level {level}")]
    MissingKey { kind: KeySwitchKind, level: usize },
    #[error(transparent)]
    Scheme(#[from] Error),
}

/// Adds, multiplies, rotates and rescales encrypted vectors. It holds evaluation keys, and no secret.
///
/// Each level has one fixed scale, and an operand at a higher level is converted to the level and scale of the other
/// (Kim, Papadimitriou and Polyakov, "Approximate Homomorphic Encryption with Reduced Approximation Error", 2022).
/// The absolute values of a decrypted vector must average less than 60.
///
/// ```
/// use veilray_ckks::{Context, SecretKey, VectorEvaluator};
///
/// // The first four primes of `n8192`. `veilray_protocol::PARAMETER_SETS` has the contexts of all pinned sets.
/// let context = Context::new(8192, &[1073692673, 1073643521, 1073479681, 1073430529])?;
/// let mut secret_key = SecretKey::generate(&context)?;
/// let evaluator = VectorEvaluator::generate(&context, &mut secret_key, 1, &[1])?;
///
/// let x = evaluator.encrypt(&mut secret_key, &[1.0, 2.0, 3.0, 4.0])?;
/// let square = evaluator.rescale(&evaluator.multiply(&x, &x)?)?;
/// let result = evaluator.add(&square, &evaluator.rotate(&x, 1)?)?;
///
/// let slots = evaluator.decrypt(&secret_key, &result)?;
/// assert_eq!(slots[..4].iter().map(|slot| slot.round()).collect::<Vec<_>>(), [3.0, 7.0, 13.0, 17.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct VectorEvaluator<'a> {
    context: &'a Context,
    backend: CpuBackend<'a>,
    top_level: usize,
    keys: Vec<SwitchingKey>,
}

impl<'a> VectorEvaluator<'a> {
    /// Generates the keys for `depth` successive multiplications, and for left rotations by each of `rotation_steps`.
    pub fn generate(
        context: &'a Context,
        secret_key: &mut SecretKey,
        depth: usize,
        rotation_steps: &[usize],
    ) -> Result<Self, OperationError> {
        // The top level needs one special prime above it.
        let top_level = depth.saturating_add(MIN_LEVEL);
        if top_level >= context.prime_count() {
            let max_depth = context.prime_count().saturating_sub(MIN_LEVEL + 1);
            return Err(OperationError::DepthTooLarge { depth, max_depth });
        }
        let mut keys = Vec::new();
        for level in MIN_LEVEL..=top_level {
            let special_prime_count = level.min(context.prime_count() - level);
            let rotations = rotation_steps.iter().map(|&steps| KeySwitchKind::Rotation(steps));
            for kind in rotations.chain((level > MIN_LEVEL).then_some(KeySwitchKind::Relinearisation)) {
                let spec = KeySpec { kind, level, special_prime_count, digit_width: special_prime_count };
                keys.push(secret_key.generate_switching_key(context, spec)?.expand(context, spec));
            }
        }
        Ok(Self { context, backend: CpuBackend::new(context), top_level, keys })
    }

    /// Encrypts `values`, repeated to fill all slots. Their count must be a power of two.
    pub fn encrypt(&self, secret_key: &mut SecretKey, values: &[f64]) -> Result<Ciphertext, OperationError> {
        let slot_count = self.context.slot_count();
        if !values.len().is_power_of_two() || values.len() > slot_count {
            return Err(OperationError::InvalidLength { length: values.len(), slot_count });
        }
        // The square of each level's scale, divided by its last prime, is the scale of the level below.
        let scale = (MIN_LEVEL + 1..=self.top_level)
            .fold(self.context.last_prime(MIN_LEVEL), |lower, level| {
                (lower * self.context.last_prime(level)).sqrt()
            });
        Ok(secret_key.encrypt(self.context, values, self.top_level, scale)?.expand(self.context, scale))
    }

    /// Decrypts all slots. Round them before disclosing them, as [`SecretKey::decrypt`] explains.
    pub fn decrypt(
        &self,
        secret_key: &SecretKey,
        ciphertext: &Ciphertext,
    ) -> Result<Zeroizing<Vec<f64>>, OperationError> {
        require_rescaled(ciphertext)?;
        let trimmed =
            self.convert(ciphertext, 1, DECRYPTION_SCALE).trim(self.context, self.context.slot_count());
        Ok(secret_key.decrypt(self.context, &trimmed, DECRYPTION_SCALE))
    }

    /// Adds slot by slot. Either both operands are products that await a rescale, or neither is.
    pub fn add(&self, left: &Ciphertext, right: &Ciphertext) -> Result<Ciphertext, OperationError> {
        if is_product(left) != is_product(right) {
            return Err(OperationError::RescaleRequired { scale: left.scale().max(right.scale()) });
        }
        let [left, right] = self.align_levels(left, right);
        let row = vec![(0, 1.0), (1, 1.0)];
        Ok(self.backend.linear_combinations(left.level(), left.scale(), &[&left, &right], &[row]).remove(0))
    }

    /// Multiplies slot by slot, and relinearises. Follow it with [`Self::rescale`].
    pub fn multiply(&self, left: &Ciphertext, right: &Ciphertext) -> Result<Ciphertext, OperationError> {
        require_rescaled(left)?;
        require_rescaled(right)?;
        let [left, right] = self.align_levels(left, right);
        let level = left.level();
        if level <= MIN_LEVEL {
            return Err(OperationError::DepthExhausted { level });
        }
        let key = self.find_key(KeySwitchKind::Relinearisation, level)?;
        let zero = self.backend.create_zero(level, left.scale() * right.scale());
        Ok(self.backend.mod_down(&self.backend.multiply_and_relinearise(zero, &[[&left, &right]], key)))
    }

    /// Rotates the slots left: slot `i` of the result is slot `i + steps` of `ciphertext`.
    pub fn rotate(&self, ciphertext: &Ciphertext, steps: usize) -> Result<Ciphertext, OperationError> {
        let key = self.find_key(KeySwitchKind::Rotation(steps), ciphertext.level())?;
        Ok(self.backend.switch_key(ciphertext, key.spec(), key))
    }

    /// Divides a product by its last prime, which restores a scale near 2^30 and consumes one level.
    pub fn rescale(&self, product: &Ciphertext) -> Result<Ciphertext, OperationError> {
        if !is_product(product) {
            return Err(OperationError::AlreadyRescaled { scale: product.scale() });
        }
        Ok(self.backend.rescale(product, product.level() - 1))
    }

    fn find_key(&self, kind: KeySwitchKind, level: usize) -> Result<&SwitchingKey, OperationError> {
        let key = self.keys.iter().find(|key| key.spec().kind == kind && key.spec().level == level);
        key.ok_or(OperationError::MissingKey { kind, level })
    }

    fn align_levels(&self, left: &Ciphertext, right: &Ciphertext) -> [Ciphertext; 2] {
        match left.level().cmp(&right.level()) {
            Ordering::Less => [left.clone(), self.convert(right, left.level(), left.scale())],
            Ordering::Equal => [left.clone(), right.clone()],
            Ordering::Greater => [self.convert(left, right.level(), right.scale()), right.clone()],
        }
    }

    /// Brings a ciphertext to a lower `level` and to `scale`, with one constant multiplication and one rescale.
    fn convert(&self, ciphertext: &Ciphertext, level: usize, scale: f64) -> Ciphertext {
        let product_scale = scale * self.context.last_prime(level + 1);
        let products =
            self.backend.linear_combinations(level + 1, product_scale, &[ciphertext], &[vec![(0, 1.0)]]);
        self.backend.rescale(&products[0], level)
    }
}

fn is_product(ciphertext: &Ciphertext) -> bool {
    ciphertext.scale() > MAX_RESCALED_SCALE
}

fn require_rescaled(ciphertext: &Ciphertext) -> Result<(), OperationError> {
    if is_product(ciphertext) {
        Err(OperationError::RescaleRequired { scale: ciphertext.scale() })
    } else {
        Ok(())
    }
}
