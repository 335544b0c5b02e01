//! A pool's status and finalizer.

use kube::api::Patch;
use kube::runtime::events::EventType;
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::json;

use super::events::Events;
use super::pods::patch_params;
use crate::api::{MachineIdNamespace, MachineIdNamespaceStatus, Reason, names};
use crate::kubernetes::{KubeError, call};

/// Writes to pools. Each write holds only for the version of the pool that it was made from, so
/// nobody puts back an older witness.
#[derive(Clone)]
pub struct PoolWriter {
    api: Api<MachineIdNamespace>,
    events: Events,
}

impl PoolWriter {
    pub fn new(client: Client, events: Events) -> Self {
        Self { api: Api::all(client), events }
    }

    pub async fn read(&self, name: &str) -> Result<Option<MachineIdNamespace>, KubeError> {
        call("read", format!("pool {name}"), self.api.get_opt(name)).await
    }

    /// Writes `status`, and sends an Event for each condition that has turned bad.
    pub async fn write_status(
        &self,
        pool: &MachineIdNamespace,
        status: MachineIdNamespaceStatus,
    ) -> Result<MachineIdNamespace, KubeError> {
        let name = pool.name_any();
        let patch =
            Patch::Merge(json!({"metadata": {"resourceVersion": pool.resource_version()}, "status": status}));
        let written = call(
            "write the status of",
            format!("pool {name}"),
            self.api.patch_status(&name, &patch_params(), &patch),
        )
        .await?;
        let before: Vec<_> = pool.status.iter().flat_map(MachineIdNamespaceStatus::troubles).collect();
        for trouble in status.troubles() {
            let is_new = !before.iter().any(|old| old.type_ == trouble.type_ && old.reason == trouble.reason);
            // Lost history has had its Event when it was noticed.
            if is_new && trouble.reason.parse() != Ok(Reason::HistoryLost) {
                tracing::warn!(pool = name, reason = trouble.reason, "{}", trouble.message);
                self.events.on_pool(
                    pool.object_ref(&()),
                    None,
                    EventType::Warning,
                    &trouble.reason,
                    &trouble.message,
                );
            }
        }
        Ok(written)
    }

    /// Adds or removes the operator's finalizer, and returns the pool as it then is.
    pub async fn set_finalizer(
        &self,
        pool: MachineIdNamespace,
        wanted: bool,
    ) -> Result<MachineIdNamespace, KubeError> {
        if pool.has_finalizer() == wanted {
            return Ok(pool);
        }
        let others = pool.finalizers().iter().map(String::as_str).filter(|name| *name != names::FINALIZER);
        let finalizers: Vec<&str> = others.chain(wanted.then_some(names::FINALIZER)).collect();
        let metadata = json!({"resourceVersion": pool.resource_version(), "finalizers": finalizers});
        let patch = Patch::Merge(json!({"metadata": metadata}));
        let name = pool.name_any();
        call("write the finalizer of", format!("pool {name}"), self.api.patch(&name, &patch_params(), &patch))
            .await
    }
}
