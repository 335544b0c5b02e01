//! An API server, its nodes, and the processes on them.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use k8s_openapi::api::core::v1::{ObjectFieldSelector, PodCondition, PodSchedulingGate};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference, Time};
use k8s_openapi::jiff::Timestamp;
use machineid::api::slim_pod::{
    Container, ContainerStatus, SlimPod, Spec, Terminated, Variable, VariableSource,
};
use machineid::api::{IdAnnotation, IdContent, IdRange, SpareList, Witness, names};
use machineid::clock::Millis;
use machineid::lease::Ledger;
use machineid::model::config::PoolConfig;
use machineid::model::node;
use machineid::model::operation::{PodOperation, Verb};
use machineid::model::spares::validity::Confirmation;
use serde::de::IgnoredAny;

use crate::script::ClusterStep;
use crate::world::{GRACE, POOL, QUARANTINE, Shared};

/// A node stays Ready for this long after its kubelet has fallen silent.
const NOTICED_AFTER: Millis = 6000;
const LONG_GRACE: Millis = 20_000;

pub struct Node {
    pub skew: Millis,
    silent_since: Option<Millis>,
    healthy_since: Millis,
    deleted_at: Option<Millis>,
}

impl Node {
    pub fn new(skew: Millis) -> Self {
        Self { skew, silent_since: None, healthy_since: 0, deleted_at: None }
    }

    fn not_ready_since(&self, now: Millis) -> Option<Millis> {
        self.silent_since.map(|at| at + NOTICED_AFTER).filter(|at| now >= *at)
    }

    fn is_healthy(&self) -> bool {
        self.silent_since.is_none() && self.deleted_at.is_none()
    }
}

struct Process {
    node: usize,
    ids: Vec<u32>,
    grace: Millis,
    deleted_at: Option<Millis>,
}

pub enum WatchEvent {
    Applied(Rc<SlimPod>),
    Deleted(Rc<SlimPod>),
}

pub struct Cluster {
    pub uid: String,
    pub config: PoolConfig,
    pub witness: Option<Witness>,
    pub spare_list: Option<SpareList>,
    pub confirmation: Confirmation,
    pub status_version: u64,
    pub set_replicas: i64,
    pub pods: BTreeMap<String, Rc<SlimPod>>,
    pub events: Vec<WatchEvent>,
    nodes: Vec<Node>,
    processes: BTreeMap<String, Process>,
    version: u64,
    created: u64,
    pub snapshot: Option<Snapshot>,
    /// Whether etcd was ever restored. Only then may the operator have to delete a pod.
    pub was_restored: bool,
    /// The pods that have ever lost their label.
    unlabelled: BTreeSet<String>,
}

/// A copy of etcd.
#[derive(Clone)]
pub struct Snapshot {
    pods: BTreeMap<String, Rc<SlimPod>>,
    witness: Option<Witness>,
    pub spare_list: Option<SpareList>,
    pub confirmation: Confirmation,
}

fn time(millis: Millis) -> Time {
    Time(Timestamp::from_second(millis / 1000).unwrap())
}

/// A container whose one variable refers to its ids.
fn container(number: Option<u32>) -> Container {
    let field_path =
        names::field_path(&IdAnnotation { content: IdContent::All, container: number }.to_string());
    let field_ref = Some(ObjectFieldSelector { field_path, api_version: None });
    Container {
        name: "app".into(),
        env: vec![Variable { value_from: Some(Box::new(VariableSource { field_ref })) }],
    }
}

/// The ids that the pod's containers see in their variables.
pub fn ids(pod: &SlimPod) -> Vec<u32> {
    let values =
        pod.field_paths().filter_map(|path| pod.annotation(&IdAnnotation::of_field_path(path)?.to_string()));
    values.flat_map(|ids| ids.split(',')).map(|id| id.parse().unwrap()).collect()
}

fn grace(pod: &SlimPod) -> Millis {
    pod.spec.termination_grace_period_seconds.unwrap() * 1000
}

pub fn is_labelled(pod: &SlimPod) -> bool {
    pod.metadata.labels.is_some()
}

