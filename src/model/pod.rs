//! What one observation of a pod proves.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use kube::ResourceExt;

use super::condition::Condition;
use crate::api::slim_pod::SlimPod;
use crate::api::{self, IdAnnotation, IdContent, names};
use crate::clock::Millis;
use crate::lease::{HolderRecord, Name};

/// Kubernetes' grace period for a pod that names none.
pub const DEFAULT_GRACE_SECONDS: u32 = 30;
/// A holder record names no more containers than this, so that it stays small.
const MOST_NAMED_CONTAINERS: usize = 16;

/// All that decisions need to know of a pod.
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
    /// The value of its priority class.
    pub priority: i32,
    /// Whether its Ready condition is true.
    pub is_ready: bool,
    /// Whether it still waits behind the operator's gate.
    pub gated: bool,
    /// The gates of others.
    pub other_gates: Vec<String>,
    /// How many ids it wants in all.
    pub count: u32,
    /// How many of them each container gets.
    pub per_container: u32,
    /// The annotations that its variables refer to, while it is gated.
    pub references: Vec<IdAnnotation>,
    /// The ids that it runs with, in order.
    pub ids: Vec<u32>,
    /// The containers that have ids, each with its lowest, once it has a node.
    pub containers: Vec<(String, u32)>,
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
    pub liveness: Liveness,
    /// Its `machineid.dev/Leased` condition.
    pub condition: Option<Condition>,
}

/// Whether a pod can still run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Liveness {
    /// It runs, or may yet.
    #[default]
    Live,
    /// It has no node, and is being deleted or has failed. It never ran and never will.
    NeverRan,
    /// Its kubelet has reported that every container has stopped for good.
    Stopped {
        /// The last moment at which it could have run.
        at: Millis,
    },
    /// Kubernetes is done with it, but nothing shows that its containers have stopped.
    Unproven,
}

impl Pod {
    /// What `pod`, which was received at `now`, shows.
    pub fn of(pod: &SlimPod, now: Millis) -> Self {
        let gates = || pod.spec.scheduling_gates.iter().map(|gate| &gate.name);
        let is_ours = |gate: &String| gate == names::GATE || gate == names::CONTAINERS_GATE;
        let gated = gates().any(is_ours);
        let references = references(pod);
        let containers = references.iter().filter_map(|reference| reference.container).max().unwrap_or(0) + 1;
        // Admission refuses a bad count, and the policies keep it from changing.
        let per_container = api::count(pod.annotation(names::COUNT)).unwrap_or(1);
        let grace = pod.spec.termination_grace_period_seconds.unwrap_or(DEFAULT_GRACE_SECONDS.into());
        let grace = grace.max(pod.metadata.deletion_grace_period_seconds.unwrap_or(0));
        Self {
            uid: pod.uid().unwrap_or_default().into(),
            namespace: pod.namespace().unwrap_or_default(),
            name: pod.name_any(),
            version: pod.resource_version().unwrap_or_default(),
            created: pod.creation_timestamp().map_or(now, |time| time.0.as_millisecond()),
            priority: pod.spec.priority,
            is_ready: pod.status.conditions.iter().any(|it| it.type_ == "Ready" && it.status == "True"),
            gated,
            other_gates: gates().filter(|gate| !is_ours(gate)).cloned().collect(),
            count: per_container * containers,
            per_container,
            references: if gated { references } else { Vec::new() },
            ids: if gated { Vec::new() } else { ids(pod) },
            containers: if pod.node().is_some() { named_containers(pod) } else { Vec::new() },
            not_before: pod.annotation(names::NOT_BEFORE).and_then(|time| time.parse().ok()).unwrap_or(0),
            node: pod.node().map(str::to_owned),
            grace_seconds: grace_period(grace),
            stateful_set: stateful_set(pod),
            deleting: pod.metadata.deletion_timestamp.is_some(),
            liveness: liveness(pod, now),
            condition: condition(pod),
        }
    }

