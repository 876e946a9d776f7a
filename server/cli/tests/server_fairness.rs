//! No client, and no kind of job, can starve the others of the server's memory.

mod common;

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::Duration;

use common::*;
use veilray_ckks::SecretKey;
use veilray_client::Keys;
use veilray_engine::{EncryptedTable, PartialKeys};
use veilray_model::{Model, Network};
use veilray_protocol::regression::{RegressionPlan, TableShape};
use veilray_protocol::{
    EvaluationKey, EvaluationKeyMessage, KeyId, MessageSchema, RequiredKey, ValidatedManifest,
};

/// Holds four key sets of `pneumonia-28`, at 12.5 MB each.
const FOUR_KEY_SETS_MB: &str = "55";
/// No session becomes stale during a test.
const LONG_GRACE_SECONDS: &str = "600";

fn start_server(key_memory: &str, grace: &str) -> Server {
    let limits = ["--key-memory", key_memory, "--key-grace", grace];
    Server::start(&[&["--only", "pneumonia-28", "--trusted-proxy", "127.0.0.1"], &limits[..]].concat())
}

/// Encodes evaluation key 0 under a new secret key. Unlike `Keys`, this accepts the schema of a regression job.
fn generate_first_key(schema: &MessageSchema, key_id: KeyId) -> Vec<u8> {
    let RequiredKey::KeySwitching(spec) = schema.required_keys()[0] else {
        panic!("key 0 is not a CKKS key")
    };
    let key = SecretKey::generate(schema.context())
        .unwrap()
        .generate_switching_key(schema.context(), spec)
        .unwrap();
    EvaluationKeyMessage { index: 0, key: EvaluationKey::KeySwitching(key) }.to_bytes(schema, key_id)
}

/// Uploads the first key of a new key set, as the client `client_ip`, and returns the status.
fn start_upload(server: &Server, model_path: &str, schema: &MessageSchema, client_ip: &str) -> u16 {
    static UPLOAD_COUNT: AtomicU8 = AtomicU8::new(0);
    let key_id = KeyId([UPLOAD_COUNT.fetch_add(1, Ordering::Relaxed); 16]);
    let request = ureq::put(format!("{}/{model_path}/keys/{key_id}/0", server.url));
    let request = request.header("x-forwarded-for", client_ip).config().http_status_as_error(false).build();
    request.send(&generate_first_key(schema, key_id)[..]).unwrap().status().as_u16()
}

fn upload_key_set(server: &Server) -> Keys {
    let manifest = fetch_manifest(server);
    let mut keys = Keys::generate(manifest.clone()).unwrap();
    upload_keys(server, &mut keys, 0..manifest.schema().required_keys().len());
    keys
}

fn send_query(server: &Server, keys: &mut Keys) -> u16 {
    let query = keys.encrypt_inputs(&[[0.5; 784]]).unwrap();
    server.send("POST", &format!("{MODEL}/keys/{}/queries", keys.id()), &query.bytes).0
}

fn get_memory_mb_for_two_tables(plan: &RegressionPlan) -> String {
    let table_bytes =
        PartialKeys::get_memory_bytes(&plan.query_schema) + EncryptedTable::get_memory_bytes(plan);
    (2 * table_bytes / 1_000_000 + 2).to_string()
}

/// Starts table jobs until one has to wait, on a server whose key memory would hold two and nothing else.
fn assert_tables_leave_memory_for_an_image_query(shape_name: &str) {
    let plan = RegressionPlan::new(TableShape::from_name(shape_name).unwrap());
    let server = start_server(&get_memory_mb_for_two_tables(&plan), LONG_GRACE_SECONDS);
    let start_job =
        || start_upload(&server, &format!("v1/models/{shape_name}"), &plan.query_schema, "192.0.2.1");
    assert_eq!([start_job(), start_job()], [204, 503]);
    assert_eq!(send_query(&server, &mut upload_key_set(&server)), 200);
}

#[test]
fn fit_jobs_leave_memory_for_an_image_query() {
    assert_tables_leave_memory_for_an_image_query("fit~32768x16");
}

#[test]
fn score_jobs_leave_memory_for_an_image_query() {
    assert_tables_leave_memory_for_an_image_query("score~4096x128");
}

#[test]
fn stale_table_is_evicted_for_the_next_table_and_key_sets_are_not() {
    let plan = RegressionPlan::new(TableShape::from_name("fit~32768x16").unwrap());
    let server = start_server(&get_memory_mb_for_two_tables(&plan), "0");
    let mut keys = upload_key_set(&server);
    for _ in 0..3 {
        assert_eq!(start_upload(&server, "v1/models/fit~32768x16", &plan.query_schema, "192.0.2.1"), 204);
    }
    assert_eq!(send_query(&server, &mut keys), 200);
}

