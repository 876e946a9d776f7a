//! An HTTP proxy that records each request to a server, and may alter the responses.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use veilray_protocol::Digest;

use super::server::send_http_request;

#[derive(Clone)]
pub struct RecordedRequest {
    pub method: String,
    pub path: String,
    pub body_size: usize,
}

/// What the relay does with a request.
pub enum Action {
    Forward,
    /// Forwards it, and alters the response's body.
    Alter(fn(&mut Vec<u8>)),
    /// Replies with this status and these header lines, and no body.
    Reply(u16, String),
    Disconnect,
}

pub struct Relay {
    pub url: String,
    requests: Arc<Mutex<Vec<RecordedRequest>>>,
}

impl Relay {
    pub fn start(
        server_url: &str,
        choose_action: impl Fn(&RecordedRequest) -> Action + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay =
            Self { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let requests = relay.requests.clone();
        let server_url = server_url.to_owned();
        std::thread::spawn(move || {
            for stream in listener.incoming() {
                let mut stream = stream.unwrap();
                let Some((request, body)) = read_request(&stream) else { continue };
                requests.lock().unwrap().push(request.clone());
                let (status, headers, response_body) = match choose_action(&request) {
                    Action::Disconnect => continue,
                    Action::Reply(status, headers) => (status, headers, Vec::new()),
                    action => {
                        let url = format!("{server_url}{}", request.path);
                        let (status, mut response_body) = send_http_request(&request.method, &url, &body);
                        if let Action::Alter(alter) = action {
                            alter(&mut response_body);
                        }
                        (status, String::new(), response_body)
                    }
                };
                let length = response_body.len();
                let head = format!(
                    "HTTP/1.1 {status} -\r\n{headers}connection: close\r\ncontent-length: {length}\r\n\r\n"
                );
                drop(stream.write_all(&[head.as_bytes(), &response_body].concat()));
            }
        });
        relay
    }

    /// Each request as `METHOD path size`, with key ids numbered in order of first use.
    ///
    /// Keys are uploaded two at a time, so each run of PUT requests is sorted.
    pub fn get_transcript(&self) -> Vec<String> {
        let mut key_ids = Vec::new();
        let mut lines = Vec::new();
        for RecordedRequest { method, path, body_size } in self.requests.lock().unwrap().iter() {
            let mut segments: Vec<String> = path.split('/').map(String::from).collect();
            if let Some(key_id) = segments.get_mut(5) {
                if !key_ids.contains(key_id) {
                    key_ids.push(key_id.clone());
                }
                *key_id = format!("key-{}", key_ids.iter().position(|known| known == key_id).unwrap());
            }
            lines.push(format!("{method} {} {body_size}", segments.join("/")));
        }
        lines.chunk_by_mut(|a, b| a.starts_with("PUT") && b.starts_with("PUT")).for_each(<[String]>::sort);
        lines
    }

    pub fn count_requests(&self, method: &str) -> usize {
        self.requests.lock().unwrap().iter().filter(|request| request.method == method).count()
    }
}

fn read_request(stream: &TcpStream) -> Option<(RecordedRequest, Vec<u8>)> {
    let mut reader = BufReader::new(stream);
    let head: Vec<String> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let mut request_line = head.first()?.split(' ').map(String::from);
    let content_length =
        head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; content_length.unwrap_or(0)];
    reader.read_exact(&mut body).ok()?;
    Some((
        RecordedRequest { method: request_line.next()?, path: request_line.next()?, body_size: body.len() },
        body,
    ))
}

/// Alters an answer, so that its checksum is wrong.
pub fn break_checksum(answer: &mut Vec<u8>) {
    answer.pop();
}

/// Zeroes part of an answer's first ciphertext under a new checksum, so that only decryption detects it.
pub fn forge_ciphertext(answer: &mut Vec<u8>) {
    answer.truncate(answer.len() - size_of::<Digest>());
    answer[1000..1100].fill(0);
    answer.extend(Digest::hash_bytes(answer).0);
}