impl Cluster {
    pub fn new(uid: String, config: PoolConfig, nodes: Vec<Node>) -> Self {
        Self {
            uid,
            config,
            witness: None,
            spare_list: None,
            confirmation: Confirmation::default(),
            status_version: 0,
            set_replicas: 1,
            pods: BTreeMap::new(),
            events: Vec::new(),
            nodes,
            processes: BTreeMap::new(),
            version: 0,
            created: 0,
            snapshot: None,
            was_restored: false,
            unlabelled: BTreeSet::new(),
        }
    }

    pub fn step(&mut self, step: ClusterStep, shared: &mut Shared) {
        let (now, node_count) = (shared.now, self.nodes.len());
        let pick = |number: usize| {
            self.pods.keys().nth(number % self.pods.len().max(1)).cloned().unwrap_or_default()
        };
        match step {
            ClusterStep::Create { count, containers, stateful, slow_to_stop } => {
                self.create(count, containers, stateful, if slow_to_stop { LONG_GRACE } else { GRACE }, now)
            }
            ClusterStep::Start { node } => self.start(node % node_count, shared),
            ClusterStep::Finish(number) => self.finish(&pick(number), shared),
            ClusterStep::Delete(number) => self.delete(&pick(number), shared),
            ClusterStep::ForceDelete(number) => self.remove(&pick(number), now),
            ClusterStep::Unlabel(number) => {
                let uid = pick(number);
                // Without its label a pod cannot be found after a loss, so the policies keep it on.
                if let Some(pod) = self.pods.get(&uid).filter(|pod| is_labelled(pod) && !shared.lost_data) {
                    self.events.push(WatchEvent::Deleted(pod.clone()));
                    self.update(&uid, |pod| pod.metadata.labels = None);
                    self.unlabelled.insert(uid);
                }
            }
            ClusterStep::ScaleSet(replicas) => self.set_replicas = replicas,
            ClusterStep::Reserve(id) => {
                self.config.reserved = id
                    .iter()
                    .map(|id| id & self.config.max_id())
                    .map(|id| IdRange { from: id, to: id })
                    .collect()
            }
            ClusterStep::Silence(node) => _ = self.nodes[node % node_count].silent_since.get_or_insert(now),
            ClusterStep::Revive(node) => {
                let node = &mut self.nodes[node % node_count];
                if node.silent_since.take().is_some() {
                    node.healthy_since = now;
                }
            }
            ClusterStep::DeleteNode(node) => self.delete_node(node % node_count, now),
            // No operator can find a restored pod that has lost its label.
            ClusterStep::Snapshot if !self.pods.values().all(|pod| is_labelled(pod)) => {}
            ClusterStep::Snapshot => {
                self.snapshot = Some(Snapshot {
                    pods: self.pods.clone(),
                    witness: self.witness.clone(),
                    spare_list: self.spare_list.clone(),
                    confirmation: self.confirmation.clone(),
                })
            }
            ClusterStep::Arrive { .. } | ClusterStep::Restore => {
                unreachable!("the world has the calls and the replicas")
            }
        }
    }

    /// Puts the snapshot back, and returns whether there was one.
    pub fn restore(&mut self, now: Millis) -> bool {
        let Some(snapshot) = self.snapshot.take() else { return false };
        self.pods = snapshot.pods;
        self.witness = snapshot.witness;
        self.spare_list = snapshot.spare_list;
        self.confirmation = snapshot.confirmation;
        self.status_version += 1;
        self.was_restored = true;
        // A kubelet stops a pod that the API server no longer shows on its node.
        for (uid, process) in &mut self.processes {
            if self.pods.get(uid).is_none_or(|pod| pod.spec.node_name.is_none()) {
                process.deleted_at.get_or_insert(now);
            }
        }
        true
    }

