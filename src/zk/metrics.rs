//! Latency and failures of ZooKeeper calls.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::Error;

type Label = [(&'static str, &'static str); 1];

/// What sessions count. Clones share their values.
#[derive(Clone, Debug)]
pub struct Metrics {
    latency: Family<Label, Histogram, fn() -> Histogram>,
    errors: Family<Label, Counter>,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            latency: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.0005, 2.0, 15))),
            errors: Family::default(),
        }
    }
}

impl Metrics {
    /// Exposes the values through `registry`.
    pub fn register(&self, registry: &mut Registry) {
        registry.register(
            "zookeeper_request_duration_seconds",
            "Time that ZooKeeper took to answer",
            self.latency.clone(),
        );
        registry.register("zookeeper_errors", "ZooKeeper calls that failed", self.errors.clone());
    }

    pub(super) fn observe(&self, operation: &'static str, took: Duration, error: Option<&Error>) {
        self.latency.get_or_create(&[("operation", operation)]).observe(took.as_secs_f64());
        if let Some(error) = error {
            self.errors.get_or_create(&[("kind", error.kind())]).inc();
        }
    }
}
