//! Claims ids for the waiting pods in the queue's order, and says why the others wait.

use std::collections::BTreeSet;

use super::allocation::{self, Sources};
use super::condition::Condition;
use super::observations::Observations;
use super::pod::{NamespacedName, Pod};
use super::pool_pods::CachedPod;
use super::queue::{Holdings, Queue, Turn};
use super::release::{Proof, may_reassign};
use super::request::{Claim, Request};
use super::spares::{self, SpareState};
use super::write::{Event, Write};
use crate::api::Reason;
use crate::lease::Name;

/// The outcome of going through the queue once.
#[derive(Default)]
pub struct Pass {
    /// The leases for the pods that can be served.
    pub writes: Vec<Write>,
    /// Those pods.
    pub served: BTreeSet<Name>,
    /// The pod that could not be served, and so holds up those behind it.
    pub blocked_by: Option<Name>,
    /// Whether it could be served if no cluster kept spare ids.
    pub needs_spares: bool,
}

/// Why a pod is passed over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Skip {
    Predecessor,
    NamespaceLimit(u32),
    OtherGates,
    TooMany { within_reach: u64 },
    NoLowIds { highest: u32 },
}

/// Decides for one look at the queue.
pub struct Claims<'a> {
    seen: &'a Observations<'a>,
    holdings: &'a Holdings,
    /// The ended pods whose ids are about to go to the next pod of the name.
    predecessors: BTreeSet<&'a NamespacedName>,
    /// The ids that nobody holds, and every cluster's spare ids.
    free: u64,
    /// Those and the ids that this cluster's pods hold.
    free_or_own: u64,
}

impl<'a> Claims<'a> {
    /// Decides from `seen`.
    pub fn new(
        seen: &'a Observations<'a>,
        holdings: &'a Holdings,
        predecessors: BTreeSet<&'a NamespacedName>,
    ) -> Self {
        let free = capacity(seen).saturating_sub(seen.ledger.in_use_count() as u64);
        Self { seen, holdings, predecessors, free, free_or_own: free + u64::from(holdings.total()) }
    }

    /// Serves the queue in order. Nobody overtakes a pod that waits for many ids, if it can get them.
    pub fn serve(&mut self, queue: &Queue) -> Pass {
        let seen = self.seen;
        let sources = Sources::of(seen.config, seen.now);
        let mut in_zookeeper = allocation::candidates(seen.ledger, sources, seen.config.max_id());
        let mut unlisted = spares::leases(seen.cluster, seen.ledger)
            .filter(|holder| matches!(seen.reads.spares.state(holder), Some(SpareState::Unlisted { .. })))
            .filter_map(|holder| may_reassign(&holder, seen));
        let mut pass = Pass::default();
        queue.in_turn(self.holdings, seen.config.namespace_limit, |uid, lacks| {
            let Some(CachedPod { pod, .. }) = seen.pods.get(uid) else { return Turn::Skipped };
            match self.reason_to_skip(pod, lacks) {
                // Those behind it have other gates too.
                Some(Skip::OtherGates) if lacks == 1 => return Turn::Blocked,
                Some(_) => return Turn::Skipped,
                None => {}
            }
            let claimed = in_zookeeper.by_ref().take(lacks as usize).count();
            let highest = pod.highest_id(seen.config.max_id());
            let usable = unlisted.by_ref().filter(|proof| proof.lease().id <= highest);
            let reassigned: Vec<Proof> = usable.take(lacks as usize - claimed).collect();
            if claimed + reassigned.len() < lacks as usize {
                pass.blocked_by = pod.other_gates.is_empty().then(|| uid.clone());
                let might_do = u64::from(lacks) <= self.free || seen.config.reclaim_expired;
                pass.needs_spares = pass.blocked_by.is_some() && might_do;
                return Turn::Blocked;
            }
            pass.writes.extend(leases_for(pod, claimed, reassigned, seen));
            pass.served.insert(uid.clone());
            self.free = self.free.saturating_sub(lacks.into());
            Turn::Served
        });
        pass
    }

