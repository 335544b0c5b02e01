//! What one sighting of a pod proves.

use kube::ResourceExt;

use super::wire::{SlimPod, Status};
use crate::api::{self, Bits, names};
use crate::lease::{Millis, Name};

/// Kubernetes' grace period for a pod that names none.
const DEFAULT_GRACE_SECONDS: i64 = 30;

/// The facts about a pod that decisions use.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pod {
    /// Its UID.
    pub uid: Name,
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// Its resource version.
    pub version: String,
    /// When it was created, rounded down to a second.
    pub created: Millis,
    /// Whether it still waits behind the operator's gate.
    pub gated: bool,
    /// The gates of others.
    pub other_gates: Vec<String>,
    /// How many ids it wants.
    pub count: u32,
    /// The slices of the id that its variables refer to.
    pub slices: Vec<Bits>,
    /// The ids that it runs with.
    pub ids: Vec<u32>,
    /// Since when they are its own.
    pub not_before: Millis,
    /// Its node.
    pub node: Option<String>,
    /// The longest grace period seen on it.
    pub grace_seconds: u32,
    /// The StatefulSet that controls it.
    pub stateful_set: Option<String>,
    /// Whether its deletion was asked for.
    pub deleting: bool,
    /// Whether it can still run.
    pub life: Life,
    /// Its `machineid.dev/Leased` condition.
    pub told: Option<Standpoint>,
}

/// Whether a pod can still run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Life {
    /// It runs, or may yet.
    #[default]
    Alive,
    /// It ran until this moment at the latest; 0 if it never had a node.
    Stopped(Millis),
    /// The pod garbage collector failed it, which says nothing of its containers.
    Collected,
}

/// The content of a pod's condition or of a pool's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Standpoint {
    /// Whether the condition is true.
    pub holds: bool,
    /// One word for the cause.
    pub reason: String,
    /// The cause and the next step, for people.
    pub message: String,
}

impl Standpoint {
    /// A true condition.
    pub fn yes(reason: &str, message: impl Into<String>) -> Self {
        Self { holds: true, reason: reason.into(), message: message.into() }
    }

    /// A false condition.
    pub fn no(reason: &str, message: impl Into<String>) -> Self {
        Self { holds: false, ..Self::yes(reason, message) }
    }
}

impl Pod {
    /// The facts in `pod`, which was received at `now`.
    pub fn of(pod: SlimPod, now: Millis) -> Self {
        let annotation = |name| pod.annotations().get(name).map(String::as_str);
        let (own_gates, other_gates): (Vec<String>, _) = pod
            .spec
            .scheduling_gates
            .iter()
            .map(|gate| gate.name.clone())
            .partition(|name| name == names::GATE);
        let gated = !own_gates.is_empty();

        let listed =
            [names::ID, names::IDS].into_iter().filter_map(annotation).flat_map(|ids| ids.split(','));
        let ids = listed.filter_map(|id| u32::try_from(id.trim().parse::<i32>().ok()?).ok());
        let ids = sorted(ids.take(if gated { 0 } else { names::MAX_COUNT as usize + 1 }));

        let variables =
            pod.spec.containers.iter().chain(&pod.spec.init_containers).flat_map(|each| &each.env);
        let fields = variables.filter_map(|variable| variable.value_from.as_ref()?.field_ref.as_ref());
        let slices = sorted(fields.filter_map(|field| names::slice_of_field_path(&field.field_path)));

        let grace = pod.spec.termination_grace_period_seconds.unwrap_or(DEFAULT_GRACE_SECONDS);
        let grace = grace.max(pod.metadata.deletion_grace_period_seconds.unwrap_or(0));
        let controller = pod.owner_references().iter().find(|owner| owner.controller == Some(true));
        let node = pod.spec.node_name.clone().filter(|node| !node.is_empty());
        let deleting = pod.metadata.deletion_timestamp.is_some();
        let condition = pod.status.conditions.iter().find(|condition| condition.type_ == names::LEASED);
        Self {
            uid: pod.uid().unwrap_or_default().into(),
            namespace: pod.namespace().unwrap_or_default(),
            name: pod.name_any(),
            version: pod.resource_version().unwrap_or_default(),
            created: pod.creation_timestamp().map_or(now, |time| time.0.as_millisecond()),
            gated,
            other_gates,
            // Admission refuses a bad count, and the policies keep it from changing.
            count: api::count(annotation(names::COUNT)).unwrap_or(1),
            slices,
            ids,
            not_before: annotation(names::NOT_BEFORE).and_then(|time| time.parse().ok()).unwrap_or(0),
            grace_seconds: grace.clamp(0, u32::MAX.into()) as u32,
            stateful_set: controller
                .filter(|owner| owner.kind == "StatefulSet" && owner.api_version.starts_with("apps/"))
                .map(|owner| owner.name.clone()),
            // A pod that is being deleted cannot be bound. Removing the label also sends a
            // deletion event, but sets no deletion time.
            life: if deleting && node.is_none() { Life::Stopped(0) } else { life(&pod.status, now) },
            node,
            deleting,
            told: condition.map(|condition| Standpoint {
                holds: condition.status == "True",
                reason: condition.reason.clone().unwrap_or_default(),
                message: condition.message.clone().unwrap_or_default(),
            }),
        }
    }

