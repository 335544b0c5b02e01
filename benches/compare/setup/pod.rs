//! A pod like a Java service's, and what bare clients do to it in the operator's place.

use kube::Client;
use machineid::api::names;
use serde_json::{Value, json};

use super::send;

pub const PODS: &str = "/api/v1/namespaces/default/pods";
/// The admission policies keep the operator's names from bare clients, so they use these.
pub const BARE_ID: &str = "bare.test/id";
const BARE_GATE: &str = "bare.test/lease";

pub fn names(prefix: &str, count: usize) -> Vec<String> {
    (0..count).map(|number| format!("{prefix}-{number}")).collect()
}

/// The volume that a cluster adds for a pod's service account.
fn api_access() -> Value {
    let namespace = json!({"path": "namespace", "fieldRef": {"fieldPath": "metadata.namespace"}});
    json!({"name": "kube-api-access", "projected": {"sources": [
        {"serviceAccountToken": {"path": "token", "expirationSeconds": 3607}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        {"downwardAPI": {"items": [namespace]}},
    ]}})
}

/// The pod as it is when it asks for no id.
pub fn service(name: &str) -> Value {
    let setting =
        |number| json!({"name": format!("ORDERS_SETTING_{number}"), "value": "a-value-of-common-length"});
    let probe = |path| json!({"httpGet": {"path": path, "port": 8080}, "periodSeconds": 10});
    json!({
        "metadata": {
            "name": name,
            "labels": {
                "app.kubernetes.io/name": "orders",
                "app.kubernetes.io/version": "2.14.3",
                "app.kubernetes.io/part-of": "shop",
                "pod-template-hash": "7d9c6b5f48",
            },
            "annotations": {"prometheus.io/scrape": "true", "checksum/config": "9f86d081".repeat(8)},
        },
        "spec": {
            "serviceAccountName": "default",
            "containers": [{
                "name": "app",
                "image": "registry.test/shop/orders:2.14.3",
                "ports": [{"name": "http", "containerPort": 8080}],
                "env": (0..12).map(setting).collect::<Vec<_>>(),
                "resources": {"requests": {"cpu": "250m", "memory": "512Mi"}, "limits": {"memory": "1Gi"}},
                "livenessProbe": probe("/actuator/health/liveness"),
                "readinessProbe": probe("/actuator/health/readiness"),
                "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
                "volumeMounts": [{"name": "config", "mountPath": "/config"}, {"name": "tmp", "mountPath": "/tmp"}],
            }],
            "volumes": [{"name": "config", "configMap": {"name": "orders"}}, {"name": "tmp", "emptyDir": {}}, api_access()],
        },
    })
}

pub fn labelled(name: &str, pool: &str) -> Value {
    let mut pod = service(name);
    pod["metadata"]["labels"][names::POOL_LABEL] = pool.into();
    pod
}

/// The smallest pod that asks for an id. No scheduler takes it, so its id is free as soon as it is deleted.
pub fn unscheduled(name: &str, pool: &str) -> Value {
    json!({
        "metadata": {"name": name, "labels": {names::POOL_LABEL: pool}},
        "spec": {"schedulerName": "none", "containers": [{"name": "app", "image": "app"}]},
    })
}

/// The pod with a gate and variables, as if the webhook had seen it.
fn gated(name: &str) -> Value {
    let mut pod = service(name);
    pod["spec"]["schedulingGates"] = json!([{"name": BARE_GATE}]);
    let variables = ["id", "ids", "not-before"].map(|key| {
        let path = names::field_path(&format!("bare.test/{key}"));
        json!({"name": format!("BARE_{key}"), "valueFrom": {"fieldRef": {"fieldPath": path}}})
    });
    pod["spec"]["containers"][0]["env"].as_array_mut().unwrap().extend(variables);
    pod
}

/// Creates a pod that is gated already, and lifts the gate as the operator would.
pub async fn create_and_ungate(client: &Client, name: &str) {
    send(client, "POST", PODS, &gated(name)).await;
    let patch = json!([
        {"op": "test", "path": "/spec/schedulingGates/0/name", "value": BARE_GATE},
        {"op": "remove", "path": "/spec/schedulingGates/0"},
        {"op": "add", "path": "/metadata/labels/bare.test~1id", "value": "717"},
        {"op": "add", "path": "/metadata/annotations/bare.test~1id", "value": "717"},
        {"op": "add", "path": "/metadata/annotations/bare.test~1ids", "value": "717"},
        {"op": "add", "path": "/metadata/annotations/bare.test~1not-before", "value": "1700000000000"},
    ]);
    send(client, "PATCH", &format!("{PODS}/{name}"), &patch).await;
}

pub async fn set_condition(client: &Client, name: &str) {
    let message = "the pod holds machine id 717 of the pool orders";
    let condition =
        json!({"type": "bare.test/Leased", "status": "True", "reason": "Leased", "message": message});
    send(client, "PATCH", &format!("{PODS}/{name}/status"), &json!({"status": {"conditions": [condition]}}))
        .await;
}
