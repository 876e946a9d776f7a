//! The retry policy. Every request of the protocol is idempotent, so any may be retried.

use std::time::Duration;

use veilray_protocol::Problem;

use crate::{Error, Progress, Request, Response, Transport};

/// The delay before each retry of a request that got no response, or no `Retry-After` header.
const BACKOFF_MILLISECONDS: [u64; 4] = [100, 400, 1000, 2000];
/// The maximum total time for which one request waits for a busy server.
const MAX_RETRY_DURATION: Duration = Duration::from_secs(300);
/// Resending a body counts towards [`MAX_RETRY_DURATION`] at this rate, so a cohort is uploaded only a few times.
const RESEND_BYTES_PER_SECOND: usize = 3_000_000;

impl Request {
    /// Sends the request, and returns the body of its successful response.
    ///
    /// The first attempt starts before the future is polled. A lost connection is retried with backoff, and a busy
    /// server after its `Retry-After` delay.
    pub fn send_with_retries(
        self,
        transport: &impl Transport,
    ) -> impl Future<Output = Result<Vec<u8>, Error>> {
        let first_attempt = transport.send_request(self.clone());
        async move {
            let mut retry_state = RetryState::new(&self);
            let mut result = first_attempt.await;
            while let Some(delay) = retry_state.schedule_retry(&result) {
                transport.report_progress(Progress::Waiting { milliseconds: delay.as_millis() as u32 });
                transport.sleep(delay).await;
                result = transport.send_request(self.clone()).await;
            }
            extract_body(result.map_err(|reason| Error::Network { reason })?, self.max_response_bytes)
        }
    }
}

struct RetryState {
    backoff_index: usize,
    total_delay: Duration,
    resend_duration: Duration,
}

impl RetryState {
    fn new(request: &Request) -> Self {
        let body_bytes = request.body.as_ref().map_or(0, |body| body.len());
        let resend_duration = Duration::from_secs((body_bytes / RESEND_BYTES_PER_SECOND) as u64);
        Self { backoff_index: 0, total_delay: Duration::ZERO, resend_duration }
    }

    /// The delay before the next attempt, or `None` if `result` is final.
    fn schedule_retry(&mut self, result: &Result<Response, String>) -> Option<Duration> {
        let delay = match result {
            Ok(Response { status: 429 | 503, retry_after: Some(header), .. })
                if let Ok(seconds) = header.parse::<u32>() =>
            {
                Some(Duration::from_secs(seconds.max(1).into()))
                    .filter(|&delay| self.total_delay + delay <= MAX_RETRY_DURATION)?
            }
            Err(_) | Ok(Response { status: 408 | 429 | 502..=504, .. }) => {
                let &milliseconds = BACKOFF_MILLISECONDS.get(self.backoff_index)?;
                self.backoff_index += 1;
                Duration::from_millis(milliseconds)
            }
            Ok(_) => return None,
        };
        self.total_delay += delay + self.resend_duration;
        Some(delay)
    }
}

fn extract_body(Response { status, body, .. }: Response, max_bytes: usize) -> Result<Vec<u8>, Error> {
    match status {
        200..300 if body.len() <= max_bytes => Ok(body),
        300..400 => Err(Error::Redirected { status }),
        _ if let Ok(Problem { code, message }) = serde_json::from_slice(&body) => {
            // The server wrote this message, and it may be printed on a terminal.
            Err(Error::Server(Problem { code, message: message.replace(char::is_control, " ") }))
        }
        502..=504 => Err(Error::Network { reason: format!("its gateway answered HTTP {status}") }),
        _ => Err(Error::UnexpectedResponse { status }),
    }
}