#[test]
fn abandoned_uploads_evict_each_other_and_no_complete_key_set() {
    let server = start_server(FOUR_KEY_SETS_MB, "0");
    let manifest = fetch_manifest(&server);
    let mut key_sets = [(); 3].map(|()| upload_key_set(&server));
    for _ in 0..8 {
        assert_eq!(start_upload(&server, MODEL, manifest.schema(), "192.0.2.1"), 204);
    }
    assert_eq!(key_sets.each_mut().map(|keys| send_query(&server, keys)), [200; 3]);
}

#[test]
fn least_recently_used_key_set_is_evicted_when_key_sets_fill_the_memory() {
    let server = start_server(FOUR_KEY_SETS_MB, "0");
    let mut key_sets = [(); 5].map(|()| upload_key_set(&server));
    assert_eq!(key_sets.each_mut().map(|keys| send_query(&server, keys)), [404, 200, 200, 200, 200]);
}

#[test]
fn flood_of_uploads_from_one_address_does_not_block_another() {
    let server = start_server(FOUR_KEY_SETS_MB, LONG_GRACE_SECONDS);
    let manifest = fetch_manifest(&server);
    let send_flood = || start_upload(&server, MODEL, manifest.schema(), "192.0.2.1");
    assert_eq!([(); 5].map(|()| send_flood()), [204, 204, 204, 204, 503]);

    let mut keys = Keys::generate(manifest.clone()).unwrap();
    upload_keys(&server, &mut keys, 0..1);
    assert_eq!(send_flood(), 503);
    upload_keys(&server, &mut keys, 1..manifest.schema().required_keys().len());
    assert_eq!(send_query(&server, &mut keys), 200);
}

#[test]
fn stalled_cohort_upload_does_not_block_another_cohort() {
    // This cap holds the evaluation of one batch.
    let server =
        Server::start(&["--only", "pneumonia-28", "--threads", "2", "--memory", "4000", "--patience", "600"]);
    let manifest_bytes = server.send("GET", &format!("{MODEL}~cohort/manifest"), &[]).1;
    let manifest = Arc::new(ValidatedManifest::from_bytes(&manifest_bytes).unwrap());
    let mut keys = Keys::generate(manifest.clone()).unwrap();
    let keys_path = format!("{MODEL}~cohort/keys/{}", keys.id());
    for index in 0..manifest.schema().required_keys().len() {
        assert_eq!(
            server
                .send("PUT", &format!("{keys_path}/{index}"), &keys.generate_evaluation_key(index).unwrap())
                .0,
            204
        );
    }
    let start_batch = |content_length: usize, body: &[u8]| {
        let mut stream = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        write!(
            stream,
            "POST /{keys_path}/queries HTTP/1.1\r\nHost: test\r\nContent-Length: {content_length}\r\n\r\n"
        )
        .unwrap();
        stream.write_all(body).unwrap();
        stream
    };
    // More than the socket buffers hold, so the server has admitted this batch when the write returns.
    let _stalled = start_batch(manifest.schema().get_query_bytes(), &vec![0; 40_000_000]);

    let mut status_line = String::new();
    BufReader::new(start_batch(7, b"garbage")).read_line(&mut status_line).unwrap();
    assert!(status_line.contains(" 400 "), "the second batch reaches the evaluator: {status_line}");
}

#[test]
fn model_whose_weights_cannot_be_encoded_prevents_startup() {
    let model = read_bundled_model("pneumonia-28");
    let mut layers = model.network().layers().to_vec();
    layers.last_mut().unwrap().bias.fill(1e30);
    let mut network = Network::new(model.network().shapes()[0]);
    for layer in layers {
        network.push(layer).unwrap();
    }
    let broken = Model::new(model.metadata().clone(), network, model.magnitudes().to_vec()).unwrap();
    let directory = TempDirectory::new();
    directory.write("broken.safetensors", broken.to_bytes());

    let args = ["serve", "--bind", "127.0.0.1:0", "--only", "broken", "--models", &directory.path("")];
    let mut server = build_command(&args).stdout(std::process::Stdio::piped()).spawn().unwrap();
    let mut first_line = String::new();
    BufReader::new(server.stdout.take().unwrap()).read_line(&mut first_line).unwrap();
    server.kill().unwrap();
    server.wait().unwrap();
    assert!(first_line.contains("cannot serve the model broken: layer"), "{first_line}");
}
