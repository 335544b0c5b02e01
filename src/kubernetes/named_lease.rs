//! A Lease in the operator's namespace, which replicas change by conditional updates.

use k8s_openapi::api::coordination::v1::Lease;
use kube::api::PostParams;
use kube::{Api, Client, ResourceExt};

use super::call::{KubeError, call};

/// One Lease, by name.
#[derive(Clone)]
pub struct NamedLease {
    api: Api<Lease>,
    name: &'static str,
}

impl NamedLease {
    /// The Lease `name` in `namespace`. It is created by the first write.
    pub fn new(client: Client, namespace: &str, name: &'static str) -> Self {
        Self { api: Api::namespaced(client, namespace), name }
    }

    /// The stored Lease, or an empty one.
    pub async fn read(&self) -> Result<Lease, KubeError> {
        Ok(call("read", self.to_string(), self.api.get_opt(self.name)).await?.unwrap_or_default())
    }

    /// Stores `lease`, unless someone else has written since it was read.
    pub async fn write(&self, mut lease: Lease) -> Result<Lease, KubeError> {
        lease.metadata.name = Some(self.name.into());
        lease.labels_mut().insert("app.kubernetes.io/name".into(), "machineid".into());
        let params = PostParams::default();
        match lease.metadata.resource_version {
            Some(_) => call("update", self.to_string(), self.api.replace(self.name, &params, &lease)).await,
            None => call("create", self.to_string(), self.api.create(&params, &lease)).await,
        }
    }
}

impl std::fmt::Display for NamedLease {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Lease {}/{}", self.api.namespace().unwrap_or_default(), self.name)
    }
}
