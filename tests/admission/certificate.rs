//! A certificate that something else supplies. The life-cycle tests cover the operator's own.

use std::time::Duration;

use serde_json::{Value, json};
use time::OffsetDateTime;

use crate::fixture::{PODS, Server, pod};
use crate::support::{Authority, ControlPlane, Installation, Port, eventually};

const SECRETS: &str = "/api/v1/namespaces/default/secrets";
const CONFIGURATION: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/machineid";

/// A Secret laid out as cert-manager does it, from a new authority, and when its certificate expires.
fn supplied(lifetime: Duration) -> (Value, f64) {
    let (authority, expiry) = (Authority::new(), OffsetDateTime::now_utc() + lifetime);
    let (certificate, key) = authority.issue_until("webhook", &["127.0.0.1"], expiry);
    let files = json!({"ca.crt": authority.pem(), "tls.crt": certificate, "tls.key": key});
    let secret = json!({"metadata": {"name": "supplied"}, "type": "kubernetes.io/tls", "stringData": files});
    (secret, expiry.unix_timestamp() as f64)
}

#[tokio::test]
async fn a_supplied_certificate_is_awaited_and_rotated_with_no_failed_admission() {
    let plane = ControlPlane::start().await;
    let server = Server::of(&plane).await;
    let installation = Installation::with(&plane, &["certificate.existingSecret=supplied"]).await;
    server.add_pool("orders", json!({})).await;
    let no_zookeeper = Port::reserve();
    let operator =
        installation.operator(&no_zookeeper.address().to_string()).set("webhook-secret", "supplied").spawn();
    let expiry = async || operator.metric("webhook_certificate_expiry_timestamp_seconds").await;

    operator.until("a complaint", async || operator.log().contains("tls.crt is missing")).await;
    let readiness = eventually("the probe", async || operator.get("/readyz").await).await;
    assert_eq!(readiness.0, 503);

    let (first, first_expiry) = supplied(Duration::from_hours(1));
    server.create(SECRETS, &first).await.unwrap();
    operator.ready().await;
    installation.admitting().await;
    assert_eq!(expiry().await, Some(first_expiry));

    let path = format!("{SECRETS}/supplied");
    let (second, second_expiry) = supplied(Duration::from_hours(2));
    server.patch(&path, &second).await.unwrap();
    eventually("the new certificate", async || {
        server.try_create(PODS, &pod("orders")).await.unwrap();
        expiry().await == Some(second_expiry)
    })
    .await;
    // Only a new connection shows that the API server trusts the new authority.
    operator.respawn();
    operator.ready().await;
    installation.admitting().await;

    // Neither a damaged Secret nor a wiped bundle takes the served certificate out of use.
    server.patch(&path, &json!({"stringData": {"tls.key": "damaged"}})).await.unwrap();
    operator.until("a complaint", async || operator.log().contains("tls.key is missing")).await;
    let webhooks = async || server.get(CONFIGURATION).await.unwrap()["webhooks"].take();
    let mut wiped = webhooks().await;
    wiped[0]["clientConfig"]["caBundle"].take();
    server.patch(CONFIGURATION, &json!({"webhooks": wiped})).await.unwrap();
    eventually("the bundle", async || webhooks().await[0]["clientConfig"]["caBundle"].is_string()).await;
    installation.admitting().await;
}
