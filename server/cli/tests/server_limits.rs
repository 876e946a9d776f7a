//! The server's limits and settings, on loopback.

mod common;

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::time::Duration;

use common::*;
use serde_json::Value;
use veilray_client::Keys;
use veilray_protocol::Digest;

/// With a byte order mark, a comment, CRLF line ends and a trailing space.
const TOKEN_FILE: &str = "\u{feff}first\r\n# a ward\r\nsecond \r\n";
/// The first three are one client, as a trusted proxy at 127.0.0.0/8 reports it.
const FORWARDED_FOR: [&str; 4] = ["192.0.2.1", "192.0.2.7, 192.0.2.1", "192.0.2.1, 127.0.0.9", "192.0.2.2"];

fn start_server(flags: &[&str]) -> Server {
    Server::start(&[&["--only", "pneumonia-28"], flags].concat())
}

/// The error message of a server that does not start.
fn get_start_error(flags: &[&str]) -> String {
    get_failure_message(&[&["serve", "--bind", "127.0.0.1:0"], flags].concat())
}

fn open_connection(server: &Server, head: &str) -> TcpStream {
    let mut stream = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    stream.write_all(head.replace('\n', "\r\n").as_bytes()).unwrap();
    stream
}

/// Sends the head of a request that uploads key 0.
fn start_key_upload(server: &Server, key_id: &str, framing_header: &str) -> TcpStream {
    open_connection(
        server,
        &format!("PUT /{MODEL}/keys/{key_id}/0 HTTP/1.1\nHost: test\n{framing_header}\n\n"),
    )
}

fn start_anonymous_upload(server: &Server, framing_header: &str) -> TcpStream {
    start_key_upload(server, &"0".repeat(32), framing_header)
}

/// The start of the response, in lower case.
fn read_response(mut stream: TcpStream) -> String {
    let mut bytes = [0; 4096];
    let length = stream.read(&mut bytes).unwrap_or(0);
    String::from_utf8_lossy(&bytes[..length]).to_lowercase()
}

fn send_request(server: &Server, method_and_path: &str, headers: &str) -> String {
    read_response(open_connection(server, &format!("{method_and_path} HTTP/1.1\nHost: test\n{headers}\n")))
}

fn generate_keys(server: &Server) -> Keys {
    Keys::generate(fetch_manifest(server)).unwrap()
}

/// The status and the error code with which the server rejects key 0.
fn get_key_rejection(server: &Server, model_path: &str, keys: &mut Keys) -> String {
    server.get_rejection(
        "PUT",
        &format!("{model_path}/keys/{}/0", keys.id()),
        &keys.generate_evaluation_key(0).unwrap(),
    )
}

#[track_caller]
fn assert_contains_all(text: &str, expected: &[&str]) {
    assert!(expected.iter().all(|part| text.contains(part)), "{expected:?} are not all in {text}");
}

#[test]
fn oversized_content_length_is_rejected() {
    let server = start_server(&[]);
    let response = read_response(start_anonymous_upload(&server, "Content-Length: 99999999999"));
    assert_contains_all(&response, &[" 413 ", "application/problem+json", "body_too_large"]);
}

#[test]
fn endless_chunked_body_is_rejected_within_the_memory_cap() {
    let server = start_server(&["--threads", "2", "--memory", "800"]);
    let mut stream = start_anonymous_upload(&server, "Transfer-Encoding: chunked");
    let chunk = format!("10000\r\n{}\r\n", "x".repeat(0x10000));
    let read_half = stream.try_clone().unwrap();
    let reader = std::thread::spawn(|| read_response(read_half));
    while !reader.is_finished() && stream.write_all(chunk.as_bytes()).is_ok() {}
    assert_contains_all(&reader.join().unwrap(), &[" 413 "]);
    assert!(server.read_peak_bytes().is_none_or(|bytes| bytes < 800_000_000));
}

#[test]
fn body_below_the_minimum_rate_times_out() {
    let server = start_server(&["--patience", "1"]);
    let mut stream = start_anonymous_upload(&server, "Content-Length: 5000");
    for _ in 0..8 {
        drop(stream.write_all(b"x"));
        std::thread::sleep(Duration::from_millis(100));
    }
    assert_contains_all(&read_response(stream), &[" 408 ", "too_slow"]);
}

