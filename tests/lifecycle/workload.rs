//! Pools, and pods that ask them for ids.

use k8s_openapi::api::core::v1::Pod;
use kube::api::PostParams;
use kube::{Api, ResourceExt};
use machineid::api::{MachineIdNamespace, MachineIdNamespaceSpec, names};
use serde_json::json;

use crate::support::{Cluster, eventually};

pub async fn add_pool(cluster: &Cluster, name: &str) {
    let spec = MachineIdNamespaceSpec { reuse_delay: "1s".into(), ..Default::default() };
    cluster.apply(&json!(MachineIdNamespace::new(name, spec)).to_string()).await.ok();
}

/// A pod that prints its id and stays.
pub fn pod(pool: &str) -> Pod {
    let script = "echo $MACHINE_ID; trap exit TERM; sleep 3600 & wait";
    let container = json!({"name": "app", "image": Cluster::BUSYBOX, "command": ["sh", "-c", script]});
    let metadata = json!({"generateName": "app-", "labels": {names::POOL_LABEL: pool}});
    serde_json::from_value(json!({"metadata": metadata, "spec": {"containers": [container]}})).unwrap()
}

/// Runs a pod, and returns the id that its container printed.
pub async fn run_pod(cluster: &Cluster, pool: &str) -> u32 {
    let pods = Api::<Pod>::default_namespaced(cluster.client().await);
    // The Service routes to a replica a moment after that is ready.
    let name = eventually("admission", async || pods.create(&PostParams::default(), &pod(pool)).await)
        .await
        .name_any();
    eventually("the container's id", async || {
        pods.logs(&name, &Default::default()).await.ok()?.trim().parse().ok()
    })
    .await
}
