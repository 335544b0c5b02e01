//! Latency of admissions, and the certificate's expiry.

use std::time::Duration;

use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

type Label = [(&'static str, &'static str); 1];

/// What the webhook counts. Clones share their values.
#[derive(Clone, Debug)]
pub struct Metrics {
    latency: Family<Label, Histogram, fn() -> Histogram>,
    pub(super) certificate_expiry: Gauge,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            latency: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.000125, 2.0, 17))),
            certificate_expiry: Gauge::default(),
        }
    }
}

impl Metrics {
    /// Exposes the values through `registry`.
    pub fn register(&self, registry: &mut Registry) {
        registry.register(
            "webhook_request_duration_seconds",
            "Time that the webhook took to answer",
            self.latency.clone(),
        );
        registry.register(
            "webhook_certificate_expiry_timestamp_seconds",
            "When the certificate that this replica serves expires",
            self.certificate_expiry.clone(),
        );
    }

    pub(super) fn observe(&self, result: &'static str, took: Duration) {
        self.latency.get_or_create(&[("result", result)]).observe(took.as_secs_f64());
    }
}