    /// Whether it runs, or may yet.
    pub fn is_live(&self) -> bool {
        self.liveness == Liveness::Live
    }

    /// The highest id up to `max` that the pod's slices can tell from all others. A pool may have
    /// grown since the pod was admitted.
    pub fn highest_id(&self, max: u32) -> u32 {
        let mut mask = 0;
        for reference in &self.references {
            if let IdContent::Slice(bits) = reference.content {
                mask |= bits.mask();
            }
        }
        let covered = mask.trailing_ones();
        if mask == 0 || covered >= 31 { max } else { max.min((1 << covered) - 1) }
    }

    /// The holder record for this pod, keeping what `stored` knows and the pod no longer shows.
    pub fn holder_record(&self, cluster: &str, stored: Option<&HolderRecord>) -> HolderRecord {
        let stored_node = stored.and_then(|record| record.node.as_ref());
        let has_moved = stored_node.zip(self.node.as_ref()).is_some_and(|(before, now)| before != now);
        let rebound = has_moved || stored.is_some_and(|record| record.rebound);
        HolderRecord {
            cluster: cluster.to_owned(),
            namespace: self.namespace.clone(),
            pod: self.name.clone(),
            uid: self.uid.to_string(),
            node: stored_node.or(self.node.as_ref()).filter(|_| !rebound).cloned(),
            since: stored
                .and_then(|record| record.since)
                .or(Some(self.not_before).filter(|since| *since > 0)),
            rebound,
            grace_seconds: self.grace_seconds.max(stored.map_or(0, |record| record.grace_seconds)),
            stateful_set: self.stateful_set.clone(),
            yields: stored.is_some_and(|record| record.yields),
            end: None,
            containers: match stored {
                Some(record) if self.containers.is_empty() => record.containers.clone(),
                _ => self.containers.clone(),
            },
            process: None,
        }
    }

    /// The holder record for ids that this pod gets at `now`.
    pub fn new_holder_record(&self, cluster: &str, now: Millis) -> HolderRecord {
        HolderRecord { since: Some(now), ..self.holder_record(cluster, None) }
    }
}

fn liveness(pod: &SlimPod, now: Millis) -> Liveness {
    // A pod that is being deleted cannot be bound. Removing the label also sends a deletion
    // event, but sets no deletion time.
    if pod.metadata.deletion_timestamp.is_some() && pod.node().is_none() {
        return Liveness::NeverRan;
    }
    let status = &pod.status;
    if !matches!(status.phase.as_str(), "Succeeded" | "Failed") {
        return Liveness::Live;
    }
    if pod.node().is_none() {
        return Liveness::NeverRan;
    }
    if !kubelet_wrote_phase(pod) {
        return Liveness::Unproven;
    }
    if status.containers().any(|container| container.state.running.is_some()) {
        return Liveness::Live;
    }
    let states = status.containers().flat_map(|container| [&container.state, &container.last_state]);
    let finished = states.filter_map(|state| state.terminated.as_ref()?.finished_at.as_ref());
    // The kubelet drops the fraction of a second.
    Liveness::Stopped { at: finished.map(|time| time.0.as_millisecond() + 1000).fold(now, Millis::max) }
}

/// The pod garbage collector fails pods whose containers may still run, and so can anyone who may
/// write a status. Distributions give the kubelet other names, so it is known by what it writes.
fn kubelet_wrote_phase(pod: &SlimPod) -> bool {
    let status = &pod.status;
    let is_collected =
        status.conditions.iter().any(|condition| condition.reason.as_deref() == Some("DeletionByPodGC"))
            || pod.phase_managers.iter().any(|manager| manager == "kube-controller-manager");
    let by_whoever_reports_containers = if status.container_statuses.is_empty() {
        // A kubelet that rejects a pod gives a reason, and no container's status.
        status.reason.is_some() || pod.phase_managers.iter().any(|manager| manager == "kubelet")
    } else {
        pod.phase_managers.iter().all(|manager| pod.container_managers.contains(manager))
    };
    !is_collected && by_whoever_reports_containers
}