#[test]
fn incomplete_request_head_times_out() {
    let server = start_server(&["--patience", "1"]);
    assert_contains_all(&read_response(open_connection(&server, "GET /healthz HT")), &[" 408 "]);
}

#[test]
fn truncated_body_is_rejected_and_the_server_keeps_serving() {
    let server = start_server(&[]);
    let stream = start_anonymous_upload(&server, "Content-Length: 5000");
    stream.shutdown(Shutdown::Write).unwrap();
    assert!(!read_response(stream).contains(" 204 "));
    run_successfully(&["predict", SAMPLE, "--model=pneumonia-28", "--age=3", "--server", &server.url]);
}

#[test]
fn slow_upload_finishes_during_shutdown() {
    let mut server = start_server(&["--patience", "1", "--drain", "1"]);
    let mut keys = generate_keys(&server);
    let key = keys.generate_evaluation_key(0).unwrap();
    let mut stream =
        start_key_upload(&server, &keys.id().to_string(), &format!("Content-Length: {}", key.len()));
    assert_contains_all(&send_request(&server, "GET /readyz", ""), &[" 200 "]);
    server.terminate();
    while !send_request(&server, "GET /readyz", "").contains(" 503 ") {}
    for chunk in key.chunks(key.len().div_ceil(25)) {
        stream.write_all(chunk).unwrap();
        std::thread::sleep(Duration::from_millis(100));
    }
    assert_contains_all(&read_response(stream), &[" 204 "]);
    assert!(server.wait().success());
}

#[test]
fn key_with_unreduced_coefficients_creates_no_session() {
    let server = start_server(&[]);
    let mut keys = generate_keys(&server);
    let mut key = keys.generate_evaluation_key(0).unwrap();
    key.truncate(key.len() - size_of::<Digest>());
    key[1000..1016].fill(0xff);
    key.extend(Digest::hash_bytes(&key).0);
    assert_eq!(
        server.get_rejection("PUT", &format!("{MODEL}/keys/{}/0", keys.id()), &key),
        "400 malformed_message"
    );
    assert_contains_all(&server.fetch_metrics(), &["veilray_key_sets 0"]);
}

#[test]
fn key_for_another_model_creates_no_session() {
    let server = start_server(&["--only", "modality"]);
    assert_eq!(
        get_key_rejection(&server, "v1/models/modality", &mut generate_keys(&server)),
        "400 model_mismatch"
    );
    assert_contains_all(&server.fetch_metrics(), &["veilray_key_sets 0"]);
}

#[test]
fn active_keys_hold_their_memory_until_they_are_deleted() {
    let server = start_server(&["--key-memory", "15", "--key-grace", "600"]);
    let mut first_keys = generate_keys(&server);
    let mut second_keys = generate_keys(&server);
    upload_keys(&server, &mut first_keys, 0..1);
    assert_eq!(get_key_rejection(&server, MODEL, &mut second_keys), "503 overloaded");
    assert_eq!(server.send("DELETE", &format!("{MODEL}/keys/{}", first_keys.id()), &[]).0, 204);
    upload_keys(&server, &mut second_keys, 0..1);
}

#[test]
fn client_retries_until_other_keys_expire() {
    let server = start_server(&["--key-memory", "15", "--key-lifetime", "3", "--key-grace", "600"]);
    upload_keys(&server, &mut generate_keys(&server), 0..1);
    run_successfully(&["predict", SAMPLE, "--model=pneumonia-28", "--age=3", "--server", &server.url]);
    assert_contains_all(&server.fetch_metrics(), &["veilray_key_bytes 0"]);
}

/// The status of one request for each `X-Forwarded-For` value, under a rate limit of two requests.
fn get_rate_limited_statuses(flags: &[&str], forwarded_for: [&str; 4]) -> [u16; 4] {
    let server = start_server(&[&["--rate-limit", "2"], flags].concat());
    forwarded_for.map(|value| {
        let response = send_request(&server, "GET /v1/models", &format!("X-Forwarded-For: {value}\n"));
        response.split(' ').nth(1).unwrap().parse().unwrap()
    })
}

