//! When may this id be freed?
//!
//! A lease is released or transferred only with a [`Proof`], and only this module can make one.
//!
//! | The holder | Its id is free |
//! |---|---|
//! | a pod that runs, or may yet | never |
//! | a pod that is deleted before it has a node | at once |
//! | a pod whose kubelet reports every container stopped for good | `reuseDelay` after that |
//! | a pod that is gone without such a report | after a quarantine ([`GonePod::waits_for`]) and `reuseDelay` |
//! | a stopped pod that its StatefulSet still wants | when the next pod of that name is there to take it |
//! | a pod of another cluster | when that cluster's operator says so |
//! | a CosId client that is not stable | with `reclaimExpired`, when it has not renewed for `expireAfter` and `reuseDelay` |
//! | a pod that runs with spare ids, and was claimed this one too | at once |
//! | this cluster, as a spare id | when it has been off the spare list for as long as a list counts |
//! | a command under `exec` | when it has ended, or another `exec` on its host finds it gone ([`abandoned`]) |
//! | a command under `exec --expire` | also when it has not renewed for `expireAfter` and `reuseDelay` |
//! | a reservation | when no cluster reserves the id |
//!
//! After ZooKeeper has lost history, nothing is freed during the pause. Until the recovery is over,
//! only the ids of pods that this replica has itself seen live are.

mod process;
mod quarantine;
#[cfg(test)]
mod tests;

pub use self::process::{HostView, abandoned};
pub use self::quarantine::{GonePod, NodeWait};
use super::allocation;
use super::lease_state::{LeaseState, has_rested, is_reusable};
use super::observations::{Observations, PodStatus};
use super::pool_state::PoolState;
use super::spares::SpareState;
use crate::clock::Millis;
use crate::lease::{Holder, HolderRecord, Lease};

/// Evidence that one version of a lease may end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Proof {
    lease: Lease,
    unused_after: Millis,
    has_rested: bool,
}

/// What must happen before an id can be freed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WaitingFor {
    /// Its holder must stop.
    HolderToStop,
    /// The API server must say what became of the pod. The cache never proves absence.
    LiveRead,
    /// The quarantine must end.
    Quarantine(NodeWait),
    /// `reuseDelay` must pass since the pod stopped.
    ReuseDelay {
        /// The last moment at which it could have run.
        stopped_at: Millis,
    },
    /// The StatefulSet must make the next pod of the name, or stop wanting one.
    Successor,
    /// The id must leave the spare list, and every copy of the list that has it must lapse.
    SpareList,
    /// The pool must recover from lost history.
    Recovery,
    /// The clock must pass the lease's stamp, for CosId refuses a release that is dated ahead.
    Clock,
    /// The pod's own cluster must free it.
    OtherCluster,
    /// Every cluster must take the id out of `spec.reserved`.
    Unreserved,
    /// Someone must repair the holder record.
    Repair,
}

/// Whether `holder`'s lease may end now.
pub fn may_release(holder: &Holder, pool: &PoolState, seen: &Observations) -> Result<Proof, WaitingFor> {
    let proof = Proof { lease: holder.lease(), unused_after: seen.now, has_rested: true };
    let own_pod = holder.record_in(seen.cluster);
    if holder.record().is_some() && own_pod.is_none() {
        return Err(WaitingFor::OtherCluster);
    }
    let ledger_is_trusted = || {
        // Lost history may have given the id of any other record to a pod that nobody remembers.
        let seen_live = own_pod.is_some_and(|pod| {
            let runs_without =
                seen.versions_of(&pod.uid).any(|pod| !pod.gated && !pod.ids.contains(&holder.id));
            seen.reads.seen_live.contains(pod.uid.as_str()) && !runs_without
        });
        pool.allows_releases() && (seen_live || allocation::distrusted_until(seen.ledger).is_none())
    };
    let is_listed = seen.reads.spares.is_listed(holder.id);
    match LeaseState::of(holder, seen) {
        // The pod has not started, and the id stays in its other znode, so this frees nothing.
        LeaseState::Claimed if seen.ledger.is_contested(holder.id) && !is_listed => Ok(proof),
        LeaseState::Active if is_surplus(holder, seen) && !is_listed && ledger_is_trusted() => Ok(proof),
        LeaseState::Claimed | LeaseState::Active => Err(WaitingFor::HolderToStop),
        LeaseState::Silent { expires: false } => Err(WaitingFor::HolderToStop),
        LeaseState::Unconfirmed => Err(WaitingFor::LiveRead),
        LeaseState::Malformed => Err(WaitingFor::Repair),
        LeaseState::Quarantined { since } => {
            let record = seen.updated_record(own_pod.ok_or(WaitingFor::OtherCluster)?);
            Err(end_of_quarantine(&record, since, ledger_is_trusted(), seen))
        }
        LeaseState::Resting { stopped_at } if !has_rested(stopped_at, seen) => {
            Err(WaitingFor::ReuseDelay { stopped_at })
        }
        LeaseState::Reserved if seen.ledger.is_reserved(holder.id) => Err(WaitingFor::Unreserved),
        LeaseState::Lapsed if holder.stable || !seen.config.reclaim_expired => Err(WaitingFor::HolderToStop),
        _ if is_listed => Err(WaitingFor::SpareList),
        _ if !ledger_is_trusted() => Err(WaitingFor::Recovery),
        _ if holder.stamp >= seen.now => Err(WaitingFor::Clock),
        LeaseState::Kept { .. } => Err(WaitingFor::Successor),
        LeaseState::Resting { .. } => Ok(proof),
        LeaseState::Spare => may_give_back(holder, seen).map(|()| Proof { has_rested: false, ..proof }),
        LeaseState::Silent { expires: true } => Ok(Proof { has_rested: false, ..proof }),
        // A hand-configured machine may have run until now.
        LeaseState::Reserved | LeaseState::Lapsed => Ok(Proof { has_rested: false, ..proof }),
    }
}

