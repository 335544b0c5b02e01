//! A Node whose kubelet the test plays.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, Time};
use k8s_openapi::jiff::Timestamp;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client};
use machineid::clock::{self, Millis};
use serde_json::json;
use tokio_util::task::AbortOnDropHandle;

pub struct Node {
    pub name: String,
    pub joined: Millis,
    client: Client,
}

impl Node {
    /// A node that is Ready, and silent until it is given a heartbeat.
    pub async fn join(client: &Client, name: &str) -> Self {
        let node = json!({"metadata": {"name": name}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}});
        let nodes = Api::<core::Node>::all(client.clone());
        nodes.create(&Default::default(), &serde_json::from_value(node).unwrap()).await.unwrap();
        let node = Self { name: name.to_owned(), joined: clock::now(), client: client.clone() };
        renew(node.leases(), name).await;
        node
    }

    /// Renews the node's Lease until the handle is dropped, or for ten minutes.
    pub fn heartbeat(&self) -> AbortOnDropHandle<()> {
        let (leases, name) = (self.leases(), self.name.clone());
        AbortOnDropHandle::new(tokio::spawn(async move {
            for _ in 0..1200 {
                renew(leases.clone(), &name).await;
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
        }))
    }

    fn leases(&self) -> Api<Lease> {
        Api::namespaced(self.client.clone(), "kube-node-lease")
    }

    /// What Kubernetes does when a kubelet stays silent.
    pub async fn mark_not_ready(&self) {
        let ready =
            json!({"type": "Ready", "status": "Unknown", "lastTransitionTime": Time(Timestamp::now())});
        let status = Patch::Merge(json!({"status": {"conditions": [ready]}}));
        Api::<core::Node>::all(self.client.clone())
            .patch_status(&self.name, &Default::default(), &status)
            .await
            .unwrap();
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

async fn renew(leases: Api<Lease>, name: &str) {
    let spec = json!({"leaseDurationSeconds": 12, "renewTime": MicroTime(Timestamp::now())});
    let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": name}, "spec": spec});
    leases.patch(name, &PatchParams::apply("kubelet"), &Patch::Apply(lease)).await.ok();
}
