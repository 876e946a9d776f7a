//! The native HTTP transport.

use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_channel::oneshot;
use ureq::Agent;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use veilray_client::{Method, Request, Response, Transport};
use veilray_protocol::{ErrorCode, Problem};

use crate::error::Error;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// Enough for the largest cohort query to wait for admission, and then upload at the lowest rate that a server allows.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(35 * 60);
/// nginx's status for a request that its client abandoned.
const CLIENT_CLOSED_REQUEST: u16 = 499;

/// How to authenticate to a server, and how to authenticate it.
#[derive(Clone, Default)]
pub struct ConnectOptions {
    /// Sent as `Authorization: Bearer`.
    pub token: Option<String>,
    /// The PEM certificate of the only authority to trust.
    pub ca_certificate: Option<Vec<u8>>,
}

/// Sends requests to one server. It follows no redirects, and works under any async runtime or none.
///
/// Clones share their connections and their cancellation.
#[derive(Clone)]
pub struct HttpTransport {
    agent: Agent,
    base_url: String,
    token: Option<String>,
    is_cancelled: Arc<AtomicBool>,
}

impl HttpTransport {
    /// Checks `url` and `options`, and sends nothing yet.
    pub fn new(url: &str, options: ConnectOptions) -> Result<Self, Error> {
        if !url.starts_with("http://") && !url.starts_with("https://") {
            return Err(Error::InvalidUrl { url: url.into() });
        }
        let mut config = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_global(Some(REQUEST_TIMEOUT));
        if let Some(pem) = &options.ca_certificate {
            let authority = Certificate::from_pem(pem)
                .map_err(|error| Error::InvalidCertificate { reason: error.to_string() })?;
            config = config
                .tls_config(TlsConfig::builder().root_certs(RootCerts::new_with_certs(&[authority])).build());
        }
        Ok(Self {
            agent: config.build().into(),
            base_url: url.trim_end_matches('/').into(),
            token: options.token,
            is_cancelled: Arc::default(),
        })
    }

    /// Fails every later request with the code `cancelled`, except those that delete keys from the server.
    pub fn cancel_requests(&self) {
        self.is_cancelled.store(true, Ordering::Relaxed);
    }

    /// Whether [`Self::cancel_requests`] has been called.
    pub fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Ordering::Relaxed)
    }

    fn send_blocking(&self, request: Request) -> Result<Response, ureq::Error> {
        if self.is_cancelled() && request.method != Method::Delete {
            // A response, and not a network error, so that the client does not retry.
            let problem = Problem::new(ErrorCode::Cancelled, "cancelled");
            let body = serde_json::to_vec(&problem).expect("a problem is plain data");
            return Ok(Response { status: CLIENT_CLOSED_REQUEST, retry_after: None, body });
        }
        let mut head = ureq::http::Request::builder()
            .method(request.method.as_str())
            .uri(format!("{}/{}", self.base_url, request.path));
        if let Some(token) = &self.token {
            head = head.header("authorization", format!("Bearer {}", token.trim()));
        }
        let mut response = match &request.body {
            Some(body) => {
                self.agent.run(head.header("content-type", "application/octet-stream").body(&body[..])?)
            }
            None => self.agent.run(head.body(())?),
        }?;
        let mut body = Vec::new();
        response.body_mut().as_reader().take(request.max_response_bytes as u64 + 1).read_to_end(&mut body)?;
        let retry_after =
            response.headers().get("retry-after").and_then(|value| value.to_str().ok()).map(Into::into);
        Ok(Response { status: response.status().as_u16(), retry_after, body })
    }
}

impl Transport for HttpTransport {
    /// Starts the request before the future is polled, so that the next key is generated during the upload.
    fn send_request(&self, request: Request) -> impl Future<Output = Result<Response, String>> {
        let transport = self.clone();
        let response = spawn_blocking(move || {
            transport.send_blocking(request).map_err(|error| format!("{}: {error}", transport.base_url))
        });
        async { response.await.unwrap_or_else(|_| Err("the thread of the request failed".into())) }
    }

    async fn sleep(&self, duration: Duration) {
        // If no thread can start, the retry only comes early.
        _ = spawn_blocking(move || std::thread::sleep(duration)).await;
    }
}

/// Runs `job` on a thread of its own. The receiver fails if the thread cannot start, or panics.
fn spawn_blocking<T: Send + 'static>(job: impl FnOnce() -> T + Send + 'static) -> oneshot::Receiver<T> {
    let (sender, receiver) = oneshot::channel();
    drop(std::thread::Builder::new().spawn(move || drop(sender.send(job()))));
    receiver
}