#[test]
fn forwarded_address_from_an_untrusted_peer_is_ignored() {
    assert_eq!(get_rate_limited_statuses(&[], FORWARDED_FOR), [200, 200, 429, 429]);
}

#[test]
fn each_address_behind_a_trusted_proxy_has_its_own_quota() {
    assert_eq!(
        get_rate_limited_statuses(&["--trusted-proxy", "127.0.0.0/8"], FORWARDED_FOR),
        [200, 200, 429, 200]
    );
}

#[test]
fn ipv6_addresses_share_the_quota_of_their_prefix() {
    let addresses = ["2001:db8::1", "2001:db8::2", "2001:db8::3", "2001:db8:0:1::1"];
    assert_eq!(get_rate_limited_statuses(&["--trusted-proxy", "127.0.0.1"], addresses), [200, 200, 429, 200]);
}

#[test]
fn rate_limit_rejects_the_api_with_retry_after_and_exempts_the_health_check() {
    let server = start_server(&["--rate-limit", "1"]);
    send_request(&server, "GET /v1/models", "");
    assert_contains_all(&send_request(&server, "GET /v1/models", ""), &["retry-after: ", "rate_limited"]);
    assert_contains_all(&send_request(&server, "GET /healthz", ""), &[" 200 "]);
}

struct Certificate {
    chain_path: String,
    key_path: String,
}

fn write_certificate(directory: &TempDirectory) -> Certificate {
    let certified = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    Certificate {
        chain_path: directory.write("cert.pem", certified.cert.pem()),
        key_path: directory.write("key.pem", certified.signing_key.serialize_pem()),
    }
}

#[test]
fn tls_server_is_accepted_only_with_its_certificate_authority() {
    let directory = TempDirectory::new();
    let Certificate { chain_path, key_path } = write_certificate(&directory);
    let server = start_server(&["--tls-cert", &chain_path, "--tls-key", &key_path]);
    run_successfully(&[
        "predict",
        SAMPLE,
        "--model=pneumonia-28",
        "--age=3",
        "--server",
        &server.url,
        "--ca",
        &chain_path,
    ]);
    assert_contains_all(
        &get_failure_message(&[
            "predict",
            SAMPLE,
            "--model=pneumonia-28",
            "--age=3",
            "--server",
            &server.url,
        ]),
        &["certificate"],
    );
}

#[test]
fn swapped_tls_files_prevent_startup() {
    let directory = TempDirectory::new();
    let Certificate { chain_path, key_path } = write_certificate(&directory);
    assert_contains_all(&get_start_error(&["--tls-cert", &key_path, "--tls-key", &chain_path]), &["for TLS"]);
}

#[test]
fn only_the_tokens_in_the_token_file_are_accepted() {
    let directory = TempDirectory::new();
    let server = start_server(&["--token-file", &directory.write("tokens", TOKEN_FILE)]);
    let build_args = |token| {
        ["predict", SAMPLE, "--model=pneumonia-28", "--age=3", "--server", &server.url, "--token", token]
    };
    run_successfully(&build_args("first"));
    run_successfully(&build_args("second"));
    assert_contains_all(&get_failure_message(&build_args("third")), &["bearer token"]);
}

#[test]
fn page_and_health_check_need_no_token() {
    let directory = TempDirectory::new();
    let server = start_server(&["--token-file", &directory.write("tokens", TOKEN_FILE)]);
    let statuses = ["", "healthz", "metrics", "v1/models"].map(|path| server.send("GET", path, &[]).0);
    assert_eq!(statuses, [200, 200, 401, 401]);
}

#[test]
fn empty_token_file_prevents_startup() {
    let directory = TempDirectory::new();
    assert_contains_all(
        &get_start_error(&["--token-file", &directory.write("empty", "\n")]),
        &["holds no token"],
    );
}

#[test]
fn cors_allows_only_the_listed_origins() {
    let server = start_server(&["--allow-origin", "https://clinic.example/"]);
    let send_preflight = |origin| {
        let headers = format!(
            "Origin: {origin}\nAccess-Control-Request-Method: PUT\nAccess-Control-Request-Headers: x-ward\n"
        );
        send_request(&server, "OPTIONS /v1/models", &headers)
    };
    assert_contains_all(
        &send_preflight("https://clinic.example"),
        &["access-control-allow-origin: https://clinic.example", "x-ward"],
    );
    assert!(!send_preflight("https://other.example").contains("allow-origin"));
    assert!(
        !send_request(&server, "GET /v1/models", "Origin: https://other.example\n").contains("allow-origin")
    );
}

