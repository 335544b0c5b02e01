//! The pods that wait for ids: whose turn it is, and what the others are told.

use std::collections::{BTreeMap, BTreeSet};

use super::allocation::{self, Sources};
use super::condition::Condition;
use super::observations::Observations;
use super::pod::{NamespacedName, Pod};
use super::pool_pods::CachedPod;
use super::request::{Claim, Request};
use super::write::{Event, Write};
use crate::api::Reason;
use crate::clock::Millis;
use crate::lease::Name;

/// A pod's place in the queue. Earlier places are served first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    created: Millis,
    arrival: u64,
    uid: Name,
}

impl Place {
    /// The place of a pod.
    pub fn of(cached: &CachedPod) -> Self {
        Self { created: cached.pod.created, arrival: cached.arrival, uid: cached.pod.uid.clone() }
    }
}

/// The pods that lack ids.
#[derive(Debug, Default)]
pub struct Queue {
    /// How many ids each pod lacks.
    lacking: BTreeMap<Place, u32>,
    places: BTreeMap<Name, Place>,
}

/// The outcome of going through the queue once.
#[derive(Default)]
pub struct Pass {
    /// The claims for the pods that can be served.
    pub claims: Vec<Write>,
    /// The pod that could not be served, and so holds up those behind it.
    pub blocked_at: Option<Place>,
    /// The pods that were passed over, each for a reason of its own.
    pub skipped: BTreeMap<Name, Condition>,
}

impl Queue {
    /// Puts a pod in the queue.
    pub fn insert(&mut self, cached: &CachedPod, lacks: u32) {
        self.lacking.insert(Place::of(cached), lacks);
        self.places.insert(cached.pod.uid.clone(), Place::of(cached));
    }

    /// Takes a pod out of the queue, if it is in it.
    pub fn remove(&mut self, uid: &str) {
        if let Some(place) = self.places.remove(uid) {
            self.lacking.remove(&place);
        }
    }

    /// How many ids the pods lack in all.
    pub fn demand(&self) -> usize {
        self.lacking.values().map(|lacks| *lacks as usize).sum()
    }

    /// Whether no pod lacks an id.
    pub fn is_empty(&self) -> bool {
        self.lacking.is_empty()
    }

    /// Claims ids in order. Nobody overtakes a pod that waits for many, unless that pod could never be
    /// served. `predecessors` are the ended pods whose ids are about to go to the next pod of the name.
    pub fn serve(&self, predecessors: &BTreeSet<&NamespacedName>, seen: &Observations) -> Pass {
        let sources = Sources::of(seen.config, seen.now);
        let mut free = allocation::candidates(seen.ledger, sources, seen.config.max_id());
        let unreserved = allocation::unreserved(seen.ledger, seen.config.max_id());
        let mut pass = Pass::default();
        for (place, &lacks) in &self.lacking {
            let Some(CachedPod { pod, .. }) = seen.pods.get(&place.uid) else { continue };
            let lacks = lacks as usize;
            if let Some(condition) = reason_to_skip(pod, lacks, unreserved, predecessors, seen) {
                pass.skipped.insert(pod.uid.clone(), condition);
            } else if free.by_ref().take(lacks).count() == lacks {
                let record = pod.new_holder_record(seen.cluster, seen.now);
                let claim = Claim {
                    instances: seen.vacant_instances(&pod.uid).take(lacks).collect(),
                    max: pod.highest_id(seen.config.max_id()),
                    sources,
                    record: Some(record.clone()),
                };
                pass.claims.push(Write::for_pod(Request::Claim(claim), Event::Leased, &record));
            } else {
                pass.blocked_at = Some(place.clone());
                break;
            }
        }
        pass
    }
}

fn reason_to_skip(
    pod: &Pod,
    lacks: usize,
    unreserved: u64,
    predecessors: &BTreeSet<&NamespacedName>,
    seen: &Observations,
) -> Option<Condition> {
    let pool = &seen.config.name;
    if pod.stateful_set.is_some() && predecessors.contains(&NamespacedName::new(&pod.namespace, &pod.name)) {
        let message =
            "Takes over the id of the last pod of this name once that has stopped and reuseDelay has passed.";
        return Some(Condition::new_false(Reason::WaitingForPredecessor, message));
    }
    if u64::from(pod.count) > unreserved {
        let message = format!(
            "The pod wants {} ids, but pool {pool} has only {unreserved} that are not reserved. Ask for \
             fewer.",
            pod.count,
        );
        return Some(Condition::new_false(Reason::PoolExhausted, message));
    }
    let max = pod.highest_id(seen.config.max_id());
    let low_ids = allocation::candidates(seen.ledger, Sources::of(seen.config, seen.now), max);
    if max < seen.config.max_id() && low_ids.take(lacks).count() < lacks {
        let message = format!(
            "Pool {pool} has no free id up to {max}, the most that this pod's variables can show. It was admitted \
             before the pool grew; delete it and create it again."
        );
        return Some(Condition::new_false(Reason::PoolExhausted, message));
    }
    None
}

/// What a pod is told that waits at or behind `blocked_at`. `caution` explains a recovery.
pub fn exhausted_condition(blocked_at: &Place, caution: Option<String>, seen: &Observations) -> Condition {
    let pool = &seen.config.name;
    if let Some(caution) = caution {
        return Condition::new_false(
            Reason::Recovering,
            format!("Pool {pool} has too few unused ids. {caution}"),
        );
    }
    let cause = match seen.pods.get(&blocked_at.uid).map(|cached| &cached.pod).filter(|first| first.count > 1)
    {
        Some(first) => format!(
            "Pool {pool} has too few free ids for pod {}/{}, which is first in line and wants {}",
            first.namespace, first.name, first.count,
        ),
        None => format!("Pool {pool} has no free id"),
    };
    let advice =
        format!("The pod starts when ids come back. See who holds them with `machineid leases {pool}`.");
    Condition::new_false(Reason::PoolExhausted, format!("{cause}. {advice}"))
}
