//! Times each step of encrypted inference. The scripts that benchmark other libraries report the same quantities.

use std::time::Instant;

use rayon::prelude::*;
use serde::Serialize;
use veilray_client::{Keys, Prediction};
use veilray_engine::{CompileError, EvaluationKeys, EvaluationStep, Evaluator, PartialKeys};
use veilray_model::Model;
use veilray_sdk::in_process::{CohortEvaluator, generate_keys, ignore_logit_range, load_keys};

use crate::agreement::{Agreement, PredictionPair};
use crate::error::Error;
use crate::metrics::compute_quantile;
use crate::synthetic::{ScoredInput, generate_scored_inputs};

/// More single-image queries than this do not improve the estimate of a median.
const MAX_SINGLE_QUERY_COUNT: usize = 200;
const PROFILE_RUN_COUNT: usize = 9;
/// Each run is one forward and one inverse NTT.
const NTT_CALIBRATION_RUNS: usize = 100;

/// The result of [`run_benchmark`]. Single-image times are medians.
#[derive(Debug, Serialize)]
#[allow(missing_docs)]
pub struct Benchmark {
    pub encrypt_ms: f64,
    /// From the serialised query to the serialised answer, with the keys already loaded.
    pub evaluate_ms: f64,
    pub decrypt_ms: f64,
    pub query_bytes: usize,
    pub answer_bytes: usize,
    pub keygen_ms: f64,
    pub key_bytes: usize,
    /// The size of the expanded keys in a server's memory.
    pub key_memory_bytes: usize,
    /// The time to compile the model and encode its weights.
    pub load_ms: f64,
    /// Over both the single-image queries and the cohorts.
    #[serde(flatten)]
    pub agreement: Agreement,
    /// The number of predictions in `agreement`.
    #[serde(rename = "compared")]
    pub compared_count: usize,
    #[serde(rename = "images")]
    pub image_count: usize,
    /// The server's throughput when all images arrive together, in cohorts if those are faster.
    pub images_per_second: f64,
    #[serde(rename = "threads")]
    pub thread_count: usize,
    #[serde(rename = "instructions")]
    pub instruction_set: &'static str,
    /// The time of one NTT of one limb, on one thread.
    #[serde(rename = "transform_us")]
    pub ntt_us: f64,
    pub stages: Vec<StageTiming>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cohort: Option<CohortTiming>,
}

/// The cost of one step in the evaluation of a single-image query.
#[derive(Debug, Serialize)]
#[allow(missing_docs)]
pub struct StageTiming {
    pub name: String,
    #[serde(rename = "ms")]
    pub duration_ms: f64,
    #[serde(rename = "transforms")]
    pub ntt_count: usize,
    /// The time of those NTTs divided evenly among the threads: a lower bound on `duration_ms`.
    #[serde(rename = "floor_ms")]
    pub ntt_ms: f64,
}

/// Totals over all cohort batches.
#[derive(Debug, Default, Serialize)]
#[allow(missing_docs)]
pub struct CohortTiming {
    pub evaluate_ms: f64,
    /// Key generation, encryption, evaluation and decryption.
    pub end_to_end_ms: f64,
    pub key_bytes: usize,
    pub query_bytes: usize,
    pub answer_bytes: usize,
}

/// The encryption, evaluation and decryption of one query.
struct RoundTrip {
    query: Vec<u8>,
    answer_bytes: usize,
    predictions: Vec<Prediction>,
    encrypt_ms: f64,
    evaluate_ms: f64,
    decrypt_ms: f64,
}

struct CohortRun {
    timing: CohortTiming,
    predictions: Vec<Prediction>,
}

struct Profile {
    ntt_us: f64,
    stages: Vec<StageTiming>,
}

/// One measurement of one evaluation step.
struct StepSample {
    step: EvaluationStep,
    duration_ms: f64,
    ntt_count: usize,
}

