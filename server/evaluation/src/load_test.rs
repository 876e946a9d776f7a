//! A load test: many concurrent clients against one server, each with its own keys.

use std::panic::resume_unwind;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::{self, ScopedJoinHandle};
use std::time::{Duration, Instant};

use pollster::block_on;
use serde::Serialize;
use veilray_client::{Client, Error as ClientError, KeyUpload, Keys, Method, Request, Response, Transport};
use veilray_model::Model;
use veilray_protocol::{ErrorCode, ModelName, ValidatedManifest, compute_logit_tolerance};
use veilray_sdk::HttpTransport;

use crate::agreement::compute_max_abs_difference;
use crate::synthetic::{ScoredInput, generate_scored_inputs};

const HEALTH_CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// The size of a load test.
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs)]
pub struct LoadTestOptions {
    pub client_count: usize,
    pub connections_per_client: usize,
    pub queries_per_connection: usize,
}

/// What a load test measured.
#[derive(Debug, Serialize)]
pub struct LoadTestReport {
    /// The number of clients.
    #[serde(rename = "clients")]
    pub client_count: usize,
    /// The number of queries, over all connections.
    #[serde(rename = "queries")]
    pub query_count: usize,
    /// The number of answers that match the plaintext logits.
    #[serde(rename = "right")]
    pub correct_count: usize,
    /// From the first query to the last answer. It excludes key upload, encryption and decryption.
    pub queries_per_second: f64,
    /// The number of 429 and 503 responses to queries. Each such query was retried.
    #[serde(rename = "refusals")]
    pub rejection_count: usize,
    /// The median latency of those responses.
    #[serde(rename = "median_refusal_ms")]
    pub median_rejection_ms: Option<f64>,
    /// The maximum latency of the health checks that ran beside the queries.
    #[serde(rename = "slowest_health_ms")]
    pub max_health_check_ms: f64,
}

/// Why a load test did not finish.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum LoadTestError {
    #[error("a load test checks scores, and the model {name} is verdict-only")]
    VerdictOnly { name: ModelName },
    #[error(transparent)]
    Client(#[from] ClientError),
}

impl LoadTestError {
    /// A stable name for programs to match on.
    pub fn code(&self) -> ErrorCode {
        match self {
            Self::VerdictOnly { .. } => ErrorCode::Failed,
            Self::Client(error) => error.code(),
        }
    }
}

/// Queries the served model `name` with synthetic inputs, and compares each answer with `model` in plaintext.
pub fn run_load_test(
    transport: &HttpTransport,
    name: &ModelName,
    model: &Model,
    options: LoadTestOptions,
) -> Result<LoadTestReport, LoadTestError> {
    let manifest = block_on(Client::default().fetch_manifest(transport, name))?;
    if manifest.is_verdict_only() {
        return Err(LoadTestError::VerdictOnly { name: name.clone() });
    }
    let inputs = generate_scored_inputs(model, options.queries_per_connection);
    let prepare_client = |_| PreparedClient::upload_keys(transport, name, manifest.clone(), &inputs);
    let mut clients = map_on_threads(0..options.client_count, prepare_client)?;
    let run = send_all_queries(transport, &clients, options.connections_per_client)?;

    let mut correct_count = 0;
    for (client, connections) in clients.iter_mut().zip(run.answers.chunks(options.connections_per_client)) {
        for (answer, input) in connections.iter().flat_map(|answers| answers.iter().zip(&inputs)) {
            let prediction = client.upload.keys.decrypt_single_answer(answer, None)?;
            let logit_error = compute_max_abs_difference(&prediction.logits, &input.logits);
            correct_count += usize::from(logit_error <= compute_logit_tolerance(&input.logits));
        }
        block_on(client.upload.delete_remote_keys(transport));
    }
    let query_count = run.answers.iter().map(Vec::len).sum();
    let latencies = &run.rejection_latencies;
    Ok(LoadTestReport {
        client_count: options.client_count,
        query_count,
        correct_count,
        queries_per_second: query_count as f64 / run.duration.as_secs_f64(),
        rejection_count: latencies.len(),
        median_rejection_ms: latencies.get(latencies.len() / 2).copied().map(to_milliseconds),
        max_health_check_ms: to_milliseconds(run.max_health_check_latency),
    })
}

