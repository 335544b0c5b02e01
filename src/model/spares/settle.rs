//! Moves each spare id that a pod has taken to that pod's lease, where the usual evidence ends it.

use std::collections::BTreeSet;

use crate::api::{RememberedLease, SpareList};
use crate::lease::Holder;
use crate::model::allocation;
use crate::model::at_risk::holder_record;
use crate::model::observations::{Observations, PodStatus};
use crate::model::pod::Liveness;
use crate::model::pool_state::PoolState;
use crate::model::request::{Request, Restore};
use crate::model::write::{Event, Write};

/// What becomes of one entry of the taken ids.
enum Step {
    Keep,
    /// The pod never got the id, and never will.
    FreeAgain,
    /// The pod needs a lease on the id.
    Record,
    /// The pod's lease has taken over.
    Clear,
}

/// Updates the taken ids of `list`, and returns the leases to write first.
pub fn settle(list: &mut SpareList, pool: &PoolState, seen: &Observations) -> Vec<Write> {
    let mut writes = Vec::new();
    let mut written_for = BTreeSet::new();
    for taken in std::mem::take(&mut list.taken) {
        let Ok(id) = u32::try_from(taken.id) else { continue };
        match step(id, &taken, pool, seen) {
            Step::Clear => {}
            Step::FreeAgain => list.free.push(taken.id),
            Step::Keep => list.taken.push(taken),
            Step::Record => {
                // A pod's next instance is known only once this one is written.
                if written_for.insert(taken.uid.clone()) {
                    writes.extend(record(id, &taken, seen));
                }
                list.taken.push(taken);
            }
        }
    }
    writes
}

fn step(id: u32, taken: &RememberedLease, pool: &PoolState, seen: &Observations) -> Step {
    let holders = seen.holders_for(&taken.uid);
    let is_recorded = holders.iter().any(|holder| holder.id == id);
    let is_still_spare = seen.ledger.holders_of(id).any(|holder| holder.is_spare_of(seen.cluster));
    let goes_without = seen.versions_of(&taken.uid).any(|pod| {
        if pod.gated {
            pod.liveness == Liveness::NeverRan
        } else {
            !pod.ids.is_empty() && !pod.ids.contains(&id)
        }
    });
    if goes_without && !is_recorded {
        return if is_still_spare { Step::FreeAgain } else { Step::Clear };
    }
    match seen.pod_status(&taken.uid, holders.iter().find_map(Holder::record)) {
        // Some replica's patch may yet give the pod this id.
        PodStatus::Live(pod) if pod.gated && (is_still_spare || is_recorded) => Step::Keep,
        // A running pod's id is recorded like any other that has no lease.
        PodStatus::Live(pod) if !is_recorded && pod.ids.contains(&id) => Step::Keep,
        _ if !is_recorded => Step::Record,
        PodStatus::Unknown => Step::Keep,
        // The entries are what shows that spare ids are in use.
        _ if matches!(pool, PoolState::Paused { .. }) => Step::Keep,
        // The entry is the evidence on which the ids that the pod was also claimed come back.
        PodStatus::Live(pod)
            if pod.ids.contains(&id)
                && holders.len() > pod.ids.len()
                && allocation::distrusted_until(seen.ledger).is_none() =>
        {
            Step::Keep
        }
        _ => Step::Clear,
    }
}

fn record(id: u32, taken: &RememberedLease, seen: &Observations) -> Option<Write> {
    let holders = seen.holders_for(&taken.uid);
    // All leases of a pod tell the same story of its end.
    let record = holders
        .iter()
        .find_map(Holder::record)
        .cloned()
        .unwrap_or_else(|| holder_record(taken, seen.cluster));
    let (spare, others): (Vec<Holder>, Vec<Holder>) =
        seen.ledger.holders_of(id).partition(|holder| holder.is_spare_of(seen.cluster));
    let restore = Restore {
        instance: seen.vacant_instances(&taken.uid).next()?,
        id,
        record: Some(record.clone()),
        displace: spare.iter().map(Holder::lease).collect(),
        beside: others.iter().map(|holder| holder.instance.clone()).collect(),
    };
    Some(Write::for_pod(Request::Restore(restore), Event::Restored, &record))
}