    /// Starts the pods that a restore has brought back on their nodes. No operator can keep a kubelet
    /// from starting one whose id has had another holder since, so those are left out.
    pub fn restart_restored_pods(&mut self, given_out_elsewhere: &[u32], shared: &mut Shared) {
        let mut revived = Vec::new();
        for (uid, pod) in self
            .pods
            .iter()
            .filter(|(uid, pod)| !self.processes.contains_key(*uid) && pod.status.phase.is_empty())
        {
            let Some(node) = pod.node().map(|node| node.parse::<usize>().unwrap()) else { continue };
            let is_shown_twice = |id: &u32| {
                given_out_elsewhere.contains(id)
                    || self.pods.iter().any(|(other, pod)| other != uid && ids(pod).contains(id))
            };
            let is_still_its = |id: &u32| shared.checker.last_holder(*id) == Some(uid) && !is_shown_twice(id);
            if self.nodes[node].is_healthy() && ids(pod).iter().all(is_still_its) {
                revived.push((
                    uid.clone(),
                    Process { node, ids: ids(pod), grace: grace(pod), deleted_at: None },
                ));
            }
        }
        for (uid, process) in revived {
            shared.checker.count("pods brought back");
            process
                .ids
                .iter()
                .for_each(|id| shared.checker.start(&uid, *id, shared.now + self.nodes[process.node].skew));
            self.processes.insert(uid, process);
        }
    }

    /// The pods that have ids and no node. A scheduler may bind them before any operator can object.
    pub fn unscheduled(&self) -> Vec<String> {
        let is_unscheduled =
            |pod: &SlimPod| pod.spec.scheduling_gates.is_empty() && pod.spec.node_name.is_none();
        self.pods.iter().filter(|(_, pod)| is_unscheduled(pod)).map(|(uid, _)| uid.clone()).collect()
    }

    fn update(&mut self, uid: &str, change: impl FnOnce(&mut SlimPod)) {
        let Some(stored) = self.pods.get_mut(uid) else { return };
        let pod = Rc::make_mut(stored);
        change(pod);
        self.version += 1;
        pod.metadata.resource_version = Some(self.version.to_string());
        if is_labelled(pod) {
            self.events.push(WatchEvent::Applied(stored.clone()));
        }
    }

    fn create(&mut self, count: u32, containers: u32, stateful: bool, grace: Millis, now: Millis) {
        self.created += 1;
        let uid = format!("{}{:03}", &self.uid[..1], self.created);
        let name = if stateful { "set-0".to_owned() } else { uid.clone() };
        if self.pods.len() > 8 || self.pods.values().any(|pod| pod.metadata.name.as_ref() == Some(&name)) {
            return;
        }
        let (api_version, kind) = ("apps/v1".into(), "StatefulSet".into());
        let owner = OwnerReference {
            api_version,
            kind,
            name: "set".into(),
            controller: Some(true),
            ..Default::default()
        };
        let metadata = ObjectMeta {
            name: Some(name),
            uid: Some(uid.clone()),
            creation_timestamp: Some(time(now)),
            labels: Some([(names::POOL_LABEL.into(), POOL.into())].into()),
            annotations: Some([(names::COUNT.into(), count.to_string())].into()),
            owner_references: stateful.then(|| vec![owner]),
            ..ObjectMeta::default()
        };
        let scheduling_gates = vec![PodSchedulingGate { name: names::GATE.into() }];
        let spec = Spec {
            scheduling_gates,
            containers: (0..containers).map(|number| container((containers > 1).then_some(number))).collect(),
            termination_grace_period_seconds: Some(grace / 1000),
            ..Spec::default()
        };
        self.pods.insert(uid.clone(), Rc::new(SlimPod { metadata, spec, ..SlimPod::default() }));
        self.update(&uid, |_| {});
    }

    fn start(&mut self, node: usize, shared: &mut Shared) {
        let startable = |pod: &SlimPod| pod.spec.scheduling_gates.is_empty() && pod.spec.node_name.is_none();
        let pods = self.pods.iter().filter(|(_, pod)| startable(pod) && self.nodes[node].is_healthy());
        for (uid, ids) in pods.map(|(uid, pod)| (uid.clone(), ids(pod))).collect::<Vec<_>>() {
            ids.iter().for_each(|id| shared.checker.start(&uid, *id, shared.now + self.nodes[node].skew));
            self.update(&uid, |pod| {
                pod.spec.node_name = Some(node.to_string());
                pod.status.conditions.push(PodCondition {
                    type_: "Ready".into(),
                    status: "True".into(),
                    ..Default::default()
                });
                pod.status.container_statuses = vec![ContainerStatus::default()];
                pod.status.container_statuses[0].state.running = Some(IgnoredAny);
            });
            let grace = grace(&self.pods[&uid]);
            self.processes.insert(uid, Process { node, ids, grace, deleted_at: None });
        }
    }

