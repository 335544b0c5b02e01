//! The doors that the admission policies close.

use machineid::api::names::{self, COUNT, GATE, ID, IDS, NOT_BEFORE, POOL_LABEL};
use serde_json::{Value, json};

use crate::fixture::{PODS, POOLS, Server, assert_denied, assert_refused, plain_pod, pod, shared, with};
use crate::support::{ControlPlane, Installation, eventually};

/// Makes a pool and a pod of one name, and gives the pod the id 7 as the operator would. Returns its path.
async fn leased_pod(name: &str) -> String {
    let (shared, server) = shared().await;
    server.add_pool(name, json!({})).await;
    server.create(PODS, &with(pod(name), json!({"metadata": {"annotations": {COUNT: "1"}}}))).await.unwrap();
    let lease = json!({
        "metadata": {"labels": {ID: "7"}, "annotations": {ID: "7", IDS: "7", NOT_BEFORE: "1"}},
        "spec": {"schedulingGates": null},
    });
    let path = format!("{PODS}/{name}");
    shared.as_operator().await.patch(&path, &lease).await.unwrap();
    path
}

fn id_variable() -> Value {
    json!({"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": names::field_path(ID)}}})
}

#[tokio::test]
async fn only_the_operator_lifts_the_gate() {
    let (_, server) = shared().await;
    server.add_pool("gated", json!({})).await;
    let other_gate = json!({"spec": {"schedulingGates": [{"name": "example.com/other"}]}});
    server.create(PODS, &with(pod("gated"), other_gate.clone())).await.unwrap();
    let path = format!("{PODS}/gated");
    assert_denied("only the machineid operator lifts", async || server.try_patch(&path, &other_gate).await)
        .await;
    server.patch(&path, &json!({"spec": {"schedulingGates": [{"name": GATE}]}})).await.unwrap();
}

#[tokio::test]
async fn nobody_else_edits_the_id_the_count_or_the_label() {
    let (_, server) = shared().await;
    let pod = leased_pod("edited").await;
    for path in [format!("{pod}/status"), pod] {
        for (kind, key, value) in [
            ("label", POOL_LABEL, json!(null)),
            ("label", POOL_LABEL, json!("other")),
            ("label", ID, json!("8")),
            ("annotation", ID, json!("8")),
            ("annotation", IDS, json!(null)),
            ("annotation", NOT_BEFORE, json!("0")),
            ("annotation", COUNT, json!("2")),
            ("annotation", "machineid.dev/bits-0-5", json!("1")),
        ] {
            let edit = json!({"metadata": {format!("{kind}s"): {key: value}}});
            assert_denied(&format!("the {kind} {key} cannot"), async || server.try_patch(&path, &edit).await)
                .await;
        }
        let harmless = json!({"metadata": {"labels": {"tier": "web"}, "annotations": {"note": path}}});
        server.patch(&path, &harmless).await.unwrap();
    }

    server.create(PODS, &plain_pod("latecomer")).await.unwrap();
    let opt_in = json!({"metadata": {"labels": {POOL_LABEL: "edited"}}});
    assert_refused(server.patch(&format!("{PODS}/latecomer"), &opt_in).await, "cannot be added");
}

#[tokio::test]
async fn a_binding_may_copy_the_id_as_volcanos_do_but_cannot_change_it() {
    let (_, server) = shared().await;
    let copied = json!({COUNT: "1", ID: "7", IDS: "7", NOT_BEFORE: "1"});
    let forged = json!({ID: "8", IDS: "8", "machineid.dev/bits-0-5": "8"});
    for (name, entries, is_legacy) in
        [("copying", &copied, false), ("forging", &forged, false), ("forging-legacy", &forged, true)]
    {
        let pod = leased_pod(name).await;
        let annotations = with(entries.clone(), json!({"scheduler": "note"}));
        let metadata = json!({"name": name, "labels": entries, "annotations": annotations});
        let path = if is_legacy { "/api/v1/namespaces/default/bindings" } else { &format!("{pod}/binding") };
        server.create(path, &json!({"metadata": metadata, "target": {"name": "node"}})).await.unwrap();

        let bound = server.get(&pod).await.unwrap();
        assert_eq!(bound["spec"]["nodeName"], "node");
        assert_eq!(bound["metadata"]["annotations"], with(copied.clone(), json!({"scheduler": "note"})));
        assert_eq!(bound["metadata"]["labels"], json!({POOL_LABEL: name, ID: "7"}));
        server.delete(&format!("{pod}?gracePeriodSeconds=0")).await.unwrap();
        assert_refused(server.get(&pod).await, "not found");
    }
}

