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
    /// The highest resource version that was seen since the last list began.
    newest_version: u64,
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
        let version = version_number(&pod.version);
        if self.pool_of.get(&uid).is_some_and(|before| *before != pool) {
            self.remove(&uid, now);
        }
        self.pools.entry(pool.clone()).or_default().lock().apply(pod, now);
        self.unlisted.remove(&uid);
        self.newest_version = self.newest_version.max(version);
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
        self.newest_version = 0;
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

    fn present(&self) -> HashSet<Name> {
        self.pool_of.keys().cloned().collect()
    }

    /// The resource version of a pod as it was last seen, present or not.
    fn version_of(&self, pool: &str, uid: &str) -> Option<u64> {
        Some(version_number(&self.pools.get(pool)?.lock().get(uid)?.pod.version))
    }

    /// The names that pods wait on although no such pool `exists`.
    pub fn missing_pools(&self, exists: impl Fn(&str) -> bool) -> Vec<String> {
        let missing = self.pools.iter().filter(|(name, _)| !exists(name));
        let awaited = missing.filter(|(_, pods)| pods.lock().waiting().next().is_some());
        awaited.map(|(name, _)| name.to_string()).collect()
    }
}

/// The API server's resource versions are numbers that rise with every write, until etcd is restored.
pub fn version_number(version: &str) -> u64 {
    version.parse().unwrap_or(0)
}

/// How the cache compares with a consistent list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It shows all that the list does.
    CaughtUp,
    /// Events are still on their way.
    Behind,
    /// It has seen writes that the API server no longer has. No event will put that right.
    Wrong,
}

/// Compares the cache with a list that is taken while the watch goes on.
pub struct CacheCheck {
    /// What the cache had seen before the list began. The list cannot rightly be older.
    newest_before: u64,
    unlisted: HashSet<Name>,
    ahead_of_cache: Vec<Listed>,
    is_wrong: bool,
}

struct Listed {
    pool: String,
    uid: Name,
    version: u64,
}

impl CacheCheck {
    /// Call this before the list is asked for.
    pub fn start(cache: &PodCache) -> Self {
        Self {
            newest_before: cache.newest_version,
            unlisted: cache.present(),
            ahead_of_cache: Vec::new(),
            is_wrong: false,
        }
    }

    /// Takes in one listed pod.
    pub fn compare(&mut self, pool: &str, listed: &Pod, cache: &PodCache) {
        let was_present = self.unlisted.remove(&listed.uid);
        let version = version_number(&listed.version);
        match cache.version_of(pool, &listed.uid) {
            Some(cached) if cached > version => self.is_wrong |= cached <= self.newest_before,
            Some(cached) if cached == version => {
                self.is_wrong |= !was_present && cached <= self.newest_before
            }
            _ => self.ahead_of_cache.push(Listed { pool: pool.to_owned(), uid: listed.uid.clone(), version }),
        }
    }

    /// The verdict once the list, whose own version is `list_version`, is complete.
    pub fn verdict(&mut self, list_version: &str, cache: &PodCache) -> Verdict {
        self.ahead_of_cache
            .retain(|listed| cache.version_of(&listed.pool, &listed.uid) < Some(listed.version));
        self.unlisted.retain(|uid| cache.pool_of.contains_key(uid));
        if self.is_wrong || version_number(list_version) < self.newest_before {
            Verdict::Wrong
        } else if self.ahead_of_cache.is_empty() && self.unlisted.is_empty() {
            Verdict::CaughtUp
        } else {
            Verdict::Behind
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::names;

    fn pod(uid: &str, version: u64) -> SlimPod {
        let metadata =
            json!({"uid": uid, "resourceVersion": version.to_string(), "labels": {names::POOL_LABEL: "p"}});
        serde_json::from_value(json!({"metadata": metadata})).unwrap()
    }

    #[test]
    fn a_list_tells_a_late_cache_from_one_that_remembers_a_lost_history() {
        let mut cache = PodCache::default();
        cache.apply(&pod("stays", 5), 0);
        cache.delete(&pod("deleted", 8), 0);
        for (row, listed, list_version, expected) in [
            ("the same", vec![pod("stays", 5)], "9", Verdict::CaughtUp),
            ("an update is on its way", vec![pod("stays", 9)], "9", Verdict::Behind),
            ("a deletion is on its way", vec![], "9", Verdict::Behind),
            ("the list is older", vec![pod("stays", 5)], "7", Verdict::Wrong),
            ("a deleted pod is back", vec![pod("stays", 5), pod("deleted", 6)], "99", Verdict::Wrong),
            ("a pod has gone back", vec![pod("stays", 4)], "99", Verdict::Wrong),
        ] {
            let mut check = CacheCheck::start(&cache);
            listed.iter().for_each(|pod| check.compare("p", &Pod::of(pod, 0), &cache));
            assert_eq!(check.verdict(list_version, &cache), expected, "{row}");
        }
    }
}
