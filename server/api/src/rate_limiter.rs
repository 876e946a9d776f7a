//! Limits each client address's requests and uploaded bytes, with the generic cell rate algorithm.

use std::net::IpAddr;
use std::num::NonZeroU32;
use std::time::Duration;

use governor::clock::Clock;
use governor::{DefaultKeyedRateLimiter, Quota};

use crate::error::ApiError;

/// The time in which an exhausted quota refills.
const REFILL_PERIOD: Duration = Duration::from_secs(600);
const BYTES_PER_REQUEST: usize = 100_000;

pub(crate) struct RateLimiter {
    limiter: DefaultKeyedRateLimiter<IpAddr>,
    burst_size: NonZeroU32,
}

impl RateLimiter {
    pub fn new(burst_size: NonZeroU32) -> Self {
        let quota = Quota::with_period(REFILL_PERIOD / burst_size.get())
            .expect("REFILL_PERIOD exceeds u32::MAX nanoseconds");
        Self { limiter: DefaultKeyedRateLimiter::keyed(quota.allow_burst(burst_size)), burst_size }
    }

    /// Charges `client_ip` for one request, and one more for each `BYTES_PER_REQUEST` of `body_bytes`.
    pub fn charge_request(&self, client_ip: IpAddr, body_bytes: usize) -> Result<(), ApiError> {
        let cost =
            NonZeroU32::MIN.saturating_add((body_bytes / BYTES_PER_REQUEST) as u32).min(self.burst_size);
        match self.limiter.check_key_n(&client_ip, cost) {
            Ok(Err(not_until)) => Err(ApiError::RateLimited {
                retry_after: not_until.wait_time_from(self.limiter.clock().now()),
            }),
            _ => Ok(()),
        }
    }

    /// Removes the addresses whose quota has refilled.
    pub fn remove_idle_clients(&self) {
        self.limiter.retain_recent();
        self.limiter.shrink_to_fit();
    }
}
