//! Gated pods: whose turn it is, and what the others are told.

use std::collections::{BTreeMap, BTreeSet};

use super::facts::Facts;
use super::history;
use super::verdict::{Action, Change, Deed, Grant, Happening};
use crate::controller::gather::{Entry, Pod, Standpoint};
use crate::lease::{Claim, Millis, Name, Request};

/// A pod's place in line: its creation, its arrival, and its UID.
pub(super) type Place = (Millis, u64, Name);

pub(super) fn place(entry: &Entry) -> Place {
    (entry.pod.created, entry.arrival, entry.pod.uid.clone())
}

/// The pods that lack ids, and how many each.
pub(super) type Line = BTreeMap<Place, u32>;

/// The outcome of serving the line once.
#[derive(Default)]
pub(super) struct Service {
    pub claims: Vec<Change>,
    /// The pod that could not be served, and so holds up those behind it.
    pub stuck: Option<Place>,
    /// The pods that were passed over, each for a reason of its own.
    pub passed: BTreeMap<Name, Standpoint>,
}

/// Claims ids in the order of the line. Nobody overtakes a pod that waits for many, unless that
/// pod could never be served. `bequeathed` has the names whose last pod's ids are on their way.
pub(super) fn serve(facts: &Facts, line: &Line, bequeathed: &BTreeSet<&(String, String)>) -> Service {
    let (rules, sources) = (facts.rules, facts.rules.sources(facts.now));
    let mut supply = facts.ledger.supply(sources, rules.max());
    let (mut service, unreserved) = (Service::default(), facts.ledger.unreserved(rules.max()));
    for (place, &lacks) in line {
        let Some(pod) = facts.roster.get(&place.2).map(|entry| &entry.pod) else { continue };
        let (lacks, max) = (lacks as usize, pod.highest_id(rules.max()));
        if pod.stateful_set.is_some() && bequeathed.contains(&(pod.namespace.clone(), pod.name.clone())) {
            let message = "Takes over the id of the last pod of this name once that has stopped and reuseDelay has passed.";
            service.passed.insert(pod.uid.clone(), Standpoint::no("WaitingForPredecessor", message));
        } else if u64::from(pod.count) > unreserved {
            let message = format!(
                "The pod wants {} ids, but pool {} has only {} that are not reserved. Raise spec.machineBits or reserve fewer.",
                pod.count, rules.pool, unreserved,
            );
            service.passed.insert(pod.uid.clone(), Standpoint::no("PoolExhausted", message));
        } else if max < rules.max() && facts.ledger.supply(sources, max).take(lacks).count() < lacks {
            let message = format!(
                "Pool {} has no free id up to {max}, the most that this pod's variables can show. It was admitted before the pool grew; delete it and create it again.",
                rules.pool,
            );
            service.passed.insert(pod.uid.clone(), Standpoint::no("PoolExhausted", message));
        } else if supply.by_ref().take(lacks).count() == lacks {
            let note = facts.note_for(pod, None);
            let instances = facts.vacant_instances(&pod.uid).take(lacks).collect();
            let request = Request::Claim(Claim { instances, max, sources, note: Some(note.clone()) });
            service.claims.push(Change::about(request, Happening::Leased, &note));
        } else {
            service.stuck = Some(place.clone());
            break;
        }
    }
    service
}

/// What a pod is told that waits at or behind `first`, which could not be served.
pub(super) fn exhausted(facts: &Facts, first: Option<&Pod>) -> Standpoint {
    let pool = &facts.rules.pool;
    if let Some(caution) = history::caution(facts) {
        return Standpoint::no("Recovering", format!("Pool {pool} has too few unused ids. {caution}"));
    }
    let cause = match first.filter(|first| first.count > 1) {
        Some(first) => format!(
            "Pool {pool} has too few free ids for pod {}/{}, which is first in line and wants {}",
            first.namespace, first.name, first.count,
        ),
        None => format!("Pool {pool} has no free id"),
    };
    let advice = format!(
        "The pod starts when ids come back. See who holds them with `machineid leases {pool}`, or raise spec.machineBits."
    );
    Standpoint::no("PoolExhausted", format!("{cause}. {advice}"))
}

/// The patch for a gated pod that has all its ids on record.
pub(super) fn grant(facts: &Facts, entry: &Entry) -> Option<Action> {
    let pod = &entry.pod;
    let leases = facts.leases_of(&pod.uid);
    let mut ids: Vec<u32> = leases.iter().map(|lease| lease.id).collect();
    ids.sort_unstable();
    ids.truncate(pod.count as usize);
    let grant = Grant {
        ids,
        not_before: leases.iter().map(|lease| lease.stamp).max()?,
        slices: pod.slices.clone(),
        other_gates: pod.other_gates.clone(),
        waiting_since: entry.seen.min(pod.created + 1000),
    };
    Some(Action::on(pod, Deed::Grant(grant)))
}
