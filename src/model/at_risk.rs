//! The leases that would hold up a whole pool after lost history, unless they were remembered.
//!
//! A recovery waits for pods that both ZooKeeper and the API server have forgotten. Knowing nothing
//! of them, it would have to wait for every dead node and for the longest grace period. So the
//! witness names the few pods that could be on a dead node or take long to stop. They get their
//! leases back, and each then holds only its own id.

use std::cmp::Reverse;

use super::observations::{Observations, PodStatus};
use super::pod::grace_period;
use super::request::{Request, Restore};
use super::spares::{self, SpareState};
use super::write::{Event, Write};
use crate::api::{AtRisk, RememberedLease};
use crate::lease::{Holder, HolderRecord, PodEnd};

/// Keeps the pool's status small.
const MOST_REMEMBERED: usize = 64;

/// What the witness should say now.
pub fn assess(seen: &Observations) -> AtRisk {
    // Kubernetes marks the pods of a dead node as not ready.
    let node_alive_at = seen.now - seen.config.quarantine;
    let mut may_be_on_a_dead_node = Vec::new();
    let mut slow_to_stop = Vec::new();
    let mut grace_seconds = 0;
    for holder in seen.own_holders() {
        let Some(record) = holder.record() else { continue };
        let shows_life = match seen.pod_status(&record.uid, Some(record)) {
            PodStatus::Stopped { .. } => continue,
            PodStatus::Live(pod) => pod.is_ready || (pod.node.is_none() && !record.rebound),
            PodStatus::Unproven { .. } | PodStatus::Unknown => false,
        };
        if !shows_life && record.since.is_none_or(|since| since < node_alive_at) {
            may_be_on_a_dead_node.push((holder.id, record));
        } else if i64::from(record.grace_seconds) * 1000 > seen.config.quarantine {
            slow_to_stop.push((holder.id, record));
        } else {
            grace_seconds = grace_seconds.max(record.grace_seconds);
        }
    }
    let all_fit = may_be_on_a_dead_node.len() <= MOST_REMEMBERED;
    slow_to_stop.sort_by_key(|(_, record)| Reverse(record.grace_seconds));
    let mut candidates = may_be_on_a_dead_node.into_iter().filter(|_| all_fit).chain(slow_to_stop);
    let leases: Vec<RememberedLease> = candidates.by_ref().take(MOST_REMEMBERED).map(remember).collect();
    let is_remembered = |holder: &Holder| leases.iter().any(|lease| lease.id == i64::from(holder.id));
    if !all_fit || candidates.next().is_some() {
        let others = seen.own_holders().filter(|holder| !is_remembered(holder));
        grace_seconds = others.filter_map(|holder| Some(holder.record()?.grace_seconds)).max().unwrap_or(0);
    }
    // A pod that nobody remembers may have taken a spare id at any time since that was last renewed.
    let unaccounted = spares::leases(seen.cluster, seen.ledger).filter(|holder| {
        matches!(seen.reads.spares.state(holder), None | Some(SpareState::Unaccounted { .. }))
    });
    let taken_after = unaccounted.map(|holder| holder.stamp).min();
    AtRisk {
        node_alive_at: if all_fit { node_alive_at.min(taken_after.unwrap_or(node_alive_at)) } else { 0 },
        grace_seconds: grace_seconds.max(taken_after.map_or(0, |_| seen.reads.spares.longest_grace)).into(),
        leases,
    }
}

/// What the witness should say while the pool recovers: the pods that the last loss made it forget still count.
pub fn add_to(before: AtRisk, seen: &Observations) -> AtRisk {
    let now = assess(seen);
    AtRisk {
        node_alive_at: now.node_alive_at.min(before.node_alive_at),
        grace_seconds: now.grace_seconds.max(before.grace_seconds),
        leases: now.leases,
    }
}

fn remember((id, record): (u32, &HolderRecord)) -> RememberedLease {
    RememberedLease {
        id: id.into(),
        namespace: record.namespace.clone(),
        pod: record.pod.clone(),
        uid: record.uid.clone(),
        node: record.node.clone(),
        since: record.since,
        grace_seconds: record.grace_seconds.into(),
    }
}

/// The holder record that a remembered lease had.
pub fn holder_record(lease: &RememberedLease, cluster: &str) -> HolderRecord {
    HolderRecord {
        cluster: cluster.to_owned(),
        namespace: lease.namespace.clone(),
        pod: lease.pod.clone(),
        uid: lease.uid.clone(),
        node: lease.node.clone(),
        since: lease.since,
        grace_seconds: grace_period(lease.grace_seconds),
        ..HolderRecord::default()
    }
}

/// Writes back the remembered leases of pods that are gone. Live pods are recorded like all others.
pub fn restore(at_risk: &AtRisk, seen: &Observations) -> Vec<Write> {
    let mut writes: Vec<Write> = at_risk.leases.iter().filter_map(|lease| restore_one(lease, seen)).collect();
    // A pod's next instance is known only once this one is written.
    writes.dedup_by(|one, other| one.pod.is_some() && one.pod == other.pod);
    writes
}

fn restore_one(lease: &RememberedLease, seen: &Observations) -> Option<Write> {
    let id = u32::try_from(lease.id).ok().filter(|id| *id <= seen.config.max_id())?;
    if seen.pods.get(&lease.uid).is_some_and(|cached| cached.is_live()) {
        return None;
    }
    let waits_for = "the pool to recover from lost history".into();
    let end = Some(PodEnd::Unproven { since: seen.now, waits_for, progress: None });
    // The pod may have run since it was remembered, on a node that a restored etcd does not show.
    let record = HolderRecord { end, rebound: lease.node.is_none(), ..holder_record(lease, seen.cluster) };

    let holders: Vec<(Holder, &HolderRecord)> =
        seen.ledger.holders_of(id).filter_map(|holder| Some((holder, holder.record()?))).collect();
    if let Some((own, stored)) = holders.iter().find(|(_, stored)| stored.uid == lease.uid) {
        // A backup's record can be from before the pod had a node.
        let may_have_run = stored.node.is_none() && !stored.rebound;
        return Write::update(seen.ledger, own, &record, false).filter(|_| may_have_run);
    }
    // A later holder shows that this lease had ended.
    let has_later_holder = holders.iter().any(|(_, other)| other.since > lease.since.or(Some(0)));
    if has_later_holder || seen.pods.users_of(id).next().is_some() {
        return None;
    }
    let restore = Restore {
        instance: seen.vacant_instances(&lease.uid).next()?,
        id,
        record: Some(record.clone()),
        displace: Vec::new(),
        beside: seen.ledger.holders_of(id).map(|holder| holder.instance.clone()).collect(),
    };
    Some(Write::for_pod(Request::Restore(restore), Event::Restored, &record))
}
