//! Nodes without kubelets. The scheduler binds pods to them, and nothing runs.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::Client;
use serde_json::json;

use super::send;

const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";
const RENEW_EVERY: Duration = Duration::from_secs(10);

fn now() -> String {
    format!("{:.6}", Timestamp::now())
}

/// Creates a Ready node of a common size in bytes, with room for any number of pods, and its Lease.
pub async fn add_node(client: &Client, name: &str) {
    let image = |number| json!({"names": [format!("registry.test/shop/image-{number}@sha256:{:064}", 0)], "sizeBytes": 1 << 27});
    let ready =
        json!({"type": "Ready", "status": "True", "lastHeartbeatTime": now(), "lastTransitionTime": now()});
    let node = json!({
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}},
        "status": {
            "capacity": {"cpu": "10000", "memory": "100Ti", "pods": "20000"},
            "conditions": [ready],
            "images": (0..20).map(image).collect::<Vec<_>>(),
        },
    });
    send(client, "POST", "/api/v1/nodes", &node).await;
    let spec = json!({"holderIdentity": name, "leaseDurationSeconds": 40, "renewTime": now()});
    send(client, "POST", LEASES, &json!({"metadata": {"name": name}, "spec": spec})).await;
}

/// Renews the nodes' Leases as their kubelets would, until the task is ended.
pub async fn keep_alive(client: Client, names: Vec<String>) {
    loop {
        tokio::time::sleep(RENEW_EVERY).await;
        for name in &names {
            send(&client, "PATCH", &format!("{LEASES}/{name}"), &json!({"spec": {"renewTime": now()}})).await;
        }
    }
}