/// A client whose keys are on the server, and whose queries are encrypted.
struct PreparedClient {
    upload: KeyUpload,
    requests: Vec<Request>,
}

impl PreparedClient {
    fn upload_keys(
        transport: &HttpTransport,
        name: &ModelName,
        manifest: Arc<ValidatedManifest>,
        inputs: &[ScoredInput],
    ) -> Result<Self, ClientError> {
        let mut upload = KeyUpload::new(Keys::generate(manifest)?, name);
        block_on(upload.upload_remaining_keys(transport))?;
        let mut requests = Vec::new();
        for ScoredInput { input, .. } in inputs {
            let query = upload.keys.encrypt_inputs(&[input])?;
            requests.push(upload.build_query_request(query.bytes));
        }
        Ok(Self { upload, requests })
    }

    /// Sends the queries in turn, and returns their answers.
    fn send_queries(&self, transport: &impl Transport) -> Result<Vec<Vec<u8>>, ClientError> {
        self.requests.iter().map(|request| block_on(request.clone().send_with_retries(transport))).collect()
    }
}

/// The timed part of a load test.
struct QueryRun {
    /// The answers on each connection, in the order of the clients.
    answers: Vec<Vec<Vec<u8>>>,
    duration: Duration,
    /// In ascending order.
    rejection_latencies: Vec<Duration>,
    max_health_check_latency: Duration,
}

fn send_all_queries(
    transport: &HttpTransport,
    clients: &[PreparedClient],
    connections_per_client: usize,
) -> Result<QueryRun, ClientError> {
    let (sender, receiver) = mpsc::channel();
    let timed_transport = TimedTransport { inner: transport, rejection_latencies: sender };
    let is_running = AtomicBool::new(true);
    thread::scope(|scope| {
        let health_checks = scope.spawn(|| measure_max_health_check_latency(transport, &is_running));
        let start_time = Instant::now();
        let connections = clients.iter().flat_map(|client| vec![client; connections_per_client]);
        let answers = map_on_threads(connections, |client| client.send_queries(&timed_transport));
        let duration = start_time.elapsed();
        is_running.store(false, Ordering::Relaxed);
        let mut rejection_latencies: Vec<Duration> = receiver.try_iter().collect();
        rejection_latencies.sort();
        Ok(QueryRun {
            answers: answers?,
            duration,
            rejection_latencies,
            max_health_check_latency: join_thread(health_checks)?,
        })
    })
}

/// Records the latency of each 429 and 503 response.
struct TimedTransport<'a> {
    inner: &'a HttpTransport,
    rejection_latencies: mpsc::Sender<Duration>,
}

impl Transport for TimedTransport<'_> {
    async fn send_request(&self, request: Request) -> Result<Response, String> {
        let start_time = Instant::now();
        let response = self.inner.send_request(request).await?;
        if matches!(response.status, 429 | 503) {
            self.rejection_latencies.send(start_time.elapsed()).expect("the receiver outlives the queries");
        }
        Ok(response)
    }

    async fn sleep(&self, duration: Duration) {
        self.inner.sleep(duration).await;
    }
}

fn measure_max_health_check_latency(
    transport: &HttpTransport,
    is_running: &AtomicBool,
) -> Result<Duration, ClientError> {
    let mut max_latency = Duration::ZERO;
    while is_running.load(Ordering::Relaxed) {
        let start_time = Instant::now();
        block_on(Request::new(Method::Get, "healthz".into(), None, 0).send_with_retries(transport))?;
        max_latency = max_latency.max(start_time.elapsed());
        thread::sleep(HEALTH_CHECK_INTERVAL);
    }
    Ok(max_latency)
}

/// Runs `job` on one thread for each item, so that all items wait on the network at once.
fn map_on_threads<I: Send, T: Send>(
    items: impl Iterator<Item = I>,
    job: impl Fn(I) -> Result<T, ClientError> + Sync,
) -> Result<Vec<T>, ClientError> {
    thread::scope(|scope| {
        let threads: Vec<_> = items.map(|item| scope.spawn(|| job(item))).collect();
        threads.into_iter().map(join_thread).collect()
    })
}

fn join_thread<T>(thread: ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| resume_unwind(panic))
}

fn to_milliseconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1e3
}
