//! A client and an evaluator in one process, which exchange the same bytes as they would over a network.

use std::borrow::Borrow;
use std::ops::RangeInclusive;

use rayon::prelude::*;
use veilray_client::Error::OutOfRange;
use veilray_client::{Keys, Prediction};
use veilray_engine::{CompileError, Evaluator, PartialKeys, Plan};
use veilray_model::Model;

use crate::error::Error;

/// Compiles `model` for single queries: to give scores or, with `verdict_only`, verdicts alone.
pub fn compile_plan(model: &Model, verdict_only: bool) -> Result<Plan, CompileError> {
    if verdict_only { Plan::compile_verdict_only(model) } else { Plan::compile(model) }
}

/// Encrypted inference with no network, on an evaluator that it owns or borrows.
pub struct InProcessSession<E> {
    evaluator: E,
    keys: Option<SessionKeys>,
}

struct SessionKeys {
    client: Keys,
    server: PartialKeys,
}

impl<E: Borrow<Evaluator>> InProcessSession<E> {
    /// Keys are generated at the first input.
    pub fn new(evaluator: E) -> Self {
        Self { evaluator, keys: None }
    }

    /// The server's half.
    pub fn evaluator(&self) -> &Evaluator {
        self.evaluator.borrow()
    }

    /// Encrypts, evaluates and decrypts one preprocessed input, as [`Self::measure_batch`] does.
    pub fn compute_logits(&mut self, input: &[f32]) -> Result<Vec<f64>, Error> {
        Ok(self.measure_batch(&[input])?.remove(0).logits)
    }

    /// The results for as many inputs as one query holds, to compare with plaintext: logits out of range count too.
    pub fn measure_batch(&mut self, inputs: &[impl AsRef<[f32]> + Sync]) -> Result<Vec<Prediction>, Error> {
        let results = self.predict_batch(inputs)?;
        ignore_logit_range(self.evaluator(), results)
    }

    /// The outcome that a client gives for each of as many inputs as one query holds.
    pub fn predict_batch(
        &mut self,
        inputs: &[impl AsRef<[f32]> + Sync],
    ) -> Result<Vec<Result<Prediction, veilray_client::Error>>, Error> {
        let evaluator = self.evaluator.borrow();
        let SessionKeys { client, server } = match &mut self.keys {
            Some(keys) => keys,
            empty => {
                let (client, messages) = generate_keys(evaluator)?;
                let server = load_keys(&client, &messages)?;
                empty.insert(SessionKeys { client, server })
            }
        };
        let query = rayon::scope(|_| client.encrypt_inputs(inputs))?;
        let answer = evaluator.evaluate_query(&query.bytes, &server.require_complete()?)?;
        Ok(client.decrypt_answer(&answer, query.context))
    }
}

/// Fails if any of `results` failed, except for logits that were decrypted correctly and are out of range.
pub fn ignore_logit_range(
    evaluator: &Evaluator,
    results: Vec<Result<Prediction, veilray_client::Error>>,
) -> Result<Vec<Prediction>, Error> {
    let metadata = evaluator.manifest().metadata();
    let recover = |result| match result {
        Err(OutOfRange { logits }) if !logits.is_empty() => Ok(Prediction::new(metadata, logits)),
        result => Ok(result?),
    };
    results.into_iter().map(recover).collect()
}

/// A model's evaluator for many images at once.
pub struct CohortEvaluator {
    /// Evaluates one batch.
    pub evaluator: Evaluator,
    /// From the fewest images that it answers sooner than single queries would, to the most that it holds.
    pub sizes: RangeInclusive<usize>,
}

impl CohortEvaluator {
    /// `None` if the model is verdict-only or has no cohort plan, if a batch needs more than `max_bytes`, or if no
    /// batch would be faster than `single`.
    pub fn new(model: &Model, single: &Evaluator, max_bytes: usize) -> Option<Self> {
        let plan = (!single.manifest().is_verdict_only()).then(|| Plan::compile_cohort(model))??;
        let ciphertext_bytes = plan.ciphertext_bytes();
        let evaluator = Evaluator::from_plan(model, plan).ok()?;
        let break_even_size = (evaluator.estimated_time() / single.estimated_time()).ceil() as usize;
        let sizes = break_even_size.max(2)..=evaluator.manifest().get_max_batch_size();
        let batch_bytes = evaluator.manifest().schema().get_max_query_message_bytes() + ciphertext_bytes;
        (batch_bytes <= max_bytes && !sizes.is_empty()).then_some(Self { evaluator, sizes })
    }
}

/// Generates a client's keys, and the messages that it would upload.
pub fn generate_keys(evaluator: &Evaluator) -> Result<(Keys, Vec<Vec<u8>>), Error> {
    rayon::scope(|_| {
        let mut client = Keys::generate(evaluator.manifest().clone())?;
        let messages = client.generate_evaluation_keys()?;
        Ok((client, messages))
    })
}

/// Loads those messages, as a server would.
pub fn load_keys(client: &Keys, messages: &[Vec<u8>]) -> Result<PartialKeys, Error> {
    let server = PartialKeys::new(client.manifest().schema().clone(), client.id());
    messages.par_iter().try_for_each(|message| server.insert_key(message).map(drop))?;
    Ok(server)
}