#[test]
fn model_outside_the_only_list_is_not_served() {
    let server = start_server(&[]);
    assert_eq!(server.get_rejection("GET", "v1/models/modality/manifest", &[]), "404 unknown_model");
}

#[test]
fn page_is_compressed_and_has_security_headers() {
    let response = send_request(&start_server(&[]), "GET /", "Accept-Encoding: gzip\n");
    assert_contains_all(&response, &["content-encoding: gzip", "default-src 'none'", "nosniff"]);
}

#[test]
fn page_is_revalidated_by_its_etag() {
    let server = start_server(&[]);
    let response = send_request(&server, "GET /", "");
    assert_contains_all(&response, &["cache-control: no-cache"]);
    let etag = response.split_once("etag: w/").unwrap().1.lines().next().unwrap();
    assert_contains_all(&send_request(&server, "GET /", &format!("If-None-Match: W/{etag}\n")), &[" 304 "]);
}

#[test]
fn keys_and_queries_for_a_replaced_model_are_rejected() {
    let mut old_keys = generate_keys(&start_server(&[]));
    let old_query = old_keys.encrypt_inputs(&[[0.5; 784]]).unwrap().bytes;
    let model = read_bundled_model("pneumonia-28");
    let directory = TempDirectory::new();
    directory.write("pneumonia-28.safetensors", model.with_training_history(Vec::new(), None).to_bytes());
    let server = start_server(&["--models", &directory.path("")]);
    assert_eq!(get_key_rejection(&server, MODEL, &mut old_keys), "400 model_mismatch");

    let mut new_keys = generate_keys(&server);
    upload_keys(&server, &mut new_keys, 0..fetch_manifest(&server).schema().required_keys().len());
    let query_path = format!("{MODEL}/keys/{}/queries", new_keys.id());
    assert_eq!(server.get_rejection("POST", &query_path, &old_query), "400 model_mismatch");
}

#[test]
fn logs_and_metrics_hold_nothing_about_a_patient() {
    let directory = TempDirectory::new();
    let mut command = build_command(&["serve", "--only", "pneumonia-28"]);
    command
        .envs([("VEILRAY_BIND", "127.0.0.1:0"), ("VEILRAY_LOG", "debug")])
        .stderr(std::fs::File::create(directory.path("log")).unwrap());
    let mut server = Server::spawn(command);
    let mut keys = generate_keys(&server);
    upload_keys(&server, &mut keys, 0..1);
    server.send("GET", "jane-doe.png", &[]);
    server.send("POST", &format!("{MODEL}/keys/{}/queries", keys.id()), &[]);
    let metrics = server.fetch_metrics();
    server.terminate();
    server.wait();
    let log = std::fs::read_to_string(directory.path("log")).unwrap();
    assert!(log.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()));
    let secrets = ["127.0.0.1", "pneumonia", "jane", &keys.id().to_string()];
    for text in [log, metrics] {
        assert_contains_all(&text, &["/v1/models/{model}/keys/{id}/{index}", "{id}/queries", "not_found"]);
        assert!(secrets.iter().all(|secret| !text.contains(secret)), "{text}");
    }
}

#[test]
fn clients_beyond_the_queue_capacity_retry_and_get_correct_answers() {
    let server = start_server(&["--queue", "8", "--memory", "1000", "--threads", "2"]);
    let report = run_successfully(&[
        "load",
        "--server",
        &server.url,
        "--clients",
        "10",
        "--connections",
        "6",
        "--queries",
        "1",
    ]);
    assert!(report["right"] == 60 && report["refusals"].as_u64().unwrap() > 0, "{report}");
    assert!(server.read_peak_bytes().is_none_or(|bytes| bytes < 1_000_000_000));
}

#[test]
fn memory_cap_below_the_models_requirement_prevents_startup() {
    assert_contains_all(&get_start_error(&["--only", "pneumonia-28", "--memory", "100"]), &["need --memory"]);
}
