//! Runs a model in this process.

use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, OnceLock};

use veilray_client::{Outcome, Prediction, Scorer};
use veilray_engine::{CompileError, Evaluator};
use veilray_model::Model;
use veilray_protocol::Problem;

use crate::error::Error;
use crate::in_process::{CohortEvaluator, InProcessSession, compile_plan};

const DEFAULT_COHORT_BYTES: usize = 2_000_000_000;

/// How a [`Predictor`](crate::Predictor) runs its models.
#[derive(Debug, Clone, Copy)]
pub struct PredictorOptions {
    /// Gives the values that the last layer reads, in place of the logits.
    pub features: bool,
    /// Gives verdicts and no scores. A server's model must already be served so.
    pub verdict_only: bool,
    /// Skips encryption. It applies only in this process.
    pub plaintext: bool,
    /// The most memory for a cohort in this process; 2 GB by default. Zero turns cohorts off, on a server too.
    pub max_cohort_bytes: usize,
}

impl Default for PredictorOptions {
    fn default() -> Self {
        Self {
            features: false,
            verdict_only: false,
            plaintext: false,
            max_cohort_bytes: DEFAULT_COHORT_BYTES,
        }
    }
}

type Session = InProcessSession<Arc<Evaluator>>;

/// A model whose plans are compiled when first needed, since a run may have no image for it.
///
/// No lock is held while it computes, because rayon may run another caller's job on a waiting thread.
pub(crate) struct LocalModel {
    pub name: String,
    pub model: Model,
    pub options: PredictorOptions,
    evaluator: OnceLock<Arc<Evaluator>>,
    cohort: OnceLock<Option<CohortEvaluator>>,
    /// Sessions that are not in use. Each concurrent caller takes one, or generates keys of its own.
    idle_sessions: Mutex<Vec<Session>>,
}

impl LocalModel {
    pub fn new(name: String, model: Model, options: PredictorOptions) -> Self {
        Self {
            name,
            model,
            options,
            evaluator: OnceLock::new(),
            cohort: OnceLock::new(),
            idle_sessions: Mutex::default(),
        }
    }

    pub fn compile_evaluator(&self) -> Result<&Arc<Evaluator>, CompileError> {
        if let Some(evaluator) = self.evaluator.get() {
            return Ok(evaluator);
        }
        let evaluator =
            Evaluator::from_plan(&self.model, compile_plan(&self.model, self.options.verdict_only)?)?;
        Ok(self.evaluator.get_or_init(|| evaluator.into()))
    }

    fn compile_cohort(&self) -> Option<&CohortEvaluator> {
        if self.options.plaintext || self.options.max_cohort_bytes == 0 {
            return None;
        }
        if let Some(cohort) = self.cohort.get() {
            return cohort.as_ref();
        }
        let cohort =
            CohortEvaluator::new(&self.model, self.compile_evaluator().ok()?, self.options.max_cohort_bytes);
        self.cohort.get_or_init(|| cohort).as_ref()
    }

    fn predict_batch(
        &self,
        inputs: &[Vec<f32>],
    ) -> Result<Vec<Result<Prediction, veilray_client::Error>>, Error> {
        if self.options.plaintext {
            return Ok(inputs.iter().map(|input| self.predict_plaintext(input)).collect());
        }
        if let Some(cohort) = (inputs.len() > 1).then(|| self.compile_cohort()).flatten() {
            return InProcessSession::new(&cohort.evaluator).predict_batch(inputs);
        }
        let evaluator = self.compile_evaluator()?;
        let lock_sessions = || self.idle_sessions.lock().expect("no thread panics while it holds the lock");
        let idle_session = lock_sessions().pop();
        let mut session = idle_session.unwrap_or_else(|| InProcessSession::new(evaluator.clone()));
        let results = session.predict_batch(inputs);
        lock_sessions().push(session);
        results
    }

    fn predict_plaintext(&self, input: &[f32]) -> Result<Prediction, veilray_client::Error> {
        let metadata = self.model.metadata();
        let logits = self.model.network().forward(input);
        let prediction = Prediction::new_in_range(metadata, logits, Some(self.model.get_accepted_range()))?;
        Ok(if self.options.verdict_only {
            prediction.to_verdict_only(&metadata.to_output_spec())
        } else {
            prediction
        })
    }
}

pub(crate) struct LocalScorer<'a>(pub &'a [LocalModel]);

impl Scorer for LocalScorer<'_> {
    fn get_cohort_sizes(&self, model_index: usize) -> Option<RangeInclusive<usize>> {
        self.0[model_index].compile_cohort().map(|cohort| cohort.sizes.clone())
    }

    async fn score_inputs(&self, model_index: usize, inputs: &[Vec<f32>]) -> Result<Vec<Outcome>, Problem> {
        let model = &self.0[model_index];
        let name_model = |prediction| Prediction { model: model.name.clone(), ..prediction };
        let results = model.predict_batch(inputs)?;
        Ok(results.into_iter().map(|result| result.map(name_model).map_err(Problem::from)).collect())
    }
}