/// Benchmarks `image_count` synthetic images on the current rayon pool. A cohort may use `max_cohort_bytes` of memory.
///
/// # Panics
///
/// If `image_count` is zero.
pub fn run_benchmark(
    model: &Model,
    load_evaluator: impl FnOnce() -> Result<Evaluator, CompileError>,
    image_count: usize,
    max_cohort_bytes: usize,
) -> Result<Benchmark, Error> {
    let samples = generate_scored_inputs(model, image_count);
    let inputs: Vec<_> = samples.iter().map(|sample| &sample.input[..]).collect();
    let (evaluator, load_ms) = measure_time(load_evaluator)?;
    let ((mut client_keys, key_messages), keygen_ms) = measure_time(|| generate_keys(&evaluator))?;
    let server_keys = load_keys(&client_keys, &key_messages)?;
    let evaluation_keys = server_keys.require_complete()?;

    let round_trips: Vec<_> = inputs
        .chunks(1)
        .take(MAX_SINGLE_QUERY_COUNT)
        .map(|batch| run_round_trip(&evaluator, &mut client_keys, &evaluation_keys, batch))
        .collect::<Result<_, _>>()?;
    let Profile { ntt_us, stages } = profile_query(&evaluator, &round_trips[0].query, &evaluation_keys)?;

    let cohort_run = CohortEvaluator::new(model, &evaluator, max_cohort_bytes)
        .filter(|cohort| image_count >= *cohort.sizes.start())
        .map(|cohort| run_cohorts(&cohort, &inputs))
        .transpose()?;
    let ms_per_image = match &cohort_run {
        Some(run) => run.timing.evaluate_ms / image_count as f64,
        None => measure_concurrent_ms(&evaluator, &round_trips, &evaluation_keys)? / round_trips.len() as f64,
    };

    let single_predictions = round_trips.iter().flat_map(|round_trip| &round_trip.predictions);
    let cohort_predictions = cohort_run.iter().flat_map(|run| &run.predictions);
    let pairs: Vec<_> = samples
        .iter()
        .zip(single_predictions)
        .chain(samples.iter().zip(cohort_predictions))
        .map(|(ScoredInput { logits, .. }, prediction)| PredictionPair {
            plain_logits: logits,
            decrypted: Some(prediction),
        })
        .collect();
    Ok(Benchmark {
        encrypt_ms: compute_median(round_trips.iter().map(|round_trip| round_trip.encrypt_ms)),
        evaluate_ms: compute_median(round_trips.iter().map(|round_trip| round_trip.evaluate_ms)),
        decrypt_ms: compute_median(round_trips.iter().map(|round_trip| round_trip.decrypt_ms)),
        query_bytes: round_trips[0].query.len(),
        answer_bytes: round_trips[0].answer_bytes,
        keygen_ms,
        key_bytes: key_messages.iter().map(Vec::len).sum(),
        key_memory_bytes: PartialKeys::get_memory_bytes(evaluator.manifest().schema()),
        load_ms,
        agreement: Agreement::new(&model.metadata().to_output_spec(), &pairs),
        compared_count: pairs.len(),
        image_count,
        images_per_second: (1e5 / ms_per_image).round() / 100.0,
        thread_count: rayon::current_num_threads(),
        instruction_set: veilray_ckks::detect_instruction_set(),
        ntt_us,
        stages,
        cohort: cohort_run.map(|run| run.timing),
    })
}

fn run_round_trip(
    evaluator: &Evaluator,
    client_keys: &mut Keys,
    evaluation_keys: &EvaluationKeys,
    inputs: &[&[f32]],
) -> Result<RoundTrip, Error> {
    let (query, encrypt_ms) = measure_time(|| rayon::scope(|_| client_keys.encrypt_inputs(inputs)))?;
    let (answer, evaluate_ms) = measure_time(|| evaluator.evaluate_query(&query.bytes, evaluation_keys))?;
    let (predictions, decrypt_ms) =
        measure_time(|| ignore_logit_range(evaluator, client_keys.decrypt_answer(&answer, query.context)))?;
    Ok(RoundTrip {
        query: query.bytes,
        answer_bytes: answer.len(),
        predictions,
        encrypt_ms,
        evaluate_ms,
        decrypt_ms,
    })
}

/// Returns the wall-clock time to evaluate the queries of all `round_trips` in parallel.
fn measure_concurrent_ms(
    evaluator: &Evaluator,
    round_trips: &[RoundTrip],
    keys: &EvaluationKeys,
) -> Result<f64, Error> {
    let start_time = Instant::now();
    round_trips
        .par_iter()
        .try_for_each(|round_trip| evaluator.evaluate_query(&round_trip.query, keys).map(drop))?;
    Ok(get_elapsed_ms(start_time))
}

