//! When may a pod start with this id?
//!
//! A pod's gate is lifted only with a [`Grant`], and only this file can make one.

#[cfg(test)]
mod tests;

use super::observations::Observations;
use super::pool_pods::CachedPod;
use super::pool_state::PoolState;
use crate::api::Bits;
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
    Ok(())
}

/// What a pod is given when its gate is lifted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    ids: Vec<u32>,
    /// From when the ids are the pod's.
    pub not_before: Millis,
    /// The slices of the first id that the pod refers to.
    pub slices: Vec<Bits>,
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
            slices: pod.slices.clone(),
            other_gates: pod.other_gates.clone(),
            // A creation time has whole seconds.
            waiting_since: cached.first_seen.min(pod.created + 1000),
        })
    }

    /// The ids, in order; at least one.
    pub fn ids(&self) -> &[u32] {
        &self.ids
    }
}
