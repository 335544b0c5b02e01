//! A Node whose kubelet the test plays.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client};
use serde_json::json;
use tokio_util::task::AbortOnDropHandle;

pub struct Node {
    pub name: String,
    client: Client,
}

impl Node {
    /// A node that is Ready, and silent until it is given a heartbeat.
    pub async fn join(client: &Client, name: &str) -> Self {
        let node = json!({"metadata": {"name": name}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}});
        let nodes = Api::<core::Node>::all(client.clone());
        nodes.create(&Default::default(), &serde_json::from_value(node).unwrap()).await.unwrap();
        Self { name: name.to_owned(), client: client.clone() }
    }

    /// Renews the node's Lease until the handle is dropped, or for ten minutes.
    pub fn heartbeat(&self) -> AbortOnDropHandle<()> {
        let (leases, name) =
            (Api::<Lease>::namespaced(self.client.clone(), "kube-node-lease"), self.name.clone());
        AbortOnDropHandle::new(tokio::spawn(async move {
            for _ in 0..1200 {
                let spec = json!({"leaseDurationSeconds": 12, "renewTime": MicroTime(Timestamp::now())});
                let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": name}, "spec": spec});
                leases.patch(&name, &PatchParams::apply("kubelet"), &Patch::Apply(lease)).await.ok();
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
        }))
    }

    pub async fn taint_out_of_service(&self) {
        let taints = json!({"spec": {"taints": [{"key": "node.kubernetes.io/out-of-service", "effect": "NoExecute"}]}});
        Api::<core::Node>::all(self.client.clone())
            .patch(&self.name, &Default::default(), &Patch::Merge(taints))
            .await
            .unwrap();
    }

    pub async fn delete(&self) {
        Api::<core::Node>::all(self.client.clone()).delete(&self.name, &Default::default()).await.unwrap();
    }
}