    fn kill(&mut self, uid: &str, at: Millis, shared: &mut Shared) -> Option<Millis> {
        let process = self.processes.remove(uid)?;
        let clock = at + self.nodes[process.node].skew;
        process.ids.iter().for_each(|id| shared.checker.stop(*id, clock));
        Some(clock)
    }

    fn finish(&mut self, uid: &str, shared: &mut Shared) {
        if self.processes.get(uid).is_some_and(|process| self.nodes[process.node].is_healthy()) {
            let finished_at = self.kill(uid, shared.now, shared).map(time);
            self.update(uid, |pod| {
                pod.status.phase = "Succeeded".into();
                pod.status.container_statuses = vec![ContainerStatus::default()];
                pod.status.container_statuses[0].state.terminated = Some(Terminated { finished_at });
            });
        }
    }

    /// A graceful deletion, which a silent kubelet never completes.
    pub fn delete(&mut self, uid: &str, shared: &mut Shared) {
        self.update(uid, |pod| pod.metadata.deletion_timestamp = Some(time(shared.now)));
        let is_bound = self.pods.get(uid).is_some_and(|pod| pod.node().is_some());
        if is_bound {
            self.finish(uid, shared);
        }
        if !is_bound || !self.processes.contains_key(uid) {
            self.remove(uid, shared.now);
        }
    }

    pub fn remove(&mut self, uid: &str, now: Millis) {
        self.update(uid, |pod| pod.metadata.deletion_timestamp = Some(time(now)));
        self.events.extend(self.pods.remove(uid).filter(|pod| is_labelled(pod)).map(WatchEvent::Deleted));
        if let Some(process) = self.processes.get_mut(uid) {
            process.deleted_at.get_or_insert(now);
        }
    }

    fn delete_node(&mut self, node: usize, now: Millis) {
        if node == 0 || self.nodes[node].deleted_at.is_some() {
            return;
        }
        self.nodes[node].deleted_at = Some(now);
        let orphans =
            self.processes.iter().filter(|(_, process)| process.node == node).map(|(uid, _)| uid.clone());
        for uid in orphans.collect::<Vec<_>>() {
            self.update(&uid, |pod| {
                // The garbage collector writes the phase alone, here over a container between two restarts.
                pod.status.phase = "Failed".into();
                pod.status.container_statuses = vec![ContainerStatus::default()];
                pod.phase_managers = vec!["kube-controller-manager".into()];
                pod.container_managers = vec!["kubelet".into()];
            });
        }
    }

    /// Stops the processes that have to be, each as late as the assumptions allow.
    pub fn pass_time(&mut self, shared: &mut Shared) {
        let deadline = |process: &Process| {
            let node = &self.nodes[process.node];
            let deleted = process.deleted_at.filter(|_| node.is_healthy());
            let by_kubelet = deleted.map(|at| at.max(node.healthy_since) + QUARANTINE + process.grace);
            node.deleted_at.map(|at| at + QUARANTINE).or(by_kubelet)
        };
        let due = self.processes.iter().filter_map(|(uid, process)| Some((uid.clone(), deadline(process)?)));
        for (uid, at) in due.filter(|(_, at)| *at <= shared.now).collect::<Vec<_>>() {
            self.kill(&uid, at, shared);
        }
        let is_ready = |condition: &PodCondition| condition.type_ == "Ready";
        let is_outdated = |pod: &SlimPod| {
            let node = pod.node().map(|node| &self.nodes[node.parse::<usize>().unwrap()]);
            node.is_some_and(|node| node.not_ready_since(shared.now).is_some())
                && pod.status.conditions.iter().any(is_ready)
        };
        for uid in self
            .pods
            .iter()
            .filter(|(_, pod)| is_outdated(pod))
            .map(|(uid, _)| uid.clone())
            .collect::<Vec<_>>()
        {
            self.update(&uid, |pod| pod.status.conditions.retain(|condition| !is_ready(condition)));
        }
    }

