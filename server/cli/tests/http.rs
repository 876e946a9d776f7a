//! The server's error responses, and what the client does when a server misbehaves.

mod common;

use std::cell::RefCell;
use std::time::Duration;

use common::*;
use serde_json::Value;
use veilray_client::{Client, Keys, Method, Request, Response, Scan, Transport};
use veilray_protocol::{Colour, Manifest, Problem};

/// A server, and one client's keys for it, of which none has been uploaded yet.
struct Fixture {
    server: Server,
    keys: Keys,
    key_count: usize,
}

impl Fixture {
    fn new() -> Self {
        let server = Server::start(&["--only", "pneumonia-28"]);
        let contract = contract(&server);
        Self { server, key_count: contract.keys().len(), keys: Keys::generate(contract).unwrap() }
    }

    fn with_uploaded_keys() -> Self {
        let mut fixture = Self::new();
        upload(&fixture.server, &mut fixture.keys, 0..fixture.key_count);
        fixture
    }

    fn generate_other_keys(&self) -> Keys {
        Keys::generate(contract(&self.server)).unwrap()
    }

    fn get_query_path(&self) -> String {
        format!("{MODEL}/keys/{}/queries", self.keys.id())
    }

    fn get_key_rejection(&self, index: usize, body: &[u8]) -> String {
        self.server.refusal("PUT", &format!("{MODEL}/keys/{}/{index}", self.keys.id()), body)
    }

    fn get_query_rejection(&self, body: &[u8]) -> String {
        self.server.refusal("POST", &self.get_query_path(), body)
    }
}

fn encrypt_query(keys: &mut Keys) -> Vec<u8> {
    keys.encrypt(&[[0.5; 784]]).unwrap().bytes
}

#[test]
fn key_of_the_wrong_length_is_rejected() {
    let mut fixture = Fixture::new();
    let key = fixture.keys.evaluation_key(0).unwrap();
    assert_eq!(fixture.get_key_rejection(0, &key[..key.len() / 2]), "400 damaged_message");
    assert_eq!(fixture.get_key_rejection(0, &[&key[..], &[0; 300]].concat()), "413 body_too_large");
}

#[test]
fn key_with_another_key_id_is_rejected() {
    let fixture = Fixture::new();
    let key = fixture.generate_other_keys().evaluation_key(0).unwrap();
    assert_eq!(fixture.get_key_rejection(0, &key), "400 wrong_key");
}

#[test]
fn key_index_beyond_the_manifest_is_not_found() {
    let fixture = Fixture::new();
    assert_eq!(fixture.get_key_rejection(fixture.key_count, &[]), "404 not_found");
}

#[test]
fn uploaded_key_cannot_be_replaced() {
    let mut fixture = Fixture::with_uploaded_keys();
    let regenerated_key = fixture.keys.evaluation_key(0).unwrap();
    assert_eq!(fixture.get_key_rejection(0, &regenerated_key), "409 key_conflict");
}

#[test]
fn query_is_rejected_until_all_keys_are_uploaded() {
    let mut fixture = Fixture::new();
    let query = encrypt_query(&mut fixture.keys);
    assert_eq!(fixture.get_query_rejection(&query), "404 unknown_key");
    upload(&fixture.server, &mut fixture.keys, 0..1);
    assert_eq!(fixture.get_query_rejection(&query), "409 incomplete_keys");
}

#[test]
fn corrupted_or_truncated_query_is_rejected() {
    let mut fixture = Fixture::with_uploaded_keys();
    let mut query = encrypt_query(&mut fixture.keys);
    assert_eq!(fixture.get_query_rejection(&query[..5000]), "400 damaged_message");
    query[5000] ^= 1;
    assert_eq!(fixture.get_query_rejection(&query), "400 damaged_message");
}

#[test]
fn query_with_another_key_id_is_rejected() {
    let fixture = Fixture::with_uploaded_keys();
    let query = encrypt_query(&mut fixture.generate_other_keys());
    assert_eq!(fixture.get_query_rejection(&query), "400 wrong_key");
}

#[test]
fn malformed_query_leaves_the_keys_usable() {
    let mut fixture = Fixture::with_uploaded_keys();
    assert_eq!(fixture.get_query_rejection(b"\x89PNG"), "400 malformed_message");
    let query = fixture.keys.encrypt(&[[0.5; 784]]).unwrap();
    let (status, answer) = fixture.server.send("POST", &fixture.get_query_path(), &query.bytes);
    assert_eq!(status, 200);
    assert_eq!(fixture.keys.decrypt_single(&answer, Some(query.receipt.digest)).unwrap().logits.len(), 2);
}

#[test]
fn invalid_key_id_is_rejected() {
    let server = Fixture::new().server;
    assert_eq!(server.refusal("POST", &format!("{MODEL}/keys/xyz/queries"), &[]), "400 invalid_key_id");
}

