//! The operator's configuration.

use std::num::NonZeroU32;
use std::time::Duration;

use ipnet::IpNet;

use crate::origin::Origin;
use crate::tls::TlsConfig;

/// A server's limits and access rules. `docs/operating.md` explains each.
pub struct Settings {
    /// The memory cap of the whole process.
    pub max_memory_bytes: Option<usize>,
    /// The maximum part of the cap for clients' keys and tables.
    pub max_key_bytes: Option<usize>,
    /// The maximum part of that for one table.
    pub max_table_bytes: usize,
    /// The idle time after which keys expire.
    pub key_lifetime: Duration,
    /// The idle time after which keys may be evicted.
    pub eviction_grace: Duration,
    /// The maximum number of jobs that wait for a compute thread.
    pub queue_capacity: usize,
    /// Requests from one address in ten minutes. Each 100 kB of a body counts as one more.
    pub rate_limit: NonZeroU32,
    /// How long a client may stall, or fall behind the minimum transfer rate.
    pub read_timeout: Duration,
    /// Proxies whose `X-Forwarded-For` header is trusted.
    pub trusted_proxies: Vec<IpNet>,
    /// The origins that CORS allows.
    pub allowed_origins: Vec<Origin>,
    /// If there are any, the API requires one of them.
    pub bearer_tokens: Vec<String>,
    /// If present, the server uses HTTPS.
    pub tls: Option<TlsConfig>,
    /// How long the server keeps serving after a shutdown signal, while its readiness check fails.
    pub drain_duration: Duration,
}
