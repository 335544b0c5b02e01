//! The state of a held id. The controller and the admin commands both go by it.
//!
//! `docs/architecture.md` has the diagram. An id that nobody holds has no lease, and so no state.

use super::allocation::Cutoff;
use super::observations::{Observations, PodStatus};
use super::pod::{NamespacedName, Pod};
use super::process::is_silent;
use crate::clock::Millis;
use crate::lease::{Holder, HolderKind, HolderRecord, PodEnd};

/// What is going on with a held id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LeaseState {
    /// It is on record for a pod that still has its gate.
    Claimed,
    /// Its holder may be using it.
    Active,
    /// The cache lacks its pod, and no live read has said why.
    Unconfirmed,
    /// Its pod is gone, but may still run.
    Quarantined {
        /// When the pod was confirmed gone.
        since: Millis,
    },
    /// Its pod has stopped, and it is free once `reuseDelay` has passed.
    Resting {
        /// The last moment at which the pod could have run; 0 if it never did.
        stopped_at: Millis,
    },
    /// It has rested, and waits for its StatefulSet's next pod of the same name.
    Kept {
        /// As for [`Self::Resting`].
        stopped_at: Millis,
    },
    /// Its CosId client has not renewed it for `expireAfter` and `reuseDelay`.
    Lapsed,
    /// A cluster keeps it at hand for an outage. [`spares`](super::spares) has its finer states.
    Spare,
    /// Its `machineid exec` has not renewed it for as long. The command may still run, unless it `expires`.
    Silent {
        /// Whether the command has stopped by itself.
        expires: bool,
    },
    /// It is set aside for a hand-configured machine.
    Reserved,
    /// Its holder record cannot be read.
    Malformed,
}

impl LeaseState {
    /// The state of `holder`'s id.
    pub fn of(holder: &Holder, seen: &Observations) -> Self {
        match holder.kind {
            HolderKind::Pod(record) if *record.cluster == **seen.cluster => {
                Self::of_own_pod(holder, record, seen)
            }
            HolderKind::Pod(record) => Self::as_recorded(record),
            HolderKind::Process(_, process) if is_silent(holder, seen.config, seen.now) => {
                Self::Silent { expires: process.expire_after.is_some() }
            }
            HolderKind::Process(..) => Self::Active,
            HolderKind::CosIdClient if Cutoff::of(seen.config, seen.now).has_passed(holder) => Self::Lapsed,
            HolderKind::CosIdClient => Self::Active,
            HolderKind::Spare { .. } => Self::Spare,
            HolderKind::Reservation => Self::Reserved,
            HolderKind::Unknown => Self::Malformed,
        }
    }

    fn of_own_pod(holder: &Holder, record: &HolderRecord, seen: &Observations) -> Self {
        match seen.pod_status(&record.uid, Some(record)) {
            PodStatus::Live(pod) if pod.gated => Self::Claimed,
            PodStatus::Live(_) => Self::Active,
            PodStatus::Unknown => Self::Unconfirmed,
            PodStatus::Unproven { since } => Self::Quarantined { since },
            PodStatus::Stopped { at } if has_rested(at, seen) && is_kept(holder, record, seen) => {
                Self::Kept { stopped_at: at }
            }
            PodStatus::Stopped { at } => Self::Resting { stopped_at: at },
        }
    }

    /// Another cluster's pods cannot be seen from here, so its operator's word counts.
    fn as_recorded(record: &HolderRecord) -> Self {
        match record.end {
            None => Self::Active,
            Some(PodEnd::Unproven { since, .. }) => Self::Quarantined { since },
            Some(PodEnd::Stopped { at }) if record.stateful_set.is_some() => Self::Kept { stopped_at: at },
            Some(PodEnd::Stopped { at }) => Self::Resting { stopped_at: at },
        }
    }
}

/// Whether `reuseDelay` has passed since a pod stopped.
pub fn has_rested(stopped_at: Millis, seen: &Observations) -> bool {
    stopped_at == 0 || seen.now >= stopped_at.saturating_add(seen.config.reuse_delay)
}

/// The live pod that its StatefulSet has made in place of the one in `record`.
pub fn successor<'a>(record: &HolderRecord, seen: &Observations<'a>) -> Option<&'a Pod> {
    record.stateful_set.as_ref()?;
    let namesake = seen.pods.stateful_pod(&NamespacedName::new(&record.namespace, &record.pod))?;
    (*namesake.uid != *record.uid && namesake.is_live()).then_some(namesake)
}

/// Whether another pod could be given the id.
pub fn is_reusable(id: u32, seen: &Observations) -> bool {
    !seen.ledger.is_reserved(id) && !seen.ledger.is_contested(id)
}

fn is_kept(holder: &Holder, record: &HolderRecord, seen: &Observations) -> bool {
    let Some(set) = &record.stateful_set else { return false };
    if seen.config.terminating || !is_reusable(holder.id, seen) || successor(record, seen).is_some() {
        return false;
    }
    // Until the StatefulSet has been read, it is taken to want the pod.
    let Some(set) = seen.reads.stateful_sets.get(&NamespacedName::new(&record.namespace, set)) else {
        return true;
    };
    let ordinal = record.pod.rsplit_once('-').and_then(|(_, ordinal)| ordinal.parse().ok());
    set.pool.as_ref() == Some(&seen.config.name)
        && ordinal.is_some_and(|ordinal| set.ordinals.contains(&ordinal))
}
