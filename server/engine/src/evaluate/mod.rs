//! Evaluates a plan on ciphertexts, on any [`Backend`].

mod bsgs;
mod cohort;
mod error;
mod keys;
mod polynomial;
mod query;
mod regression;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use bsgs::BsgsLinearTransform;
use cohort::CohortLinearTransform;
pub use error::EvaluateError;
pub use keys::{EvaluationKeys, PartialKeys};
use polynomial::PolynomialEvaluator;
use query::load_query;
use rayon::prelude::*;
pub use regression::EncryptedTable;
use veilray_ckks::{Backend, Context, CpuBackend};
use veilray_comparison::Circuit;
use veilray_model::Model;
use veilray_protocol::comparison::{RING_SWITCHING_KEY, SUBRING_DEGREE};
use veilray_protocol::{Answer, ComparisonResult, LogitRange, MessageKind, Query, ValidatedManifest};

use crate::compile::{CompileError, Plan, PlannedStage, Source};

/// A compiled model with encoded weights. It answers queries under any client's keys.
pub struct Evaluator<B: Backend = CpuBackend<'static>> {
    backend: B,
    manifest: Arc<ValidatedManifest>,
    stages: Vec<EncodedStage<B>>,
    circuit: Option<Circuit>,
    accepted_range: LogitRange,
    estimated_time: f64,
}

/// One step of an evaluation. Stages are numbered from 0.
#[derive(Debug, Clone, Copy, PartialEq)]
#[allow(missing_docs)]
pub enum EvaluationStep {
    Query,
    Affine(usize),
    Activation(usize),
    Comparison,
    Answer,
}

struct EncodedStage<B: Backend> {
    sources: Vec<Source>,
    query_ciphertext_count: usize,
    transform: LinearTransform<B>,
    activation: PolynomialEvaluator,
}

enum LinearTransform<B: Backend> {
    Bsgs(BsgsLinearTransform<B>),
    Cohort(CohortLinearTransform),
}

impl Evaluator {
    /// Compiles a model, and encodes it for the CPU.
    pub fn new(model: &Model) -> Result<Self, CompileError> {
        Self::from_plan(model, Plan::compile(model)?)
    }

    /// Encodes, for the CPU, a plan that was compiled from `model`.
    pub fn from_plan(model: &Model, plan: Plan) -> Result<Self, CompileError> {
        Self::with_backend(model, plan, CpuBackend::new)
    }
}

