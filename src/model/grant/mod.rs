//! When may a pod start with this id?
//!
//! A pod's gate is lifted only with a [`Grant`], and only this file can make one.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use super::observations::Observations;
use super::pool_pods::CachedPod;
use super::pool_state::PoolState;
use crate::api::{IdAnnotation, IdContent, names};
use crate::clock::Millis;
use crate::lease::Holder;

/// Why a pod may not start with an id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Denial {
    /// The pool is paused or blocked.
    PoolNotServing,
    /// ZooKeeper does not show the id as this pod's.
    NotOnRecord,
    /// ZooKeeper shows the id in another znode too.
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
    if seen.pods.users_of(id).any(|user| **user != *uid) {
        return Err(Denial::ShownByAnotherPod);
    }
    Ok(())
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
        Ok(Self {
            ids: holders.iter().map(|holder| holder.id).collect(),
            not_before: holders.iter().map(|holder| holder.stamp).max().ok_or(Denial::NotOnRecord)?,
            per_container: pod.per_container,
            references: pod.references.clone(),
            other_gates: pod.other_gates.clone(),
            // A creation time has whole seconds.
            waiting_since: cached.first_seen.min(pod.created + 1000),
        })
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
