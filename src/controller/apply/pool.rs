//! A pool's status and finalizer.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::api::Patch;
use kube::runtime::events::EventType;
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::json;

use super::Events;
use super::pods::params;
use crate::api::{MachineIdNamespace, MachineIdNamespaceStatus, names};
use crate::controller::decide::Report;
use crate::controller::error::{KubeError, call};
use crate::controller::gather::{Standpoint, has_finalizer};
use crate::controller::words::moment;
use crate::lease::Millis;

/// The status of `pool` that shows `report`.
pub fn status(pool: &MachineIdNamespace, report: Report, now: Millis) -> MachineIdNamespaceStatus {
    let conditions =
        report.conditions.iter().map(|(type_, standpoint)| condition(pool, type_, standpoint, now));
    MachineIdNamespaceStatus {
        capacity: report.capacity,
        leased: report.leased,
        quarantined: report.quarantined,
        external: report.external,
        available: report.available,
        waiting: report.waiting,
        observed_generation: pool.metadata.generation,
        conditions: conditions.collect(),
        quarantined_ids: report.quarantined_ids,
        witness: report.witness,
    }
}

/// The status of a pool that is not served. It keeps the last figures, and above all the witness.
pub fn explained(
    pool: &MachineIdNamespace,
    why: &Standpoint,
    waiting: usize,
    now: Millis,
) -> MachineIdNamespaceStatus {
    let mut status = pool.status.clone().unwrap_or_default();
    status.conditions.retain(|condition| condition.type_ != "Ready");
    status.conditions.insert(0, condition(pool, "Ready", why, now));
    MachineIdNamespaceStatus {
        capacity: i64::from(pool.spec.max_id()) + 1,
        waiting: waiting as i64,
        observed_generation: pool.metadata.generation,
        ..status
    }
}

fn stored<'a>(pool: &'a MachineIdNamespace, type_: &str) -> Option<&'a Condition> {
    pool.status.as_ref()?.conditions.iter().find(|condition| condition.type_ == type_)
}

fn condition(pool: &MachineIdNamespace, type_: &str, standpoint: &Standpoint, now: Millis) -> Condition {
    let status = if standpoint.holds { "True" } else { "False" };
    let unchanged = stored(pool, type_).filter(|before| before.status == status);
    Condition {
        type_: type_.into(),
        status: status.into(),
        reason: standpoint.reason.clone(),
        message: standpoint.message.clone(),
        observed_generation: pool.metadata.generation,
        last_transition_time: unchanged
            .map_or(Time(moment(now / 1000 * 1000)), |before| before.last_transition_time.clone()),
    }
}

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
        let (name, params) = (pool.name_any(), params());
        let patch =
            Patch::Merge(json!({"metadata": {"resourceVersion": pool.resource_version()}, "status": status}));
        let written = call(
            "write the status of",
            format!("pool {name}"),
            self.api.patch_status(&name, &params, &patch),
        )
        .await?;
        for condition in &status.conditions {
            let bad = (condition.type_ == "Exhausted") == (condition.status == "True");
            let new = stored(pool, &condition.type_).is_none_or(|before| before.reason != condition.reason);
            if bad && new && condition.reason != "HistoryLost" {
                tracing::warn!(pool = name, reason = condition.reason, "{}", condition.message);
                self.events.tell_pool(
                    pool.object_ref(&()),
                    None,
                    EventType::Warning,
                    &condition.reason,
                    &condition.message,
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
        if has_finalizer(&pool) == wanted {
            return Ok(pool);
        }
        let others = pool.finalizers().iter().map(String::as_str).filter(|name| *name != names::FINALIZER);
        let finalizers: Vec<&str> = others.chain(wanted.then_some(names::FINALIZER)).collect();
        let patch = Patch::Merge(
            json!({"metadata": {"resourceVersion": pool.resource_version(), "finalizers": finalizers}}),
        );
        let (name, params) = (pool.name_any(), params());
        call("write the finalizer of", format!("pool {name}"), self.api.patch(&name, &params, &patch)).await
    }
}
