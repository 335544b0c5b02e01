//! Probes and metrics. Nothing here changes any state.

use std::sync::Arc;

use axum::Router;
use axum::routing::get;
use http::{StatusCode, header};
use prometheus_client::encoding::text::encode;
use prometheus_client::registry::Registry;
use tokio::sync::watch;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Readiness is the webhook's alone, so that admission goes on without ZooKeeper or leadership.
pub fn routes(
    registry: Registry,
    ready: watch::Receiver<bool>,
    stuck: watch::Receiver<Option<String>>,
) -> Router {
    let registry = Arc::new(registry);
    let metrics = move || {
        let mut text = String::new();
        let encoded = encode(&mut text, &registry).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR);
        std::future::ready(encoded.map(|()| ([(header::CONTENT_TYPE, OPEN_METRICS)], text)))
    };
    let unready = move || (!*ready.borrow()).then(|| "the webhook cannot be called yet".to_owned());
    Router::new()
        .route("/healthz", get(move || probe(stuck.borrow().clone())))
        .route("/readyz", get(move || probe(unready())))
        .route("/metrics", get(metrics))
}

async fn probe(trouble: Option<String>) -> (StatusCode, String) {
    trouble.map_or((StatusCode::OK, "ok".into()), |cause| (StatusCode::SERVICE_UNAVAILABLE, cause))
}