#[test]
fn every_path_in_the_openapi_document_is_served() {
    let server = Server::start(&["--only", "pneumonia-28"]);
    let document: Value = serde_json::from_slice(&server.send("GET", "openapi.json", &[]).1).unwrap();
    for (path, methods) in document["paths"].as_object().unwrap() {
        let path = path[1..]
            .replace("{model}", if path.contains("/rows/") { "fit~1024x16" } else { "pneumonia-28" })
            .replace("{id}", &"0".repeat(32))
            .replace("{index}", "0");
        for method in methods.as_object().unwrap().keys() {
            let (status, body) = server.send(&method.to_uppercase(), &path, &[]);
            assert!(
                status < 300 || serde_json::from_slice::<Problem>(&body).unwrap().code != "not_found",
                "{path}"
            );
        }
    }
}

/// Passes requests to a real server, notes their methods, and lets a test alter the replies.
struct Relay<'a> {
    server: &'a Server,
    log: &'a RefCell<Vec<Method>>,
    tamper: &'a dyn Fn(Method, &mut Vec<u8>),
}

impl Transport for Relay<'_> {
    async fn send(&self, request: Request) -> Result<Response, String> {
        self.log.borrow_mut().push(request.method);
        let (status, mut body) =
            self.server.send(request.method.as_str(), &request.path, &request.body.unwrap_or_default()[..]);
        (self.tamper)(request.method, &mut body);
        Ok(Response { status, retry_after: None, body })
    }

    async fn pause(&self, _: Duration) {}
}

/// The label or the error's code, and how many manifests, keys and queries were asked for or sent.
fn classify((client, relay): &(Client, Relay)) -> (String, [usize; 3]) {
    let image = veilray_imaging::decode(&std::fs::read(root().join(SAMPLE)).unwrap(), Colour::Grey).unwrap();
    let result = pollster::block_on(client.classify(
        relay,
        &"pneumonia-28".parse().unwrap(),
        Scan::whole(&image, Some(3.0)),
    ));
    let log = relay.log.take();
    let counts = [Method::Get, Method::Put, Method::Post]
        .map(|method| log.iter().filter(|&&sent| sent == method).count());
    (result.map_or_else(|error| error.code().into(), |prediction| prediction.label), counts)
}

#[test]
fn keys_are_uploaded_again_only_after_eviction() {
    let server = Server::start(&["--only", "pneumonia-28", "--key-memory", "20", "--key-grace", "0"]);
    let log = RefCell::default();
    let key_count = contract(&server).keys().len();
    let client = (Client::default(), Relay { server: &server, log: &log, tamper: &|_, _| () });
    assert_eq!(classify(&client), ("NORMAL".into(), [1, key_count, 1]));
    assert_eq!(classify(&client), ("NORMAL".into(), [0, 0, 1]));
    (0..2).for_each(|_| upload(&server, &mut Keys::generate(contract(&server)).unwrap(), 0..key_count));
    assert_eq!(classify(&client), ("NORMAL".into(), [1, key_count, 2]));
}

#[test]
fn keys_evicted_during_their_upload_are_generated_again() {
    let server = Server::start(&["--only", "pneumonia-28", "--key-memory", "15", "--key-grace", "0"]);
    let log = RefCell::<Vec<_>>::default();
    let key_count = contract(&server).keys().len();
    let evict_keys = |_, _: &mut Vec<u8>| {
        if log.borrow().len() == 3 {
            upload(&server, &mut Keys::generate(contract(&server)).unwrap(), 0..1);
        }
    };
    let client = (Client::default(), Relay { server: &server, log: &log, tamper: &evict_keys });
    assert_eq!(classify(&client), ("NORMAL".into(), [2, 2 * key_count, 2]));
}

#[test]
fn unacceptable_manifest_stops_the_client_before_any_upload() {
    let server = Server::start(&["--only", "pneumonia-28"]);
    let log = RefCell::default();
    let honest = contract(&server).manifest().clone();
    let mut newer = honest.to_bytes();
    newer[4] += 1;
    for (manifest, code) in [
        (Manifest { parameter_set: "n1024".into(), ..honest.clone() }.to_bytes(), "unknown_parameter_set"),
        (Manifest { keys: honest.keys.repeat(1000), ..honest.clone() }.to_bytes(), "demand_too_large"),
        (newer, "version_mismatch"),
    ] {
        let swap = |_, body: &mut Vec<u8>| body.clone_from(&manifest);
        assert_eq!(
            classify(&(Client::default(), Relay { server: &server, log: &log, tamper: &swap })),
            (code.into(), [1, 0, 0])
        );
    }
}

#[test]
fn garbage_answer_leaves_the_keys_in_use_until_they_are_deleted() {
    let server = Server::start(&["--only", "pneumonia-28"]);
    let log = RefCell::default();
    let key_count = contract(&server).keys().len();
    for (garbage, code) in [(vec![7; 500], "malformed_message"), (vec![7; 500_000], "unexpected_reply")] {
        let swap = |method, body: &mut Vec<u8>| {
            if method == Method::Post {
                body.clone_from(&garbage);
            }
        };
        let client = (Client::default(), Relay { server: &server, log: &log, tamper: &swap });
        assert_eq!(classify(&client), (code.into(), [1, key_count, 1]));
        assert_eq!(classify(&client), (code.into(), [0, 0, 1]));
        pollster::block_on(client.0.forget(&client.1));
        assert_eq!(log.take(), [Method::Delete]);
    }
}
