//! The pods of one pool, as the watch has shown them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::node::NodeScope;
use super::pod::{Liveness, NamespacedName, Pod};
use crate::clock::Millis;
use crate::lease::Name;

/// A standby keeps the last event of deleted pods for the day it takes over. Without it their ids
/// are quarantined, which is slow but safe.
const KEEP_REMOVED_FOR: Millis = 15 * 60 * 1000;
const KEEP_REMOVED_AT_MOST: usize = 16_384;

/// A pod as the watch last showed it.
#[derive(Clone, Debug)]
pub struct CachedPod {
    /// The pod.
    pub pod: Pod,
    /// When it was first seen.
    pub first_seen: Millis,
    /// When the watch last showed it.
    pub updated_at: Millis,
    /// Its place among the pods created in the same second.
    pub arrival: u64,
    /// When it left the watch. That is no proof that it is gone.
    pub removed_at: Option<Millis>,
}

impl CachedPod {
    /// Whether the watch shows it, and it runs or may yet.
    pub fn is_live(&self) -> bool {
        self.removed_at.is_none() && self.pod.is_live()
    }
}

#[derive(Debug)]
struct Removal {
    uid: Name,
    at: Millis,
}

/// The pods of one pool.
#[derive(Debug, Default)]
pub struct PoolPods {
    pods: BTreeMap<Name, Box<CachedPod>>,
    stateful_by_name: BTreeMap<NamespacedName, Name>,
    /// The ids that present, live pods show.
    ids_in_use: BTreeSet<(u32, Name)>,
    removals: VecDeque<Removal>,
    changed: BTreeSet<Name>,
    arrivals: u64,
}

impl PoolPods {
    /// Takes in a pod that the watch shows.
    pub fn apply(&mut self, mut pod: Pod, now: Millis) {
        let uid = pod.uid.clone();
        if pod.stateful_set.is_some() {
            // A list shows the successor before it shows that the predecessor is missing.
            let name = NamespacedName::new(&pod.namespace, &pod.name);
            if let Some(predecessor) =
                self.stateful_by_name.insert(name, uid.clone()).filter(|other| *other != uid)
            {
                self.remove(&predecessor, now);
            }
        }
        self.forget_ids(&uid);
        if pod.is_live() {
            self.ids_in_use.extend(pod.ids.iter().map(|id| (*id, uid.clone())));
        }
        if let Some(cached) = self.pods.get_mut(&uid) {
            pod.grace_seconds = pod.grace_seconds.max(cached.pod.grace_seconds);
            // The first report of a stop dates it. But a restored etcd can bring a pod back to life.
            if matches!(cached.pod.liveness, Liveness::Stopped { .. })
                && !pod.is_live()
                && pod.node == cached.pod.node
            {
                pod.liveness = cached.pod.liveness;
            }
            cached.pod = pod;
            cached.updated_at = now;
            cached.removed_at = None;
        } else {
            self.arrivals += 1;
            let cached =
                CachedPod { pod, first_seen: now, updated_at: now, arrival: self.arrivals, removed_at: None };
            self.pods.insert(uid.clone(), Box::new(cached));
        }
        self.changed.insert(uid);
    }

    /// Notes that the watch no longer shows a pod.
    pub fn remove(&mut self, uid: &Name, now: Millis) {
        self.forget_ids(uid);
        let Some(cached) = self.pods.get_mut(uid).filter(|cached| cached.removed_at.is_none()) else {
            return;
        };
        cached.removed_at = Some(now);
        let name = NamespacedName::new(&cached.pod.namespace, &cached.pod.name);
        if self.stateful_by_name.get(&name) == Some(uid) {
            self.stateful_by_name.remove(&name);
        }
        self.removals.push_back(Removal { uid: uid.clone(), at: now });
        self.changed.insert(uid.clone());
        self.forget_old(now);
    }

    fn forget_ids(&mut self, uid: &Name) {
        for id in self.pods.get(uid).iter().flat_map(|cached| &cached.pod.ids) {
            self.ids_in_use.remove(&(*id, uid.clone()));
        }
    }

    /// The UIDs of the present, live pods that show `id`.
    pub fn users_of(&self, id: u32) -> impl Iterator<Item = &Name> {
        let from = self.ids_in_use.range((id, Name::default())..);
        from.take_while(move |(shown, _)| *shown == id).map(|(_, uid)| uid)
    }

    /// Forgets the pods that left the watch longest ago.
    pub fn forget_old(&mut self, now: Millis) {
        while let Some(Removal { uid, at }) = self.removals.front()
            && (*at < now - KEEP_REMOVED_FOR || self.removals.len() > KEEP_REMOVED_AT_MOST)
        {
            if self.pods.get(uid).is_some_and(|cached| cached.removed_at == Some(*at)) {
                self.pods.remove(uid);
                self.changed.remove(uid);
            }
            self.removals.pop_front();
        }
    }

    /// The pods that changed since the last call.
    pub fn take_changed(&mut self) -> BTreeSet<Name> {
        std::mem::take(&mut self.changed)
    }

    /// A pod that the watch shows, or lately did.
    pub fn get(&self, uid: &str) -> Option<&CachedPod> {
        self.pods.get(uid).map(Box::as_ref)
    }

    /// The pods that the watch shows.
    pub fn present(&self) -> impl Iterator<Item = &CachedPod> {
        self.pods.values().map(Box::as_ref).filter(|cached| cached.removed_at.is_none())
    }

    /// The pods that wait for an id.
    pub fn waiting(&self) -> impl Iterator<Item = &CachedPod> {
        self.present().filter(|cached| cached.pod.gated && cached.pod.is_live())
    }

    /// The nodes of the pods that have gone, or failed, without proof that they stopped.
    pub fn nodes_of_unproven_ends(&self) -> NodeScope {
        let is_unproven = |cached: &&CachedPod| {
            !cached.is_live() && matches!(cached.pod.liveness, Liveness::Live | Liveness::Unproven)
        };
        let pods = self.pods.values().map(Box::as_ref).filter(is_unproven);
        NodeScope { all: false, named: pods.filter_map(|cached| cached.pod.node.clone()).collect() }
    }

    /// The present pod of a StatefulSet that has this name.
    pub fn stateful_pod(&self, name: &NamespacedName) -> Option<&Pod> {
        Some(&self.get(self.stateful_by_name.get(name)?)?.pod)
    }

    /// Whether it remembers no pod.
    pub fn is_empty(&self) -> bool {
        self.pods.is_empty()
    }
}