    /// The highest id up to `max` that the pod's slices can tell from all others. A pool may have
    /// grown since the pod was admitted.
    pub fn highest_id(&self, max: u32) -> u32 {
        let covered = self.slices.iter().fold(0, |mask, bits| mask | bits.mask()).trailing_ones();
        if self.slices.is_empty() || covered >= 31 { max } else { max.min((1 << covered) - 1) }
    }
}

fn sorted<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    items.collect::<std::collections::BTreeSet<T>>().into_iter().collect()
}

fn life(status: &Status, now: Millis) -> Life {
    if !matches!(status.phase.as_str(), "Succeeded" | "Failed") {
        return Life::Alive;
    }
    if status.conditions.iter().any(|condition| condition.reason.as_deref() == Some("DeletionByPodGC")) {
        return Life::Collected;
    }
    let kinds =
        [&status.container_statuses, &status.init_container_statuses, &status.ephemeral_container_statuses];
    let containers = || kinds.into_iter().flatten();
    if containers().any(|container| container.state.running.is_some()) {
        return Life::Alive;
    }
    let states = containers().flat_map(|container| [&container.state, &container.last_state]);
    let finished = states.filter_map(|state| state.terminated.as_ref()?.finished_at.as_ref());
    // The kubelet drops the fraction of a second.
    Life::Stopped(finished.map(|time| time.0.as_millisecond() + 1000).fold(now, Millis::max))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const NOW: Millis = 100_000;

    fn facts(changes: Value) -> Pod {
        let mut pod = json!({"metadata": {"name": "p", "uid": "u"}, "spec": {"nodeName": "n"}});
        json_patch::merge(&mut pod, &changes);
        Pod::of(serde_json::from_value(pod).unwrap(), NOW)
    }

    fn terminated(at: &str) -> Value {
        json!([{"state": {"terminated": {"finishedAt": at}}}])
    }

    #[test]
    fn only_a_final_phase_with_nothing_running_proves_an_end() {
        let (early, late) = (terminated("1970-01-01T00:00:10Z"), terminated("1970-01-01T00:05:00Z"));
        let running = json!([{"state": {"running": {}}}]);
        let collected = json!([{"type": "DisruptionTarget", "status": "True", "reason": "DeletionByPodGC"}]);
        for (status, life) in [
            (json!({"phase": "Running", "containerStatuses": early}), Life::Alive),
            (json!({"phase": "Failed", "containerStatuses": running}), Life::Alive),
            (json!({"phase": "Failed", "initContainerStatuses": running}), Life::Alive),
            (json!({"phase": "Succeeded", "ephemeralContainerStatuses": running}), Life::Alive),
            (json!({"phase": "Failed", "conditions": collected}), Life::Collected),
            (json!({"phase": "Failed"}), Life::Stopped(NOW)),
            (json!({"phase": "Succeeded", "containerStatuses": early}), Life::Stopped(NOW)),
            (json!({"phase": "Succeeded", "containerStatuses": late}), Life::Stopped(301_000)),
        ] {
            assert_eq!(facts(json!({"status": status})).life, life, "{status}");
        }
    }

    #[test]
    fn a_pod_without_a_node_has_ended_only_once_it_is_being_deleted() {
        let deleting = json!({"deletionTimestamp": "1970-01-01T00:00:10Z"});
        assert_eq!(facts(json!({"spec": {"nodeName": null}})).life, Life::Alive);
        assert_eq!(facts(json!({"metadata": deleting})).life, Life::Alive);
        assert_eq!(facts(json!({"metadata": deleting, "spec": {"nodeName": null}})).life, Life::Stopped(0));
    }

    #[test]
    fn ids_count_only_once_the_gate_is_lifted() {
        let metadata = json!({"annotations": {names::ID: "9", names::IDS: "3,4,x,-1,4"}});
        assert_eq!(facts(json!({"metadata": metadata})).ids, [3, 4, 9]);
        let gated =
            facts(json!({"metadata": metadata, "spec": {"schedulingGates": [{"name": names::GATE}]}}));
        assert!(gated.gated && gated.ids.is_empty());
    }

    #[test]
    fn slices_limit_the_id_after_the_pool_has_grown() {
        let slices = vec![Bits { offset: 0, width: 5 }, Bits { offset: 5, width: 5 }];
        assert_eq!(Pod { slices, ..Pod::default() }.highest_id(4095), 1023);
        assert_eq!(Pod::default().highest_id(4095), 4095);
    }
}
