//! All labelled pods, sorted by pool. A watch feeds it, in every replica.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;

use super::pod::Pod;
use super::pool_pods::PoolPods;
use crate::api::slim_pod::SlimPod;
use crate::clock::Millis;
use crate::lease::Name;

/// Each pool's pods have a lock of their own, so that one pool's work holds up no other.
pub type SharedPods = Arc<Mutex<PoolPods>>;

/// A cache never proves that a pod is gone: it may only have lost its label, or the watch an event.
#[derive(Default)]
pub struct PodCache {
    pools: BTreeMap<Name, SharedPods>,
    /// The pool of each present pod.
    pool_of: HashMap<Name, Name>,
    /// While a list is under way, the pods that it has not shown yet.
    unlisted: HashSet<Name>,
    changed_pools: BTreeSet<Name>,
}

impl PodCache {
    /// The pods that name `pool`.
    pub fn pool(&mut self, pool: &str) -> SharedPods {
        self.pools.entry(pool.into()).or_default().clone()
    }

    /// Takes in a pod that was listed, added or changed.
    pub fn apply(&mut self, pod: &SlimPod, now: Millis) -> Name {
        let pool =
            self.pools.get_key_value(pod.pool()).map_or_else(|| pod.pool().into(), |(name, _)| name.clone());
        let pod = Pod::of(pod, now);
        let uid = pod.uid.clone();
        if self.pool_of.get(&uid).is_some_and(|before| *before != pool) {
            self.remove(&uid, now);
        }
        self.pools.entry(pool.clone()).or_default().lock().apply(pod, now);
        self.unlisted.remove(&uid);
        self.pool_of.insert(uid.clone(), pool.clone());
        self.changed_pools.insert(pool);
        uid
    }

    /// Takes in a deletion event. The pod in it is the only proof of how the pod ended.
    pub fn delete(&mut self, pod: &SlimPod, now: Millis) {
        let uid = self.apply(pod, now);
        self.remove(&uid, now);
    }

    /// Notes that a new list begins. Pass each of its pods to [`Self::apply`].
    pub fn start_list(&mut self) {
        self.unlisted = self.present();
    }

    /// Removes the pods that the list did not show: it sends no event for them.
    pub fn finish_list(&mut self, now: Millis) {
        for uid in std::mem::take(&mut self.unlisted) {
            self.remove(&uid, now);
        }
    }

    fn remove(&mut self, uid: &Name, now: Millis) {
        let Some(pool) = self.pool_of.remove(uid) else { return };
        self.pools.entry(pool.clone()).or_default().lock().remove(uid, now);
        self.changed_pools.insert(pool);
    }

    /// The pools whose pods changed since the last call.
    pub fn take_changed_pools(&mut self) -> BTreeSet<Name> {
        std::mem::take(&mut self.changed_pools)
    }

    /// Forgets pods that are long gone, and pools that have none and that nobody looks at.
    pub fn forget_old(&mut self, now: Millis) {
        self.pools.retain(|_, shared| {
            let mut pods = shared.lock();
            pods.forget_old(now);
            !pods.is_empty() || Arc::strong_count(shared) > 1
        });
    }

    /// The UIDs of the present pods.
    pub fn present(&self) -> HashSet<Name> {
        self.pool_of.keys().cloned().collect()
    }

    /// Whether the watch shows this pod.
    pub fn is_present(&self, uid: &str) -> bool {
        self.pool_of.contains_key(uid)
    }

    /// Whether the cache knows a listed pod, and its ids if it has any.
    pub fn shows(&self, pool: &str, listed: &Pod) -> bool {
        let Some(pods) = self.pools.get(pool) else { return false };
        pods.lock().get(&listed.uid).is_some_and(|cached| {
            listed.ids.is_empty() || !cached.pod.ids.is_empty() || cached.pod.version == listed.version
        })
    }

    /// The names that pods wait on although no such pool `exists`.
    pub fn missing_pools(&self, exists: impl Fn(&str) -> bool) -> Vec<String> {
        let missing = self.pools.iter().filter(|(name, _)| !exists(name));
        let awaited = missing.filter(|(_, pods)| pods.lock().waiting().next().is_some());
        awaited.map(|(name, _)| name.to_string()).collect()
    }
}