fn run_cohorts(cohort: &CohortEvaluator, inputs: &[&[f32]]) -> Result<CohortRun, Error> {
    let start_time = Instant::now();
    let (mut client_keys, key_messages) = generate_keys(&cohort.evaluator)?;
    let server_keys = load_keys(&client_keys, &key_messages)?;
    let evaluation_keys = server_keys.require_complete()?;
    let mut timing =
        CohortTiming { key_bytes: key_messages.iter().map(Vec::len).sum(), ..CohortTiming::default() };
    let mut predictions = Vec::new();
    for batch in inputs.chunks(*cohort.sizes.end()) {
        let round_trip = run_round_trip(&cohort.evaluator, &mut client_keys, &evaluation_keys, batch)?;
        timing.evaluate_ms += round_trip.evaluate_ms;
        timing.query_bytes += round_trip.query.len();
        timing.answer_bytes += round_trip.answer_bytes;
        predictions.extend(round_trip.predictions);
    }
    timing.end_to_end_ms = get_elapsed_ms(start_time);
    Ok(CohortRun { timing, predictions })
}

/// Alternates NTT calibration with evaluation, so that both are measured under the same machine load.
fn profile_query(evaluator: &Evaluator, query: &[u8], keys: &EvaluationKeys) -> Result<Profile, Error> {
    let mut ntt_samples_us = Vec::new();
    let mut runs = Vec::new();
    for _ in 0..PROFILE_RUN_COUNT {
        let start_time = Instant::now();
        evaluator.manifest().context().benchmark_ntt(NTT_CALIBRATION_RUNS);
        ntt_samples_us.push(1e3 * get_elapsed_ms(start_time) / (2 * NTT_CALIBRATION_RUNS) as f64);
        runs.push(measure_steps(evaluator, query, keys)?);
    }
    let ntt_us = compute_median(ntt_samples_us.into_iter());
    let summarise_step = |(index, sample): (usize, &StepSample)| StageTiming {
        name: format_step(sample.step),
        duration_ms: compute_median(runs.iter().map(|run| run[index].duration_ms)),
        ntt_count: sample.ntt_count,
        ntt_ms: (sample.ntt_count as f64 * ntt_us / rayon::current_num_threads() as f64).round() / 1e3,
    };
    Ok(Profile { ntt_us, stages: runs[0].iter().enumerate().map(summarise_step).collect() })
}

fn measure_steps(
    evaluator: &Evaluator,
    query: &[u8],
    keys: &EvaluationKeys,
) -> Result<Vec<StepSample>, Error> {
    // The counter is thread-local.
    let count_ntts = || rayon::broadcast(|_| veilray_ckks::ntt_count()).into_iter().sum::<usize>();
    let mut samples = Vec::new();
    let mut previous_total = count_ntts();
    let mut start_time = Instant::now();
    evaluator.evaluate_query_in_steps(query, keys, |step| {
        let duration_ms = get_elapsed_ms(start_time);
        let total = count_ntts();
        samples.push(StepSample { step, duration_ms, ntt_count: total - previous_total });
        previous_total = total;
        start_time = Instant::now();
    })?;
    Ok(samples)
}

fn format_step(step: EvaluationStep) -> String {
    match step {
        EvaluationStep::Query => "query".into(),
        EvaluationStep::Affine(stage_index) => format!("affine {}", stage_index + 1),
        EvaluationStep::Activation(stage_index) => format!("activation {}", stage_index + 1),
        EvaluationStep::Comparison => "comparison".into(),
        EvaluationStep::Answer => "answer".into(),
    }
}

fn compute_median(values: impl Iterator<Item = f64>) -> f64 {
    compute_quantile(values, 0.5)
}

fn get_elapsed_ms(start_time: Instant) -> f64 {
    start_time.elapsed().as_micros() as f64 / 1e3
}

/// Returns the result of `operation`, and its duration in milliseconds.
fn measure_time<T, E>(operation: impl FnOnce() -> Result<T, E>) -> Result<(T, f64), E> {
    let start_time = Instant::now();
    operation().map(|result| (result, get_elapsed_ms(start_time)))
}
