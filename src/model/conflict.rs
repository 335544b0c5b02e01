//! A pod runs with an id whose lease is missing, or is not the only one. Who keeps the id?
//!
//! A live pod beats a lease whose holder shows no sign of life. Between two live holders, the one
//! that had the lease keeps it, and the pod that did not is deleted.

use super::condition::Condition;
use super::observations::{Observations, PodStatus};
use super::pod::Pod;
use super::process::is_silent;
use super::request::{Request, Restore};
use super::write::{Event, Write};
use crate::api::Reason;
use crate::clock::Millis;
use crate::lease::{Holder, HolderKind, HolderRecord, Instance, PodEnd};

/// How one such id is settled.
pub struct Resolution {
    /// What puts the ledger right.
    pub write: Option<Write>,
    /// Set if the pod has to give way.
    pub conflict: Option<Conflict>,
}

/// A pod has to give way to another live holder of its id.
pub struct Conflict {
    /// What the pod is told.
    pub condition: Condition,
    /// Whether the holder record says so, and both holders have just been seen live.
    pub confirmed: bool,
}

/// An id that a pod runs with.
pub struct IdInUse<'a> {
    /// The pod.
    pub pod: &'a Pod,
    /// The id.
    pub id: u32,
    /// The pod's lease on it, if it has one.
    pub own: Option<&'a Holder<'a>>,
    /// The name that this lease has, or will get.
    pub instance: Instance,
}

impl IdInUse<'_> {
    /// Whether the ledger would give the id to another.
    pub fn is_unrecorded(&self, seen: &Observations) -> bool {
        self.own.is_none() || seen.ledger.released().contains_key(&self.id)
    }

    /// Settles the id. A live read must just have shown the pod.
    pub fn resolve(self, seen: &Observations, renewal_due: bool) -> Resolution {
        let stored = self.own.and_then(Holder::record);
        let mut record = self.pod.holder_record(seen.cluster, stored);
        let rivals = seen.ledger.holders_of(self.id).filter(|holder| holder.instance != self.instance.name());
        let (live, dead): (Vec<Holder>, Vec<Holder>) = rivals.partition(|rival| self.shows_life(rival, seen));
        let winner = live.iter().find(|rival| record.yields || self.loses_to(rival, seen));
        record.yields |= winner.is_some();
        let conflict = winner.map(|rival| self.conflict_with(rival, stored, seen));

        // After a real conflict the other holder may still run, so its lease keeps its quarantine.
        let was_in_conflict =
            |rival: &&Holder| rival.record().is_some_and(|theirs| theirs.yields || record.yields);
        let (spared, displaced): (Vec<&Holder>, Vec<&Holder>) = dead.iter().partition(was_in_conflict);
        let write = if self.is_unrecorded(seen) || !displaced.is_empty() {
            let restore = Restore {
                instance: self.instance,
                id: self.id,
                record: Some(record.clone()),
                displace: displaced.into_iter().map(Holder::lease).collect(),
                beside: live.iter().chain(spared).map(|rival| rival.instance.clone()).collect(),
            };
            Some(Write::for_pod(Request::Restore(restore), Event::Restored, &record))
        } else {
            self.own.and_then(|own| Write::update(seen.ledger, own, &record, renewal_due))
        };
        Resolution { write, conflict }
    }

    fn shows_life(&self, rival: &Holder, seen: &Observations) -> bool {
        // A pod that got the id after this one can only have vanished in a restore of etcd, and may still run.
        let came_later =
            |theirs: &HolderRecord| theirs.since.is_some_and(|since| since > self.pod.not_before);
        if let Some(theirs) = rival.record_in(seen.cluster) {
            return match seen.pod_status(&theirs.uid, Some(theirs)) {
                // A restored etcd has put it back behind its gate, but it has run and may still.
                PodStatus::Live(pod) if pod.gated => theirs.may_have_run() && came_later(theirs),
                PodStatus::Live(_) => {
                    seen.versions_of(&theirs.uid).any(|other| other.ids.contains(&rival.id))
                }
                PodStatus::Unproven { .. } | PodStatus::Unknown => came_later(theirs),
                PodStatus::Stopped { .. } => false,
            };
        }
        if self.is_predecessor(rival, seen) {
            return false;
        }
        match rival.kind {
            HolderKind::Pod(theirs) => match theirs.end {
                None => true,
                Some(PodEnd::Unproven { .. }) => came_later(theirs),
                Some(PodEnd::Stopped { .. }) => false,
            },
            HolderKind::Process(_, process) => {
                process.expire_after.is_none() || !is_silent(rival, seen.config, seen.now)
            }
            HolderKind::Reservation => false,
            // A pod of another cluster may have taken it.
            HolderKind::Spare { cluster } => *cluster != **seen.cluster,
            HolderKind::CosIdClient | HolderKind::Unknown => {
                !seen.config.reclaim_expired || rival.renewed_at() > seen.now - seen.config.expire_after
            }
        }
    }

    /// Whether a lease is from before this pod's, and was brought back by a restore of ZooKeeper.
    fn is_predecessor(&self, rival: &Holder, seen: &Observations) -> bool {
        // Writing a dump back gives every znode a new modification time.
        let recovery = seen.ledger.clusters().get(seen.cluster).and_then(|record| record.value.recovery);
        let restored_by = recovery.map_or(Millis::MIN, |recovery| recovery.distrusts_until);
        rival.stamp <= self.pod.not_before && rival.mtime <= self.pod.not_before.max(restored_by)
    }

    /// Whether a live rival keeps the id.
    fn loses_to(&self, rival: &Holder, seen: &Observations) -> bool {
        if rival.record().is_some_and(|theirs| theirs.yields) {
            return false;
        }
        match rival.record_in(seen.cluster) {
            // Both are on record, so the UID breaks the tie.
            Some(theirs) if self.own.is_some() && theirs.end.is_none() => *theirs.uid < *self.pod.uid,
            _ => true,
        }
    }

    fn conflict_with(&self, rival: &Holder, stored: Option<&HolderRecord>, seen: &Observations) -> Conflict {
        let other = match rival.kind {
            HolderKind::Pod(theirs) => format!("pod {} of cluster {}", theirs.pod_name(), theirs.cluster),
            HolderKind::Spare { cluster } => format!("cluster {cluster}, as a spare id"),
            HolderKind::Process(_, process) => format!("{} on {}", process.name(), process.host.name),
            _ => format!("the CosId client {:?}", rival.instance),
        };
        let message = format!(
            "Id {} of pool {} is also held by {other}, so generated ids may collide. This pod is deleted to end \
             that; check its data.",
            self.id, seen.config.name,
        );
        let rival_is_confirmed = rival
            .record_in(seen.cluster)
            .is_none_or(|theirs| theirs.end.is_some() || seen.has_fresh_read(&theirs.uid));
        Conflict {
            condition: Condition::new_false(Reason::Conflict, message),
            confirmed: stored.is_some_and(|record| record.yields) && rival_is_confirmed,
        }
    }
}