impl<B: Backend> Evaluator<B> {
    /// Encodes a plan that was compiled from `model`. `create_backend` receives the ring that the plan chose.
    pub fn with_backend(
        model: &Model,
        plan: Plan,
        create_backend: impl FnOnce(&'static Context) -> B,
    ) -> Result<Self, CompileError> {
        let manifest = Arc::new(plan.build_manifest(model)?);
        let backend = create_backend(manifest.context());
        let encode_stage = |stage| EncodedStage::new(&backend, manifest.context(), stage);
        let stages = plan.stages.into_par_iter().map(encode_stage).collect::<Result<_, _>>()?;
        Ok(Self {
            backend,
            manifest,
            stages,
            circuit: plan.circuit,
            accepted_range: model.get_accepted_range(),
            estimated_time: plan.time,
        })
    }

    /// The backend, to load a client's keys onto with [`PartialKeys::with_backend`].
    pub fn backend(&self) -> &B {
        &self.backend
    }

    /// The cost model's time for one query, in single-limb NTTs.
    pub fn estimated_time(&self) -> f64 {
        self.estimated_time
    }

    /// The validated manifest.
    pub fn manifest(&self) -> &Arc<ValidatedManifest> {
        &self.manifest
    }

    /// Answers a serialised query, using all of rayon's threads.
    pub fn evaluate_query(&self, query: &[u8], keys: &EvaluationKeys<B>) -> Result<Vec<u8>, EvaluateError> {
        self.evaluate_query_in_steps(query, keys, |_| ())
    }

    /// Like [`Self::evaluate_query`], and calls `on_step_done` as each [`EvaluationStep`] ends.
    pub fn evaluate_query_in_steps(
        &self,
        query: &[u8],
        keys: &EvaluationKeys<B>,
        mut on_step_done: impl FnMut(EvaluationStep) + Send,
    ) -> Result<Vec<u8>, EvaluateError> {
        // Entering the pool once makes each of the many small forks below a cheap thread-local one.
        rayon::scope(|_| {
            let schema = self.manifest.schema();
            let accepted_range = Query::requests_logit_range(query).then_some(self.accepted_range);
            let (query, digest) = Query::from_bytes(query, schema, keys.key_id)?;
            if keys.schema.digest() != schema.digest() {
                return Err(
                    veilray_protocol::Error::ModelMismatch { kind: MessageKind::EvaluationKey }.into()
                );
            }
            let query = load_query(&self.backend, query, schema);
            on_step_done(EvaluationStep::Query);
            let results = self.evaluate_stages(query, keys, &mut on_step_done);
            let answer = if let Some(circuit) = &self.circuit {
                let comparison_result = self.compare_logits(circuit, &results[0], keys);
                on_step_done(EvaluationStep::Comparison);
                comparison_result.to_bytes(schema, keys.key_id, digest)
            } else {
                let period = self.manifest.io().answer.period;
                let trim =
                    |result| self.backend.export_ciphertext(result).trim(self.manifest.context(), period);
                let ciphertexts = results.into_iter().map(trim).collect();
                Answer { ciphertexts, accepted_range }.to_bytes(schema, keys.key_id, digest)
            };
            on_step_done(EvaluationStep::Answer);
            Ok(answer)
        })
    }

    /// Returns the last stage's ciphertexts. They hold partial sums, and must not leave the server untrimmed.
    fn evaluate_stages(
        &self,
        query: Vec<B::Ciphertext>,
        keys: &EvaluationKeys<B>,
        mut on_step_done: impl FnMut(EvaluationStep),
    ) -> Vec<B::Ciphertext> {
        let mut query = query.into_iter();
        let mut results = Vec::<Vec<B::Ciphertext>>::new();
        for (index, stage) in self.stages.iter().enumerate() {
            let stage_query: Vec<_> = query.by_ref().take(stage.query_ciphertext_count).collect();
            let get_input = |source: &Source| match source {
                Source::Stage(index) => &results[*index][..],
                Source::Input => &stage_query[..],
            };
            let inputs: Vec<_> = stage.sources.iter().map(get_input).collect();
            let outputs = match &stage.transform {
                LinearTransform::Bsgs(transform) => transform.apply(&self.backend, &inputs, keys),
                LinearTransform::Cohort(transform) => transform.apply(&self.backend, &inputs),
            };
            drop(stage_query);
            on_step_done(EvaluationStep::Affine(index));
            let activate = |output| stage.activation.evaluate(&self.backend, output, keys);
            results.push(outputs.into_par_iter().map(activate).collect());
            if !stage.activation.is_identity() {
                on_step_done(EvaluationStep::Activation(index));
            }
        }
        results.pop().expect("a plan has at least one stage")
    }

    /// Switches the last stage's result to the subring's secret, and evaluates `circuit` on its coefficients.
    fn compare_logits(
        &self,
        circuit: &Circuit,
        result: &B::Ciphertext,
        keys: &EvaluationKeys<B>,
    ) -> ComparisonResult {
        let switched = self.backend.switch_key(result, RING_SWITCHING_KEY, keys.get_key(RING_SWITCHING_KEY));
        let ring =
            self.backend.export_ciphertext(switched).extract_subring(self.manifest.context(), SUBRING_DEGREE);
        let period = self.manifest.io().answer.period;
        let coefficient_indices = (1..).map(|power| power * SUBRING_DEGREE / (2 * period));
        let tfhe_keys = keys.tfhe_keys.as_ref().expect("a verdict-only manifest requires the TFHE keys");
        ComparisonResult(circuit.evaluate(tfhe_keys, &ring, coefficient_indices))
    }
}

impl<B: Backend> EncodedStage<B> {
    fn new(backend: &B, context: &Context, mut stage: PlannedStage) -> Result<Self, CompileError> {
        let transform = if stage.is_cohort() {
            LinearTransform::Cohort(CohortLinearTransform::new(context, &stage))
        } else {
            let to_error = |reason| CompileError::Unencodable { layer: stage.layer_label.clone(), reason };
            LinearTransform::Bsgs(BsgsLinearTransform::encode(backend, context, &stage).map_err(to_error)?)
        };
        let query_ciphertext_count = stage.query_ciphertext_count();
        let sums = std::mem::take(&mut stage.activation);
        let activation = PolynomialEvaluator::new(sums, |sum| stage.relinearisation_key(sum));
        Ok(Self {
            sources: stage.affine.terms.into_keys().collect(),
            query_ciphertext_count,
            transform,
            activation,
        })
    }
}