fn ids(pod: &SlimPod) -> Vec<u32> {
    let annotations = [names::ID, names::IDS].into_iter().filter_map(|name| pod.annotation(name));
    let numbers = annotations.flat_map(|ids| ids.split(',')).filter_map(|id| id.trim().parse::<i32>().ok());
    let ids = numbers.filter_map(|id| u32::try_from(id).ok()).take(names::MAX_COUNT as usize + 1);
    ids.collect::<BTreeSet<_>>().into_iter().collect()
}

/// A one-shot init container sees the ids of a regular one, which comes first and so gives the name.
fn named_containers(pod: &SlimPod) -> Vec<(String, u32)> {
    let mut by_lowest_id = BTreeMap::new();
    for container in pod.spec.containers.iter().chain(&pod.spec.init_containers) {
        // Every container that was given ids refers to the list of them.
        let mut references = container.field_paths().filter_map(IdAnnotation::of_field_path);
        let list = references.find(|reference| reference.content == IdContent::All);
        let lowest = list.and_then(|list| pod.annotation(&list.to_string())?.split(',').next()?.parse().ok());
        if let Some(lowest) = lowest {
            by_lowest_id.entry(lowest).or_insert(&container.name);
        }
    }
    if by_lowest_id.len() > MOST_NAMED_CONTAINERS {
        return Vec::new();
    }
    by_lowest_id.into_iter().map(|(lowest, name)| (name.clone(), lowest)).collect()
}

fn references(pod: &SlimPod) -> Vec<IdAnnotation> {
    let references = pod.field_paths().filter_map(IdAnnotation::of_field_path);
    references.collect::<BTreeSet<_>>().into_iter().collect()
}

fn stateful_set(pod: &SlimPod) -> Option<String> {
    let owner = pod.owner_references().iter().find(|owner| owner.controller == Some(true))?;
    (owner.kind == "StatefulSet" && owner.api_version.starts_with("apps/")).then(|| owner.name.clone())
}

fn condition(pod: &SlimPod) -> Option<Condition> {
    let leased = pod.status.conditions.iter().find(|condition| condition.type_ == names::LEASED)?;
    Some(Condition {
        status: leased.status == "True",
        reason: leased.reason.as_ref()?.parse().ok()?,
        message: leased.message.clone().unwrap_or_default(),
    })
}

/// One pod, by name and UID. It displays as `namespace/name`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct PodRef {
    pub namespace: String,
    pub name: String,
    pub uid: Name,
}

impl From<&Pod> for PodRef {
    fn from(pod: &Pod) -> Self {
        Self { namespace: pod.namespace.clone(), name: pod.name.clone(), uid: pod.uid.clone() }
    }
}

impl From<&HolderRecord> for PodRef {
    fn from(record: &HolderRecord) -> Self {
        Self {
            namespace: record.namespace.clone(),
            name: record.pod.clone(),
            uid: record.uid.as_str().into(),
        }
    }
}

impl fmt::Display for PodRef {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.namespace, self.name)
    }
}

/// The name of a pod or a StatefulSet.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub struct NamespacedName {
    pub namespace: String,
    pub name: String,
}

impl NamespacedName {
    /// The object `name` in `namespace`.
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.to_owned(), name: name.to_owned() }
    }
}

