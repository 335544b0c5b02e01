//! The pods of one pool, as the watch has shown them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::{Life, Pod};
use crate::lease::{Millis, Name};

/// A standby keeps the last word of gone pods for the day it takes over. Without it their ids
/// are quarantined, which is slow but safe.
const KEEP_GONE_FOR: Millis = 15 * 60 * 1000;
const KEEP_GONE_AT_MOST: usize = 16_384;

/// A pod as last seen.
#[derive(Clone, Debug)]
pub struct Entry {
    /// The facts.
    pub pod: Pod,
    /// When it was first seen.
    pub seen: Millis,
    /// Its place among the pods created in the same second.
    pub arrival: u64,
    /// When the watch lost sight of it. That is no proof that it is gone.
    pub gone: Option<Millis>,
}

/// The pods of one pool.
#[derive(Debug, Default)]
pub struct Roster {
    entries: BTreeMap<Name, Box<Entry>>,
    stateful: BTreeMap<(String, String), Name>,
    gone: VecDeque<(Millis, Name)>,
    changed: BTreeSet<Name>,
    arrivals: u64,
}

impl Roster {
    /// Takes in a sighting.
    pub fn saw(&mut self, mut pod: Pod, now: Millis) {
        let uid = pod.uid.clone();
        if pod.stateful_set.is_some() {
            // A list shows the successor before it shows that the predecessor is missing.
            let namesake = self.stateful.insert((pod.namespace.clone(), pod.name.clone()), uid.clone());
            if let Some(predecessor) = namesake.filter(|other| *other != uid) {
                self.lost(&predecessor, now);
            }
        }
        if let Some(entry) = self.entries.get_mut(&uid) {
            pod.grace_seconds = pod.grace_seconds.max(entry.pod.grace_seconds);
            if let Life::Stopped(_) = entry.pod.life {
                pod.life = entry.pod.life;
            }
            (entry.pod, entry.gone) = (pod, None);
        } else {
            self.arrivals += 1;
            self.entries
                .insert(uid.clone(), Box::new(Entry { pod, seen: now, arrival: self.arrivals, gone: None }));
        }
        self.changed.insert(uid);
    }

    /// Notes that the watch no longer shows a pod.
    pub fn lost(&mut self, uid: &Name, now: Millis) {
        let Some(entry) = self.entries.get_mut(uid).filter(|entry| entry.gone.is_none()) else { return };
        entry.gone = Some(now);
        let name = (entry.pod.namespace.clone(), entry.pod.name.clone());
        if self.stateful.get(&name) == Some(uid) {
            self.stateful.remove(&name);
        }
        self.gone.push_back((now, uid.clone()));
        self.changed.insert(uid.clone());
        self.forget_old(now);
    }

    /// Forgets the pods that have been gone longest.
    pub fn forget_old(&mut self, now: Millis) {
        while let Some((at, uid)) = self.gone.front()
            && (*at < now - KEEP_GONE_FOR || self.gone.len() > KEEP_GONE_AT_MOST)
        {
            if self.entries.get(uid).is_some_and(|entry| entry.gone == Some(*at)) {
                self.entries.remove(uid);
                self.changed.remove(uid);
            }
            self.gone.pop_front();
        }
    }

    /// The pods that changed since the last call.
    pub fn take_changed(&mut self) -> BTreeSet<Name> {
        std::mem::take(&mut self.changed)
    }

    /// A pod, in sight or lately so.
    pub fn get(&self, uid: &str) -> Option<&Entry> {
        self.entries.get(uid).map(Box::as_ref)
    }

    /// The pods in sight.
    pub fn present(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values().map(Box::as_ref).filter(|entry| entry.gone.is_none())
    }

    /// The pods in sight that wait for an id.
    pub fn waiting(&self) -> impl Iterator<Item = &Entry> {
        self.present().filter(|entry| entry.pod.gated && entry.pod.life == Life::Alive)
    }

    /// The StatefulSet's pod in sight that has this name.
    pub fn stateful(&self, namespace: &str, name: &str) -> Option<&Pod> {
        Some(&self.get(self.stateful.get(&(namespace.to_owned(), name.to_owned()))?)?.pod)
    }

    /// Whether it remembers no pod.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }
}