    /// Whether the witness knows of the grace period of each pod that runs.
    pub fn witness_knows_every_grace(&self) -> bool {
        let Some(witness) = &self.witness else { return false };
        let at_risk = witness.current_details().and_then(|details| details.at_risk.as_ref());
        let unbound =
            self.pods.iter().filter(|(_, pod)| pod.spec.node_name.is_none() && !ids(pod).is_empty());
        let running = self.processes.iter().map(|(uid, process)| (uid, process.grace));
        running.chain(unbound.map(|(uid, pod)| (uid, grace(pod)))).all(|(uid, grace)| match at_risk {
            Some(at_risk) => {
                at_risk.grace_seconds * 1000 >= grace || at_risk.leases.iter().any(|it| it.uid == *uid)
            }
            None => witness.grace_seconds * 1000 >= grace,
        })
    }

    /// Whether the snapshot lacks the node of a pod that has run since.
    pub fn snapshot_lacks_a_binding(&self) -> bool {
        let mut pods = self.snapshot.iter().flat_map(|snapshot| &snapshot.pods);
        pods.any(|(uid, pod)| {
            pod.node().is_none() && self.pods.get(uid).is_none_or(|now| now.node().is_some())
        })
    }

    /// Whether a pod of the snapshot has lost its label, and its record shows no end. It may have run unseen.
    pub fn has_lost_a_pod_unseen(&self, ledger: &Ledger) -> bool {
        let in_snapshot = |uid: &String| self.snapshot.as_ref().is_some_and(|it| it.pods.contains_key(uid));
        let mut records = ledger.holders().filter_map(|holder| holder.record_in(&self.uid));
        records.any(|record| {
            self.unlabelled.contains(&record.uid) && in_snapshot(&record.uid) && record.end.is_none()
        })
    }

    pub fn read_nodes(&self, now: Millis) -> BTreeMap<String, node::Node> {
        let existing = self.nodes.iter().enumerate().filter(|(_, node)| node.deleted_at.is_none());
        let read = |node: &Node| node::Node {
            // Every silence shows afterwards: one that does not is short enough to count as health.
            is_ready: node.not_ready_since(now).is_none(),
            ready_changed: node.not_ready_since(now).unwrap_or(node.healthy_since),
            renewed: Some(node.silent_since.unwrap_or(now) / 1000 * 1000 + node.skew),
            renew_interval: 1000,
            ..node::Node::default()
        };
        existing.map(|(number, node)| (number.to_string(), read(node))).collect()
    }

    /// Applies a write to a pod, and returns whether its preconditions held.
    pub fn write(&mut self, operation: &PodOperation, shared: &mut Shared) -> bool {
        let uid = &*operation.pod.uid;
        let Some(pod) = self.pods.get(uid) else { return false };
        let current = pod.metadata.resource_version.as_ref() == Some(&operation.version);
        match &operation.verb {
            Verb::Grant(grant) if current => self.update(uid, |pod| {
                pod.metadata.annotations.get_or_insert_default().extend(grant.annotations());
                pod.spec.scheduling_gates.clear();
            }),
            Verb::Grant(_) => {
                shared.checker.count("refused patches");
                return false;
            }
            Verb::SetCondition(condition) if current || condition.status => self.update(uid, |pod| {
                pod.status.conditions.retain(|condition| condition.type_ != names::LEASED);
                pod.status.conditions.push(PodCondition {
                    type_: names::LEASED.into(),
                    status: condition.status_text().into(),
                    reason: Some(condition.reason.to_string()),
                    message: Some(condition.message.clone()),
                    ..Default::default()
                });
            }),
            Verb::Delete(_) if self.was_restored => self.delete(uid, shared),
            Verb::Delete(why) => shared.checker.fail(format!("{uid} is deleted: {}", why.message)),
            Verb::SetCondition(_) | Verb::Read => return false,
        }
        true
    }
}