#[tokio::test]
async fn a_debug_copy_is_refused_or_waits_for_an_id_of_its_own() {
    let (_, server) = shared().await;
    leased_pod("debugged").await;
    let plane = ControlPlane::shared().await;
    let debug = ["debug", "debugged", "--image=tools", "--profile=general", "--keep-annotations"];

    let refusal = plane.kubectl(&[&debug[..], &["--copy-to=twin"]].concat()).await.refused();
    assert!(refusal.contains("pass --keep-labels"), "{refusal}");

    plane.kubectl(&[&debug[..], &["--copy-to=twin", "--keep-labels"]].concat()).await.ok();
    let twin = server.get(&format!("{PODS}/twin")).await.unwrap();
    assert_eq!(twin["metadata"]["annotations"], json!({COUNT: "1"}));
    assert_eq!(twin["spec"]["schedulingGates"][0], json!({"name": GATE}));
}

#[tokio::test]
async fn a_pod_without_the_label_cannot_refer_to_an_id() {
    let (_, server) = shared().await;
    let reader = json!([{"name": "reader", "image": "app", "env": [id_variable()]}]);
    let file = json!({"items": [{"path": "id", "fieldRef": {"fieldPath": names::field_path(IDS)}}]});
    for spec in [
        json!({"containers": reader}),
        json!({"initContainers": reader}),
        json!({"volumes": [{"name": "id", "downwardAPI": file}]}),
        json!({"volumes": [{"name": "id", "projected": {"sources": [{"downwardAPI": file}]}}]}),
    ] {
        assert_refused(
            server.try_create(PODS, &with(plain_pod("stray"), json!({"spec": spec}))).await,
            "asks for none",
        );
    }

    server.create(PODS, &plain_pod("stray")).await.unwrap();
    let debugger = json!({"spec": {"ephemeralContainers": reader}});
    let add_to = async |pod: &str| server.try_patch(&format!("{pod}/ephemeralcontainers"), &debugger).await;
    assert_denied("its pod has none", async || add_to(&format!("{PODS}/stray")).await).await;
    add_to(&leased_pod("inspected").await).await.unwrap();
}

#[tokio::test]
async fn a_plain_pod_with_thousands_of_variables_is_within_the_policies_budget() {
    let (_, server) = shared().await;
    let variable =
        |n| json!({"name": format!("V{n}"), "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}});
    let container = json!({"name": "app", "image": "app", "env": (0..5000).map(variable).collect::<Value>()});
    server
        .try_create(PODS, &with(plain_pod("wide"), json!({"spec": {"containers": [container]}})))
        .await
        .unwrap();
}

#[tokio::test]
async fn pods_fail_closed_without_an_operator_and_after_an_uninstall() {
    let plane = ControlPlane::start().await;
    let server = Server::of(&plane).await;
    Installation::new(&plane).await;
    server.add_pool("kept", json!({})).await;
    assert_denied("failed calling webhook", async || server.try_create(PODS, &pod("kept")).await).await;
    server.try_create(PODS, &plain_pod("plain")).await.unwrap();
    for pod in [plain_pod("plain"), pod("kept")] {
        let template = with(pod, json!({"metadata": {"labels": {"app": "a"}}}));
        let spec = json!({"selector": {"matchLabels": {"app": "a"}}, "template": template});
        let deployment = json!({"metadata": {"name": "a"}, "spec": spec});
        server.try_create("/apis/apps/v1/namespaces/default/deployments", &deployment).await.unwrap();
    }
    server.create(PODS, &plain_pod("plain")).await.unwrap();
    for path in ["/api/v1/namespaces/default/bindings", &format!("{PODS}/plain/binding")] {
        for map in ["annotations", "labels"] {
            let forged = json!({"metadata": {"name": "plain", map: {ID: "8"}}, "target": {"name": "node"}});
            assert_denied("a binding cannot carry", async || server.try_create(path, &forged).await).await;
        }
    }

    plane.helm(&["uninstall", "machineid"]).await.ok();
    assert_denied("webhook has not admitted it", async || server.try_create(PODS, &pod("kept")).await).await;
    let forged =
        json!({"metadata": {"annotations": {ID: "7"}}, "spec": {"schedulingGates": [{"name": GATE}]}});
    assert_refused(server.try_create(PODS, &with(pod("kept"), forged)).await, "cannot bring a machine id");

    Installation::with(&plane, &["admissionPolicies.trustedSchedulers={admin}"]).await;
    server.get(&format!("{POOLS}/kept")).await.unwrap();
    let binding =
        json!({"metadata": {"name": "plain", "annotations": {ID: "7"}}, "target": {"name": "node"}});
    eventually("the exemption", async || server.try_create(&format!("{PODS}/plain/binding"), &binding).await)
        .await;
}
