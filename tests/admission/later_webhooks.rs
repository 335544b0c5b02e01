//! Another webhook, which the API server calls after the operator's.

use axum::routing::post;
use axum::{Json, Router};
use axum_server::tls_rustls::RustlsConfig;
use k8s_openapi::ByteString;
use machineid::api::names::{self, POOL_LABEL};
use serde_json::{Value, json};

use crate::fixture::{PODS, Server, assert_denied, plain_pod, pod, shared, with};
use crate::support::{Authority, Port, eventually};

/// Applies `patch` to the new pods that have the label `name`, until the test ends.
async fn later_webhook(server: &Server, name: &str, patch: Value) -> Port {
    let patch = ByteString(patch.to_string().into());
    let answer = async move |Json(review): Json<Value>| {
        let response = json!({"uid": review["request"]["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});
        Json(with(review, json!({"request": null, "response": response})))
    };
    let (authority, port) = (Authority::new(), Port::reserve());
    let (certificate, key) = authority.issue(name, &["127.0.0.1"]);
    let tls = RustlsConfig::from_pem(certificate.into(), key.into()).await.unwrap();
    let routes = Router::new().route("/", post(answer));
    tokio::spawn(axum_server::bind_rustls(port.address(), tls).serve(routes.into_make_service()));

    let webhook = json!({
        "name": "later.example.com",
        "clientConfig": {"url": format!("https://{}/", port.address()), "caBundle": ByteString(authority.pem().into())},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
        "objectSelector": {"matchLabels": {name: "yes"}},
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    });
    let configuration = json!({"metadata": {"name": name}, "webhooks": [webhook]});
    let configurations = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
    server.create(configurations, &configuration).await.unwrap();
    port
}

#[tokio::test]
async fn a_label_that_comes_too_late_is_named_as_the_cause_and_the_advice_works() {
    let (_, server) = shared().await;
    server.add_pool("late", json!({})).await;
    let label = format!("/metadata/labels/{}", POOL_LABEL.replace('/', "~1"));
    let patch = json!([{"op": "add", "path": label, "value": "late"}]);
    let pod_for = |webhook: &str| with(plain_pod("late"), json!({"metadata": {"labels": {webhook: "yes"}}}));

    let _later = later_webhook(&server, "team-labels", patch.clone()).await;
    let create = async || server.try_create(PODS, &pod_for("team-labels")).await;
    assert_denied("another webhook added the label", create).await;

    let _earlier = later_webhook(&server, "a-team-labels", patch).await;
    eventually("the gate", async || {
        let stored = server.try_create(PODS, &pod_for("a-team-labels")).await;
        stored.is_ok_and(|pod| pod["spec"]["schedulingGates"][0]["name"] == names::GATE)
    })
    .await;
}

#[tokio::test]
async fn an_injected_container_gets_an_id_of_its_own() {
    let (_, server) = shared().await;
    server.add_pool("injected", json!({})).await;
    let patch =
        json!([{"op": "add", "path": "/spec/containers/0", "value": {"name": "agent", "image": "agent"}}]);
    let _injector = later_webhook(&server, "sidecars", patch).await;

    let asked = with(pod("injected"), json!({"metadata": {"labels": {"sidecars": "yes"}}}));
    let stored = eventually("the injection", async || {
        server.try_create(PODS, &asked).await.ok().filter(|pod| pod["spec"]["containers"][1].is_object())
    })
    .await;
    for number in [0, 1] {
        let reference = &stored["spec"]["containers"][number]["env"][0]["valueFrom"]["fieldRef"]["fieldPath"];
        assert_eq!(*reference, names::field_path(&format!("{}.{number}", names::ID)));
    }
}
