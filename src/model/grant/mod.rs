//! When may a pod start with this id?
//!
//! A pod's gate is lifted only with a [`Grant`], and only this file can make one.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use super::observations::Observations;
use super::pool_pods::{CachedPod, PoolPods};
use super::pool_state::PoolState;
use super::spares;
use crate::api::{IdAnnotation, IdContent, SpareList, names};
use crate::clock::Millis;
use crate::lease::Holder;

/// Why a pod may not start with an id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Denial {
    /// The pool is paused or blocked.
    PoolNotServing,
    /// ZooKeeper, or the spare list, does not show the id as this pod's.
    NotOnRecord,
    /// It shows the id in another place too.
    Contested,
    /// Another live pod in the cache shows the id, whatever ZooKeeper says.
    ShownByAnotherPod,
}

/// Whether the pod with this UID may start with `id`.
pub fn may_grant(id: u32, uid: &str, pool: &PoolState, seen: &Observations) -> Result<(), Denial> {
    let is_the_pods = |holder: Holder| holder.record_in(seen.cluster).is_some_and(|record| record.uid == uid);
    if !pool.allows_grants() {
        return Err(Denial::PoolNotServing);
    }
    if !seen.ledger.holders_of(id).any(is_the_pods) {
        return Err(Denial::NotOnRecord);
    }
    if seen.ledger.is_contested(id) {
        return Err(Denial::Contested);
    }
    is_shown_by_no_other(id, uid, seen.pods)
}

/// Whether the pod with this UID may start with the spare `id`. The list must count, and be stored.
pub fn may_grant_spare(id: u32, uid: &str, list: &SpareList, pods: &PoolPods) -> Result<(), Denial> {
    let mut takers = list.taken.iter().filter(|taken| taken.id == i64::from(id));
    if takers.next().is_none_or(|taken| taken.uid != uid) {
        return Err(Denial::NotOnRecord);
    }
    if takers.next().is_some() || list.free.contains(&id.into()) {
        return Err(Denial::Contested);
    }
    is_shown_by_no_other(id, uid, pods)
}

fn is_shown_by_no_other(id: u32, uid: &str, pods: &PoolPods) -> Result<(), Denial> {
    if pods.users_of(id).any(|user| **user != *uid) { Err(Denial::ShownByAnotherPod) } else { Ok(()) }
}

/// What a pod is given when its gate is lifted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    ids: Vec<u32>,
    not_before: Millis,
    per_container: u32,
    references: Vec<IdAnnotation>,
    /// The gates that stay.
    pub other_gates: Vec<String>,
    /// Since when the pod has waited.
    pub waiting_since: Millis,
}

impl Grant {
    /// The grant for a gated pod, if it has enough ids on record and may start with each.
    pub fn of_leases(cached: &CachedPod, pool: &PoolState, seen: &Observations) -> Result<Self, Denial> {
        let pod = &cached.pod;
        let mut holders = seen.holders_for(&pod.uid);
        holders.sort_unstable_by_key(|holder| holder.id);
        let holders = holders.get(..pod.count as usize).ok_or(Denial::NotOnRecord)?;
        for holder in holders {
            may_grant(holder.id, &pod.uid, pool, seen)?;
        }
        let not_before = holders.iter().map(|holder| holder.stamp).max().ok_or(Denial::NotOnRecord)?;
        Ok(Self::new(cached, holders.iter().map(|holder| holder.id).collect(), not_before))
    }

    /// The grant for a gated pod, if it has taken enough spare ids and may start with each.
    pub fn of_spares(cached: &CachedPod, list: &SpareList, pods: &PoolPods) -> Result<Self, Denial> {
        let pod = &cached.pod;
        let taken = || list.taken.iter().filter(|taken| *taken.uid == *pod.uid);
        let mut ids: Vec<u32> = spares::ids(taken().map(|taken| taken.id)).collect();
        ids.sort_unstable();
        for id in &ids {
            may_grant_spare(*id, &pod.uid, list, pods)?;
        }
        let not_before =
            taken().filter_map(|taken| taken.since).max().filter(|_| ids.len() == pod.count as usize);
        Ok(Self::new(cached, ids, not_before.ok_or(Denial::NotOnRecord)?))
    }

    fn new(cached: &CachedPod, ids: Vec<u32>, not_before: Millis) -> Self {
        let pod = &cached.pod;
        Self {
            ids,
            not_before,
            per_container: pod.per_container,
            references: pod.references.clone(),
            other_gates: pod.other_gates.clone(),
            // A creation time has whole seconds.
            waiting_since: cached.first_seen.min(pod.created + 1000),
        }
    }

    /// The ids, in order; at least one.
    pub fn ids(&self) -> &[u32] {
        &self.ids
    }

    /// The annotations that every pod gets, and those that this one's variables refer to.
    pub fn annotations(&self) -> BTreeMap<String, String> {
        let of_pod =
            [IdContent::First, IdContent::All].map(|content| IdAnnotation { content, container: None });
        let mut annotations = BTreeMap::from([(names::NOT_BEFORE.to_owned(), self.not_before.to_string())]);
        for annotation in of_pod.iter().chain(&self.references) {
            annotations.extend(
                annotation.value(&self.ids, self.per_container).map(|value| (annotation.to_string(), value)),
            );
        }
        annotations
    }
}
