//! The interface through which a client reaches a server.

use std::sync::Arc;
use std::time::Duration;

use crate::{Error, Progress};

/// Added to a response's expected size, to allow for its framing or for an error body.
const RESPONSE_MARGIN_BYTES: usize = 16_384;

/// The HTTP methods that the protocol uses.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Method {
    Get,
    Put,
    Post,
    Delete,
}

impl Method {
    /// The method as HTTP spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Get => "GET",
            Self::Put => "PUT",
            Self::Post => "POST",
            Self::Delete => "DELETE",
        }
    }
}

/// An HTTP request. Its body is `application/octet-stream`.
#[derive(Clone)]
#[allow(missing_docs)]
pub struct Request {
    pub method: Method,
    /// The path relative to the server's base URL, with no leading slash.
    pub path: String,
    pub body: Option<Arc<Vec<u8>>>,
    /// A transport stops reading a response body once it is longer than this.
    pub max_response_bytes: usize,
}

impl Request {
    /// Creates a request whose successful response has about `response_bytes` bytes.
    pub fn new(method: Method, path: String, body: Option<Arc<Vec<u8>>>, response_bytes: usize) -> Self {
        Self { method, path, body, max_response_bytes: response_bytes + RESPONSE_MARGIN_BYTES }
    }
}

/// An HTTP response of any status.
#[allow(missing_docs)]
pub struct Response {
    pub status: u16,
    /// The `Retry-After` header.
    pub retry_after: Option<String>,
    pub body: Vec<u8>,
}

/// Sends one job's requests to one server, and receives the job's progress.
///
/// The futures have no `Send` bound, because a browser's are not `Send`. This crate's futures are `Send` whenever
/// the transport is `Sync` and its futures are `Send`.
pub trait Transport {
    /// Sends `request`, and returns the response or the reason why none arrived. It must not follow a redirect.
    ///
    /// If the request starts before the future is first polled, key generation overlaps with the upload.
    fn send_request(&self, request: Request) -> impl Future<Output = Result<Response, String>>;

    /// Completes after `duration`, and lets other jobs run meanwhile.
    fn sleep(&self, duration: Duration) -> impl Future<Output = ()>;

    /// Loads the TFHE key generator, on a platform where that is a separate module.
    fn load_tfhe_key_generator(&self) -> impl Future<Output = Result<(), Error>> {
        async { Ok(()) }
    }

    /// Receives each step of the job.
    fn report_progress(&self, _progress: Progress) {}
}
