//! Starts a real server, and sends requests to it.

use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;

use serde_json::Value;
use veilray_client::Keys;
use veilray_protocol::{Problem, ValidatedManifest};

use super::command::build_command;

/// The URL path of the model that most server tests use.
pub const MODEL: &str = "v1/models/pneumonia-28";

/// `veilray serve` on a free loopback port.
pub struct Server {
    child: Child,
    pub url: String,
}

impl Server {
    pub fn start(args: &[&str]) -> Self {
        Self::spawn(build_command(&[&["serve", "--bind", "127.0.0.1:0", "--log", "error"], args].concat()))
    }

    pub fn spawn(mut command: Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self {
            child,
            url: serde_json::from_str::<Value>(&line).unwrap()["url"].as_str().expect(&line).into(),
        }
    }

    pub fn send(&self, method: &str, path: &str, body: &[u8]) -> (u16, Vec<u8>) {
        send_http_request(method, &format!("{}/{path}", self.url), body)
    }

    /// Returns the status and the error code, such as `404 unknown_key`.
    pub fn get_rejection(&self, method: &str, path: &str, body: &[u8]) -> String {
        let (status, body) = self.send(method, path, body);
        format!("{status} {}", serde_json::from_slice::<Problem>(&body).unwrap().code)
    }

    pub fn fetch_metrics(&self) -> String {
        String::from_utf8(self.send("GET", "metrics", &[]).1).unwrap()
    }

    pub fn terminate(&self) {
        assert!(
            Command::new("sh").args(["-c", &format!("kill {}", self.child.id())]).status().unwrap().success()
        );
    }

    pub fn wait(&mut self) -> ExitStatus {
        self.child.wait().unwrap()
    }

    /// The peak resident set size, on a system that has `/proc`.
    pub fn read_peak_bytes(&self) -> Option<usize> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).ok()?;
        let kilobytes = status.split_once("VmHWM:")?.1.split_whitespace().next()?;
        Some(kilobytes.parse::<usize>().ok()? * 1024)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

pub fn fetch_manifest(server: &Server) -> Arc<ValidatedManifest> {
    ValidatedManifest::from_bytes(&server.send("GET", &format!("{MODEL}/manifest"), &[]).1).unwrap().into()
}

pub fn upload_keys(server: &Server, keys: &mut Keys, indices: Range<usize>) {
    for index in indices {
        let path = format!("{MODEL}/keys/{}/{index}", keys.id());
        assert_eq!(server.send("PUT", &path, &keys.generate_evaluation_key(index).unwrap()).0, 204);
    }
}

/// Sends one request, and returns the response's status and body.
pub(super) fn send_http_request(method: &str, url: &str, body: &[u8]) -> (u16, Vec<u8>) {
    let agent: ureq::Agent = ureq::Agent::config_builder().http_status_as_error(false).build().into();
    let request = ureq::http::Request::builder().method(method).uri(url);
    let mut response = agent.run(request.body(body).unwrap()).unwrap();
    (response.status().as_u16(), response.body_mut().read_to_vec().unwrap())
}
