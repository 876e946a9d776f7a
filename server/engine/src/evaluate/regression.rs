//! Logistic regression on an encrypted table. [`veilray_protocol::regression`] defines the packing.

use std::sync::OnceLock;

use rayon::prelude::*;
use veilray_ckks::{Backend, CpuBackend, KeySpec};
use veilray_protocol::regression::{
    JobKind, MOMENTUM_DENOMINATOR, MOMENTUM_NUMERATOR, RegressionPlan, SIGMOID_COEFFICIENTS, SIGMOID_RANGE,
    SLOT_COUNT, TableShape,
};
use veilray_protocol::{Answer, Digest, KeyId, Query};

use super::error::EvaluateError;
use super::keys::EvaluationKeys;
use super::polynomial::PolynomialEvaluator;
use super::query::load_query;
use crate::compile::Polynomial;

/// The level of the margins, which the sigmoid reads.
const MARGIN_LEVEL: usize = 5;
/// The level of the residuals, and of their products with the table.
const GRADIENT_LEVEL: usize = 2;

/// One client's encrypted table. Its chunks may arrive in any order.
pub struct EncryptedTable<B: Backend = CpuBackend<'static>> {
    backend: B,
    plan: RegressionPlan,
    key_id: KeyId,
    chunks: Vec<OnceLock<Chunk<B>>>,
}

struct Chunk<B: Backend> {
    digest: Digest,
    ciphertexts: Vec<B::Ciphertext>,
}

/// Evaluates one query on a complete table.
struct RegressionEvaluator<'a, B: Backend> {
    backend: &'a B,
    shape: TableShape,
    keys: &'a EvaluationKeys<'a, B>,
    table: Vec<&'a B::Ciphertext>,
    answer_scale: f64,
}

impl EncryptedTable {
    /// Creates an empty table on the CPU.
    pub fn new(plan: RegressionPlan, key_id: KeyId) -> Self {
        Self::with_backend(CpuBackend::new(plan.context()), plan, key_id)
    }

    /// The bytes that a complete table and the intermediate values of one query occupy.
    pub fn get_memory_bytes(plan: &RegressionPlan) -> usize {
        let shape = plan.shape;
        let limb_bytes = plan.context().degree() * size_of::<u32>();
        2 * limb_bytes
            * (shape.get_input_level() * (shape.get_ciphertext_count() + shape.get_ciphertexts_per_block())
                + 4 * shape.get_ciphertexts_per_block())
    }
}

impl<B: Backend> EncryptedTable<B> {
    /// Creates an empty table on `backend`, which must compute in the ring of `plan`.
    pub fn with_backend(backend: B, plan: RegressionPlan, key_id: KeyId) -> Self {
        Self {
            chunks: (0..plan.shape.chunk_count()).map(|_| OnceLock::new()).collect(),
            backend,
            plan,
            key_id,
        }
    }

    /// Stores chunk `index`. Repeating a chunk has no effect, and a different one at the same index is a conflict.
    pub fn insert_chunk(&self, index: usize, message: &[u8]) -> Result<(), EvaluateError> {
        let (chunk, digest) = Query::from_bytes(message, &self.plan.chunk_schema, self.key_id)?;
        let ciphertexts = load_query(&self.backend, chunk, &self.plan.chunk_schema);
        drop(self.chunks[index].set(Chunk { digest, ciphertexts }));
        (self.chunks[index].wait().digest == digest).then_some(()).ok_or(EvaluateError::Conflict { index })
    }

    /// Answers a serialised query. It does not modify the table, so a query can be retried.
    pub fn evaluate_query(&self, query: &[u8], keys: &EvaluationKeys<B>) -> Result<Vec<u8>, EvaluateError> {
        let RegressionPlan { shape, query_schema: schema, .. } = &self.plan;
        let chunks: Vec<_> = self.chunks.iter().filter_map(OnceLock::get).collect();
        if chunks.len() < self.chunks.len() {
            return Err(EvaluateError::IncompleteTable {
                received_count: chunks.len(),
                required_count: self.chunks.len(),
            });
        }
        let evaluator = RegressionEvaluator {
            backend: &self.backend,
            shape: *shape,
            keys,
            table: chunks.into_iter().flat_map(|chunk| &chunk.ciphertexts).collect(),
            answer_scale: schema.answer_scale(),
        };
        rayon::scope(|_| {
            let (query, digest) = Query::from_bytes(query, schema, self.key_id)?;
            let query = load_query(&self.backend, query, schema);
            let results = match shape.job_kind() {
                JobKind::Fit => evaluator.run_nesterov_step(&query[0], &query[1], &query[2]),
                JobKind::Score => {
                    vec![evaluator.compute_margins(&evaluator.table, &evaluator.rotate_weights(&query[0]))]
                }
            };
            let trim = |result| self.backend.export_ciphertext(result).trim(schema.context(), SLOT_COUNT);
            let ciphertexts = results.into_iter().map(trim).collect();
            Ok(Answer { ciphertexts, accepted_range: None }.to_bytes(schema, self.key_id, digest))
        })
    }
}

