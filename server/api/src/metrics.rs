//! Prometheus metrics. Labels hold a route's pattern, and never an address, a key id, a model or a header.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::key_store::KeyStoreUsage;

type Labels<const COUNT: usize> = [(&'static str, String); COUNT];

pub(crate) struct Metrics {
    registry: Registry,
    request_count: Family<Labels<3>, Counter>,
    request_seconds: Family<Labels<1>, Histogram, fn() -> Histogram>,
    session_count: Gauge,
    reserved_bytes: Gauge,
    queue_length: Gauge,
}

impl Metrics {
    pub fn new() -> Self {
        let mut metrics = Self {
            registry: Registry::with_prefix("veilray"),
            request_count: Family::default(),
            request_seconds: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(0.002, 3.0, 10))
            }),
            session_count: Gauge::default(),
            reserved_bytes: Gauge::default(),
            queue_length: Gauge::default(),
        };
        let registry = &mut metrics.registry;
        registry.register("requests", "Requests answered", metrics.request_count.clone());
        registry.register(
            "request_seconds",
            "From a request's head to its reply",
            metrics.request_seconds.clone(),
        );
        registry.register("key_sets", "Clients whose keys are held", metrics.session_count.clone());
        registry.register("key_bytes", "Memory set aside for them", metrics.reserved_bytes.clone());
        registry.register("queue_length", "Uploads waiting for a core", metrics.queue_length.clone());
        metrics
    }

    /// `code` is the error code, or empty for a successful request.
    pub fn record_response(&self, route: &str, status: u16, code: &str, seconds: f64) {
        let labels = [("route", route.into()), ("status", status.to_string()), ("code", code.into())];
        self.request_count.get_or_create(&labels).inc();
        self.request_seconds.get_or_create(&[("route", route.into())]).observe(seconds);
    }

    /// Sets the gauges, and returns all metrics in the OpenMetrics text format.
    pub fn encode_text(&self, usage: KeyStoreUsage, queue_length: usize) -> String {
        self.session_count.set(usage.session_count as i64);
        self.reserved_bytes.set(usage.reserved_bytes as i64);
        self.queue_length.set(queue_length as i64);
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)
            .expect("writing to a String cannot fail");
        text
    }
}
