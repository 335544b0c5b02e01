//! The operator's side: whom it answers, and how much it does at once.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{Query, State};
use axum::response::IntoResponse;
use axum::routing::get;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use http::{HeaderMap, StatusCode, header};
use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec};
use kube::api::PostParams;
use kube::{Api, Client};
use serde::Deserialize;
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::{AUDIENCE, PATH, SERVICE_ACCOUNT, TOKEN_HEADER};
use crate::admin::{Admin, AdminRequest};
use crate::kubernetes::call;
use crate::zk::Connector;

/// Even a caller without a valid token costs a call to the API server.
const REVIEWS_PER_SECOND: NonZeroU32 = NonZeroU32::new(10).unwrap();
/// Approved requests that wait, are worked on, or have an answer on its way.
const MOST_OPEN: usize = 8;
/// Each of these has ZooKeeper sessions and lists pods.
const MOST_AT_WORK: usize = 2;
const DEADLINE: Duration = Duration::from_secs(60);
const LONGEST_TOKEN: usize = 8192;

type Refusal = (StatusCode, String);

struct Server {
    client: Client,
    connector: Connector,
    username: String,
    reviews: DefaultDirectRateLimiter,
    open: Arc<Semaphore>,
    at_work: Semaphore,
}

#[derive(Deserialize)]
struct Parameters {
    #[serde(default)]
    request: String,
}

/// An answer that keeps its place among the open requests until it has been sent.
struct Answer {
    json: String,
    _place: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Answer {
    fn as_ref(&self) -> &[u8] {
        self.json.as_bytes()
    }
}

/// What a replica in `namespace` serves to viewers, over TLS.
pub fn routes(client: Client, connector: Connector, namespace: &str) -> Router {
    let server = Server {
        client,
        connector,
        username: format!("system:serviceaccount:{namespace}:{SERVICE_ACCOUNT}"),
        reviews: RateLimiter::direct(Quota::per_second(REVIEWS_PER_SECOND)),
        open: Semaphore::new(MOST_OPEN).into(),
        at_work: Semaphore::new(MOST_AT_WORK),
    };
    Router::new().route(PATH, get(view)).with_state(Arc::new(server))
}

async fn view(
    State(server): State<Arc<Server>>,
    headers: HeaderMap,
    Query(parameters): Query<Parameters>,
) -> Result<impl IntoResponse, Refusal> {
    server.check_token(&headers).await?;
    let request: AdminRequest = serde_json::from_str(&parameters.request).map_err(|_| {
        failure(format!(
            "the operator does not know this request; use machineid {}",
            env!("CARGO_PKG_VERSION")
        ))
    })?;
    if !request.is_read_only() {
        return Err((StatusCode::FORBIDDEN, "a viewer cannot change anything".into()));
    }
    let place = server.open.clone().try_acquire_owned().map_err(|_| busy())?;
    let (caller_gone, runtime) = (CancellationToken::new(), Handle::current());
    let _stop_working = caller_gone.clone().drop_guard();
    // On a thread of its own, so that a large pool delays no admission.
    let work = move || runtime.block_on(caller_gone.run_until_cancelled(server.answer_in_time(&request)));
    let answer = spawn_blocking(work).await.ok().flatten();
    let json = answer.ok_or_else(|| failure("the operator failed; see its log".into()))??;
    Ok(([(header::CONTENT_TYPE, "application/json")], Bytes::from_owner(Answer { json, _place: place })))
}

impl Server {
    async fn check_token(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let unknown = || (StatusCode::UNAUTHORIZED, "this takes a viewer's token; use machineid".to_owned());
        let token = headers.get(TOKEN_HEADER).and_then(|value| value.to_str().ok());
        let token = token.filter(|token| (1..=LONGEST_TOKEN).contains(&token.len())).ok_or_else(unknown)?;
        self.reviews.check().map_err(|_| busy())?;

        let spec = TokenReviewSpec { token: token.to_owned().into(), audiences: Some(vec![AUDIENCE.into()]) };
        let review = TokenReview { spec, ..Default::default() };
        let reviews = Api::<TokenReview>::all(self.client.clone());
        let reviewed =
            call("review", "a viewer's token", reviews.create(&PostParams::default(), &review)).await;
        let reviewed = reviewed.map_err(|error| {
            tracing::warn!("{error}");
            (StatusCode::BAD_GATEWAY, "the operator cannot check the token; its log says why".to_owned())
        })?;
        let status = reviewed.status.unwrap_or_default();
        let is_viewer = status.authenticated == Some(true)
            && status.audiences.iter().flatten().any(|audience| audience == AUDIENCE)
            && status.user.and_then(|user| user.username).as_ref() == Some(&self.username);
        if is_viewer { Ok(()) } else { Err(unknown()) }
    }

    async fn answer_in_time(&self, request: &AdminRequest) -> Result<String, Refusal> {
        let late =
            format!("the operator found no answer in {}; try again", humantime::format_duration(DEADLINE));
        let answer = timeout(DEADLINE, self.answer(request)).await.map_err(|_| failure(late))?;
        answer.map_err(|error| failure(format!("{error:#}")))
    }

    async fn answer(&self, request: &AdminRequest) -> anyhow::Result<String> {
        let _turn = self.at_work.acquire().await?;
        let admin = Admin::new(self.client.clone(), self.connector.clone()).await?;
        Ok(admin.answer(request).await?.to_string())
    }
}

fn busy() -> Refusal {
    (StatusCode::TOO_MANY_REQUESTS, "the operator has too many viewers' requests; try again".into())
}

/// The command itself has failed, and the viewer gets its message.
fn failure(message: String) -> Refusal {
    (StatusCode::UNPROCESSABLE_ENTITY, message)
}