impl<B: Backend> RegressionEvaluator<'_, B> {
    /// One step of Nesterov's accelerated gradient method. Returns the next weights and the next lookahead.
    ///
    /// It takes five levels: one for the margins, three for the sigmoid, and one for the gradient.
    fn run_nesterov_step(
        &self,
        lookahead: &B::Ciphertext,
        decay_factors: &B::Ciphertext,
        weights: &B::Ciphertext,
    ) -> Vec<B::Ciphertext> {
        let Self { backend, shape, .. } = *self;
        let rotated_weights = self.rotate_weights(lookahead);
        let sigmoid = self.compile_sigmoid();
        let compute_residuals = |block: &[&B::Ciphertext]| {
            sigmoid.evaluate(backend, self.compute_margins(block, &rotated_weights), self.keys)
        };
        let residuals: Vec<_> =
            self.table.par_chunks(shape.get_ciphertexts_per_block()).map(compute_residuals).collect();
        let compute_gradient = |rotation: usize| {
            let cells = self.table[rotation..].iter().step_by(shape.get_ciphertexts_per_block());
            let pairs = residuals.iter().zip(cells).map(|(residuals, &cells)| [residuals, cells]);
            self.sum_products(
                GRADIENT_LEVEL,
                pairs.chain((rotation == 0).then_some([decay_factors, lookahead])).collect(),
            )
        };
        let gradients: Vec<_> =
            (0..shape.get_ciphertexts_per_block()).into_par_iter().map(compute_gradient).collect();
        let rotate_right_and_add =
            |sum, gradient| self.rotate_and_add(&sum, shape.rotate_right_key(), &gradient);
        let sum = gradients.into_iter().rev().reduce(rotate_right_and_add).expect("a block is not empty");
        let next_weights = backend.mod_down_and_rescale(sum);

        let momentum = MOMENTUM_NUMERATOR / MOMENTUM_DENOMINATOR;
        let row = vec![(0, 1.0 + momentum), (1, -momentum)];
        let scale = MOMENTUM_DENOMINATOR * self.answer_scale;
        let next_lookahead =
            backend.linear_combinations(1, scale, &[&next_weights, weights], &[row]).remove(0);
        vec![next_weights, next_lookahead]
    }

    /// Compiles `sigmoid(-margin) / n`, where `n` is the number of terms in each slot of the gradient.
    fn compile_sigmoid(&self) -> PolynomialEvaluator {
        let ring = self.backend.parameters();
        let term_weight = 1.0 / self.shape.get_ciphertext_count() as f64;
        let coefficients: Vec<_> = SIGMOID_COEFFICIENTS
            .iter()
            .zip(0..)
            .map(|(coefficient, power)| coefficient * term_weight * (-1f64).powi(power))
            .collect();
        let scale =
            self.answer_scale * ring.last_prime(GRADIENT_LEVEL) / self.backend.get_scale(self.table[0]);
        let mut sums = Polynomial::new(&coefficients, SIGMOID_RANGE, 1.0).compile(ring, MARGIN_LEVEL, scale);
        sums.last_mut().expect("the last sum is the result").constant = coefficients[0];
        PolynomialEvaluator::new(sums, |sum| {
            (!sum.products.is_empty()).then(|| self.shape.relinearisation_key(sum.level))
        })
    }

    /// Returns the weights rotated left by 0, 1, 2 and so on: one rotation for each ciphertext of a block.
    fn rotate_weights(&self, weights: &B::Ciphertext) -> Vec<B::Ciphertext> {
        let spec = self.shape.rotate_left_key();
        let mut rotations = vec![weights.clone()];
        while rotations.len() < self.shape.get_ciphertexts_per_block() {
            rotations.push(self.backend.switch_key(
                &rotations[rotations.len() - 1],
                spec,
                self.keys.get_key(spec),
            ));
        }
        rotations
    }

    fn compute_margins(&self, block: &[&B::Ciphertext], rotated_weights: &[B::Ciphertext]) -> B::Ciphertext {
        let pairs = block.iter().zip(rotated_weights).map(|(&cells, weights)| [cells, weights]).collect();
        let products = self.sum_products(self.shape.get_input_level(), pairs);
        let sum = self
            .shape
            .rotate_and_sum_keys()
            .fold(products, |sum, spec| self.rotate_and_add(&sum, spec, &sum));
        self.backend.mod_down_and_rescale(sum)
    }

    fn sum_products(&self, level: usize, pairs: Vec<[&B::Ciphertext; 2]>) -> B::ExtendedCiphertext {
        let [left_scale, right_scale] = pairs[0].map(|factor| self.backend.get_scale(factor));
        let zero = self.backend.create_zero(level, left_scale * right_scale);
        self.backend.multiply_and_relinearise(
            zero,
            &pairs,
            self.keys.get_key(self.shape.relinearisation_key(level)),
        )
    }

    fn rotate_and_add(
        &self,
        value: &B::ExtendedCiphertext,
        spec: KeySpec,
        addend: &B::ExtendedCiphertext,
    ) -> B::ExtendedCiphertext {
        self.backend.rotate_hoisted_and_add(value, &[self.keys.get_key(spec)], addend)
    }
}