    /// What a pod is told that waits for a reason of its own.
    pub fn condition_for(&self, pod: &Pod, lacks: u32) -> Option<Condition> {
        let pool = &self.seen.config.name;
        let count = pod.count;
        let (reason, message) = match self.reason_to_skip(pod, lacks)? {
            Skip::Predecessor => (
                Reason::WaitingForPredecessor,
                "Takes over the id of the last pod of this name once that has stopped and reuseDelay has passed.".into(),
            ),
            Skip::NamespaceLimit(limit) if count > limit => (
                Reason::NamespaceLimit,
                format!("The pod wants {count} ids, but pool {pool} allows a namespace only {limit}. Ask for fewer."),
            ),
            Skip::NamespaceLimit(limit) => (
                Reason::NamespaceLimit,
                format!(
                    "Pool {pool} allows a namespace {limit} ids, quarantined ones included. The pod starts when \
                     enough of this namespace's have come back."
                ),
            ),
            Skip::OtherGates => (
                Reason::WaitingForOtherGates,
                format!("Half of pool {pool} is in use, so the pod gets its id when its other scheduling gates are lifted."),
            ),
            Skip::TooMany { within_reach } => (
                Reason::PoolExhausted,
                format!(
                    "The pod wants {count} ids, but pool {pool} has only {within_reach} that are neither reserved \
                     nor held outside this cluster. Ask for fewer."
                ),
            ),
            Skip::NoLowIds { highest } => (
                Reason::PoolExhausted,
                format!(
                    "Pool {pool} has no free id up to {highest}, the most that this pod's variables can show. It \
                     was admitted before the pool grew; delete it and create it again."
                ),
            ),
        };
        Some(Condition::new_false(reason, message))
    }

    fn reason_to_skip(&self, pod: &Pod, lacks: u32) -> Option<Skip> {
        let seen = self.seen;
        if pod.stateful_set.is_some()
            && self.predecessors.contains(&NamespacedName::new(&pod.namespace, &pod.name))
        {
            return Some(Skip::Predecessor);
        }
        if let Some(limit) =
            seen.config.namespace_limit.filter(|limit| self.holdings.of(&pod.namespace) + lacks > *limit)
        {
            return Some(Skip::NamespaceLimit(limit));
        }
        if !pod.other_gates.is_empty() && self.free < capacity(seen) / 2 + u64::from(lacks) {
            return Some(Skip::OtherGates);
        }
        // A pod that wants one id holds up nobody who could be served.
        if pod.count > 1 {
            let within_reach = within_reach(seen, self.free_or_own);
            if u64::from(pod.count) > within_reach {
                return Some(Skip::TooMany { within_reach });
            }
        }
        let highest = pod.highest_id(seen.config.max_id());
        let low_ids = || allocation::candidates(seen.ledger, Sources::of(seen.config, seen.now), highest);
        (highest < seen.config.max_id() && low_ids().take(lacks as usize).count() < lacks as usize)
            .then_some(Skip::NoLowIds { highest })
    }
}

fn capacity(seen: &Observations) -> u64 {
    u64::from(seen.config.max_id()) + 1
}

/// How many ids this cluster's pods can count on, of which `free_or_own` are free or theirs already.
fn within_reach(seen: &Observations, free_or_own: u64) -> u64 {
    let unreserved = allocation::unreserved(seen.ledger, seen.config.max_id());
    // Lapsed leases may be taken, and only a claim finds out how many there are.
    if seen.config.reclaim_expired { unreserved } else { unreserved.min(free_or_own) }
}

fn leases_for(pod: &Pod, claimed: usize, reassigned: Vec<Proof>, seen: &Observations) -> Vec<Write> {
    let record = pod.new_holder_record(seen.cluster, seen.now);
    let mut instances = seen.vacant_instances(&pod.uid);
    let claim = Claim {
        instances: instances.by_ref().take(claimed).collect(),
        max: pod.highest_id(seen.config.max_id()),
        sources: Sources::of(seen.config, seen.now),
        record: Some(record.clone()),
    };
    let transfers = reassigned.into_iter().zip(instances).map(|(proof, to)| Request::Transfer {
        proof,
        to,
        record: record.clone(),
    });
    let requests = (claimed > 0).then_some(Request::Claim(claim)).into_iter().chain(transfers);
    requests.map(|request| Write::for_pod(request, Event::Leased, &record)).collect()
}

/// What the pods behind `blocked_by` are told. `usage` says what the pool's ids are doing.
pub fn exhausted_condition(blocked_by: &str, usage: &str, seen: &Observations) -> Condition {
    let pool = &seen.config.name;
    if allocation::distrusted_until(seen.ledger).is_some() {
        let message = format!(
            "ZooKeeper has lost history of pool {pool}, and too few ids are known to be unused: {usage}. The pod \
             starts when the pool has recovered."
        );
        return Condition::new_false(Reason::Recovering, message);
    }
    let cause = match seen.pods.get(blocked_by).map(|first| first.pod.count) {
        Some(count @ 2..) => {
            format!("too few free ids for the pod that is first in line, which wants {count}")
        }
        _ => "no free id".into(),
    };
    Condition::new_false(
        Reason::PoolExhausted,
        format!("Pool {pool} has {cause}: {usage}. The pod starts when ids come back."),
    )
}
