//! The HTTPS server: its limits, and a shutdown that fails no admission.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::extract::{DefaultBodyLimit, State};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use axum_server::Handle;
use axum_server::tls_rustls::RustlsConfig;
use http::header::CONNECTION;
use http::{HeaderValue, StatusCode};
use kube::Client;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tower_http::timeout::TimeoutLayer;

use super::review::Reviewer;
use super::trust::Keeper;
use super::{Metrics, Settings, binding, certificate};
use crate::kubernetes::PoolCache;
use crate::listen;

/// The API server takes objects of up to 3 MiB, and wraps them in a review.
const MAX_BODY_BYTES: usize = 4 << 20;
/// The API server has given up by then.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// The API server keeps spare connections for 90 s, and a request that meets one as it closes fails.
const UNUSED_CONNECTION_TIMEOUT: Duration = Duration::from_secs(120);
/// How long the Service may go on sending requests to a pod that is being deleted.
const DRAIN: Duration = Duration::from_secs(5);

/// The webhook cannot listen. It retries everything else.
#[derive(Debug, thiserror::Error)]
#[error("cannot serve the webhook on {address}; check --webhook-address")]
pub struct Error {
    address: SocketAddr,
    source: std::io::Error,
}

struct Shared {
    reviewer: Reviewer,
    metrics: Metrics,
    shutdown: CancellationToken,
}

/// Serves admissions and `other_routes` until `shutdown`, then drains.
///
/// `ready` is true while this replica has a valid certificate that the API server trusts.
pub async fn serve(
    settings: Settings,
    client: Client,
    pools: PoolCache,
    other_routes: Router,
    metrics: Metrics,
    ready: watch::Sender<bool>,
    shutdown: CancellationToken,
) -> Result<(), Error> {
    let address = settings.webhook_address;
    let failed = |source| Error { address, source };
    let listener = listen::bind(address).await.map_err(failed)?;
    let tls = RustlsConfig::from_config(certificate::no_identity());
    let keeper = Keeper::new(&settings, client.clone(), tls.clone(), metrics.clone(), ready.clone());
    let reviewer = Reviewer { client, pools };
    let shared = Arc::new(Shared { reviewer, metrics, shutdown: shutdown.clone() });

    let app = Router::new()
        .route("/", post(answer))
        .route("/workloads", post(answer_workload))
        .route("/bindings", post(answer_binding))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(TimeoutLayer::with_status_code(StatusCode::REQUEST_TIMEOUT, REQUEST_TIMEOUT))
        .with_state(shared)
        .merge(other_routes);
    let handle = Handle::<SocketAddr>::new();
    let server = axum_server::Server::from_listener(listener)
        .acceptor(
            axum_server::tls_rustls::RustlsAcceptor::new(tls)
                .acceptor(axum_server::accept::NoDelayAcceptor::new()),
        )
        .first_request_timeout(UNUSED_CONNECTION_TIMEOUT)
        .handle(handle.clone());

    let drain = async {
        shutdown.run_until_cancelled(keeper.run()).await;
        let behind_service = ready.send_replace(false) && settings.webhook_url.is_none();
        if behind_service {
            tokio::time::sleep(DRAIN).await;
        }
        handle.graceful_shutdown(Some(REQUEST_TIMEOUT));
        std::future::pending().await
    };
    tokio::select! {
        served = server.serve(app.into_make_service()) => served.map_err(failed),
        never = drain => never,
    }
}

async fn answer(State(shared): State<Arc<Shared>>, body: Result<Bytes, BytesRejection>) -> Response {
    let start = Instant::now();
    let (mut response, result) = match body {
        Err(rejection) => (rejection.into_response(), "malformed"),
        Ok(body) => match shared.reviewer.review(&body).await {
            Ok((answer, result)) => (Json(answer.into_review()).into_response(), result),
            Err(error) => ((StatusCode::BAD_REQUEST, error.to_string()).into_response(), "malformed"),
        },
    };
    shared.metrics.observe(result, start.elapsed());
    // The API server reuses connections, and does not repeat a request that meets a closed one.
    if shared.shutdown.is_cancelled() {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

async fn answer_workload(State(shared): State<Arc<Shared>>, body: Bytes) -> Response {
    match shared.reviewer.review_workload(&body).await {
        Ok(answer) => Json(answer.into_review()).into_response(),
        Err(error) => (StatusCode::BAD_REQUEST, error.to_string()).into_response(),
    }
}

async fn answer_binding(body: Bytes) -> Response {
    match binding::review(&body) {
        Ok(answer) => Json(answer.into_review()).into_response(),
        Err(error) => (StatusCode::BAD_REQUEST, error.to_string()).into_response(),
    }
}