/// A grace period in seconds, from any number that an object may hold.
pub fn grace_period(seconds: i64) -> u32 {
    seconds.clamp(0, u32::MAX.into()) as u32
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const NOW: Millis = 100_000;

    fn observed(changes: Value) -> Pod {
        let mut pod = json!({"metadata": {"name": "p", "uid": "u"}, "spec": {"nodeName": "n"}});
        json_patch::merge(&mut pod, &changes);
        Pod::of(&serde_json::from_value(pod).unwrap(), NOW)
    }

    fn terminated(at: &str) -> Value {
        json!([{"state": {"terminated": {"finishedAt": at}}}])
    }

    #[test]
    fn only_a_final_phase_with_nothing_running_proves_an_end() {
        let (early, late) = (terminated("1970-01-01T00:00:10Z"), terminated("1970-01-01T00:05:00Z"));
        let running = json!([{"state": {"running": {}}}]);
        let collected = json!([{"type": "DisruptionTarget", "status": "True", "reason": "DeletionByPodGC"}]);
        for (status, liveness) in [
            (json!({"phase": "Running", "containerStatuses": early}), Liveness::Live),
            (json!({"phase": "Failed", "containerStatuses": running}), Liveness::Live),
            (
                json!({"phase": "Failed", "containerStatuses": early, "initContainerStatuses": running}),
                Liveness::Live,
            ),
            (
                json!({"phase": "Succeeded", "containerStatuses": early, "ephemeralContainerStatuses": running}),
                Liveness::Live,
            ),
            (json!({"phase": "Failed", "conditions": collected}), Liveness::Unproven),
            (json!({"phase": "Failed"}), Liveness::Unproven),
            (json!({"phase": "Failed", "reason": "OutOfcpu"}), Liveness::Stopped { at: NOW }),
            (json!({"phase": "Succeeded", "containerStatuses": early}), Liveness::Stopped { at: NOW }),
            (json!({"phase": "Succeeded", "containerStatuses": late}), Liveness::Stopped { at: 301_000 }),
        ] {
            assert_eq!(observed(json!({"status": status})).liveness, liveness, "{status}");
        }
    }

    #[test]
    fn a_final_phase_counts_only_from_whoever_reports_the_containers() {
        let stopped = Liveness::Stopped { at: NOW };
        for (phase_by, containers_by, liveness) in [
            ("kubelet", "kubelet", stopped),
            ("k3s", "k3s", stopped),
            ("kube-controller-manager", "kubelet", Liveness::Unproven),
            ("kubectl-patch", "kubelet", Liveness::Unproven),
        ] {
            let owns =
                |manager, field: &str| json!({"manager": manager, "fieldsV1": {"f:status": {field: {}}}});
            let managed = [owns(phase_by, "f:phase"), owns(containers_by, "f:containerStatuses")];
            let status = json!({"phase": "Failed", "containerStatuses": terminated("1970-01-01T00:00:10Z")});
            let pod = observed(json!({"metadata": {"managedFields": managed}, "status": status}));
            assert_eq!(pod.liveness, liveness, "{phase_by}");
        }
    }

    #[test]
    fn a_pod_without_a_node_has_ended_only_once_it_is_being_deleted() {
        let deleting = json!({"deletionTimestamp": "1970-01-01T00:00:10Z"});
        assert_eq!(observed(json!({"spec": {"nodeName": null}})).liveness, Liveness::Live);
        assert_eq!(observed(json!({"metadata": deleting})).liveness, Liveness::Live);
        assert_eq!(
            observed(json!({"metadata": deleting, "spec": {"nodeName": null}})).liveness,
            Liveness::NeverRan
        );
    }

    #[test]
    fn ids_count_only_once_the_gate_is_lifted() {
        let metadata = json!({"annotations": {names::ID: "9", names::IDS: "3,4,x,-1,4"}});
        assert_eq!(observed(json!({"metadata": metadata})).ids, [3, 4, 9]);
        let gated =
            observed(json!({"metadata": metadata, "spec": {"schedulingGates": [{"name": names::GATE}]}}));
        assert!(gated.gated && gated.ids.is_empty());
    }

    #[test]
    fn slices_limit_the_id_after_the_pool_has_grown() {
        let slice = |name| IdAnnotation::parse(name).unwrap();
        let references = vec![slice("machineid.dev/bits-0-5"), slice("machineid.dev/bits-5-5")];
        assert_eq!(Pod { references, ..Pod::default() }.highest_id(4095), 1023);
        assert_eq!(Pod::default().highest_id(4095), 4095);
    }
}
