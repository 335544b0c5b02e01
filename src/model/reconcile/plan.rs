//! What is decided for one pod, and the index of the pods that need another look.

use std::collections::{BTreeMap, BTreeSet};

use crate::lease::Name;
use crate::model::node::NodeScope;
use crate::model::operation::PodOperation;
use crate::model::pod::NamespacedName;
use crate::model::pool_pods::PoolPods;
use crate::model::queue::{Holdings, Queue};
use crate::model::write::Write;

/// The decision about one pod.
#[derive(Debug, Default)]
pub struct PodPlan {
    pub writes: Vec<Write>,
    pub operation: Option<PodOperation>,
    /// Set while there is more to do for the pod than to renew its leases.
    pub requeue: Option<Requeue>,
}

/// Why a pod is looked at again on every tick.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Requeue {
    /// It is gated, and lacks this many ids. With none lacking, it only needs its grant.
    Gated { lacks: u32 },
    /// It runs with an id that the ledger would give to another.
    Unrecorded,
    /// Its ids wait for these nodes.
    Quarantined { node: Option<String> },
    /// Its ids are about to go to the next pod of this name.
    Predecessor { name: NamespacedName, kept_for: Option<NamespacedName> },
    /// Time or a live read can change the decision.
    Recheck,
}

/// The pods that need another look, so that a pass need not look at all the others.
#[derive(Debug, Default)]
pub struct Requeued {
    reasons: BTreeMap<Name, Requeue>,
    pub queue: Queue,
    pub holdings: Holdings,
    unrecorded: BTreeSet<Name>,
    predecessors: BTreeMap<Name, NamespacedName>,
}

impl Requeued {
    pub fn set(&mut self, uid: &Name, reason: Option<Requeue>, pods: &PoolPods) {
        self.queue.remove(uid);
        self.unrecorded.remove(uid);
        self.predecessors.remove(uid);
        let Some(reason) = reason else {
            self.reasons.remove(uid);
            return;
        };
        match &reason {
            Requeue::Gated { lacks: lacks @ 1.. } => {
                if let Some(cached) = pods.get(uid) {
                    self.queue.insert(cached, *lacks);
                }
            }
            Requeue::Unrecorded => _ = self.unrecorded.insert(uid.clone()),
            Requeue::Predecessor { name, .. } => _ = self.predecessors.insert(uid.clone(), name.clone()),
            _ => {}
        }
        self.reasons.insert(uid.clone(), reason);
    }

    pub fn get(&self, uid: &str) -> Option<&Requeue> {
        self.reasons.get(uid)
    }

    pub fn uids(&self) -> impl Iterator<Item = Name> {
        self.reasons.keys().cloned()
    }

    pub fn is_empty(&self) -> bool {
        self.reasons.is_empty()
    }

    pub fn all_recorded(&self) -> bool {
        self.unrecorded.is_empty()
    }

    pub fn predecessors(&self) -> BTreeSet<&NamespacedName> {
        self.predecessors.values().collect()
    }

    /// The nodes that quarantines wait for.
    pub fn nodes(&self) -> NodeScope {
        let mut scope = NodeScope::default();
        for reason in self.reasons.values() {
            if let Requeue::Quarantined { node } = reason {
                scope.add(node.as_ref());
            }
        }
        scope
    }

    /// The StatefulSets that ids are kept for.
    pub fn stateful_sets(&self) -> BTreeSet<NamespacedName> {
        let kept_for = |reason: &Requeue| match reason {
            Requeue::Predecessor { kept_for, .. } => kept_for.clone(),
            _ => None,
        };
        self.reasons.values().filter_map(kept_for).collect()
    }
}