/// Whether a pod may have a spare id that this replica has taken off the list.
pub fn may_reassign(holder: &Holder, seen: &Observations) -> Option<Proof> {
    let spares = &seen.reads.spares;
    let is_unlisted =
        matches!(spares.state(holder), Some(SpareState::Unlisted { .. })) && !spares.is_listed(holder.id);
    (is_unlisted && is_reusable(holder.id, seen)).then(|| Proof {
        lease: holder.lease(),
        unused_after: seen.now,
        has_rested: true,
    })
}

/// Whether the lease was claimed for a pod that another replica then started with spare ids.
fn is_surplus(holder: &Holder, seen: &Observations) -> bool {
    let Some(record) = holder.record_in(seen.cluster) else { return false };
    let PodStatus::Live(pod) = seen.pod_status(&record.uid, Some(record)) else { return false };
    let is_taken = |id: &u32| seen.reads.spares.taken_by(&pod.uid).any(|taken| taken.id == i64::from(*id));
    !pod.ids.is_empty()
        && !pod.ids.contains(&holder.id)
        && pod.ids.iter().all(is_taken)
        && holder.stamp < seen.now
}

/// Whether a spare lease that is not on the list may end.
fn may_give_back(holder: &Holder, seen: &Observations) -> Result<(), WaitingFor> {
    let spares = &seen.reads.spares;
    let has_lapsed =
        |since: Millis| seen.now >= since + seen.config.spare_list_validity + seen.config.reuse_delay;
    // Nobody is left who could be given the id.
    let is_last_user = || {
        let is_spare = |other: Holder| other.is_spare_of(seen.cluster);
        seen.config.terminating && seen.ledger.clusters().len() == 1 && seen.ledger.holders().all(is_spare)
    };
    match spares.state(holder) {
        _ if !holder.is_spare_of(seen.cluster) => Err(WaitingFor::OtherCluster),
        Some(SpareState::Unlisted { since }) if has_lapsed(since) || is_last_user() => Ok(()),
        Some(SpareState::Unaccounted { since }) if has_lapsed(since) => {
            let taker = GonePod {
                node_alive_at: holder.stamp,
                gone_at: since,
                grace_seconds: spares.longest_grace,
                ..GonePod::default()
            };
            taker.waits_for(seen).map_or(Ok(()), |wait| Err(WaitingFor::Quarantine(wait)))
        }
        _ => Err(WaitingFor::SpareList),
    }
}

/// A quarantine does not free the id. It ends with the pod known to have stopped, and the id then rests.
fn end_of_quarantine(
    pod: &HolderRecord,
    since: Millis,
    ledger_is_trusted: bool,
    seen: &Observations,
) -> WaitingFor {
    if let Some(wait) = GonePod::of(pod, since).waits_for(seen) {
        WaitingFor::Quarantine(wait)
    } else if !ledger_is_trusted {
        WaitingFor::Recovery
    } else if !seen.has_fresh_read(&pod.uid) {
        WaitingFor::LiveRead
    } else {
        WaitingFor::ReuseDelay { stopped_at: seen.now }
    }
}

impl Proof {
    /// The holder itself has stopped using the id, at `last_use`.
    pub fn given_up_by_holder(lease: Lease, last_use: Millis) -> Self {
        Self { unused_after: last_use.max(lease.watermark), lease, has_rested: false }
    }

    /// An admin has confirmed that the holder has stopped. It may have run until `now`.
    pub fn confirmed_by_admin(holder: &Holder, now: Millis) -> Self {
        Self { lease: holder.lease(), unused_after: now, has_rested: false }
    }

    /// The lease that may end.
    pub fn lease(&self) -> &Lease {
        &self.lease
    }

    /// The holder did not use the id after this moment.
    pub fn unused_after(&self) -> Millis {
        self.unused_after
    }

    /// Whether `reuseDelay` has already passed since the holder stopped.
    pub fn has_rested(&self) -> bool {
        self.has_rested
    }
}
