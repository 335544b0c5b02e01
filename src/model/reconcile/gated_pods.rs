//! The pods behind the gate: which get ids, which are let through, and what the others are told.

use std::collections::BTreeSet;

use super::plan::{Requeue, Requeued};
use crate::api::Reason;
use crate::clock::Millis;
use crate::lease::Name;
use crate::model::claims::{self, Claims, Pass};
use crate::model::condition::Condition;
use crate::model::counts::Counts;
use crate::model::grant::Grant;
use crate::model::observations::Observations;
use crate::model::operation::{PodOperation, Verb};
use crate::model::pool_pods::CachedPod;
use crate::model::pool_state::PoolState;
use crate::model::spares::stock::Demand;
use crate::model::work_queue::WorkQueue;
use crate::model::write::Write;

/// New counts mean a write to every waiting pod, so they are taken less often the more pods wait.
const RECOUNT_AFTER: Millis = 2000;
const RECOUNT_AFTER_PER_POD: Millis = 200;
/// The time that a pod has to get a spare id, before it is told to wait.
const SPARE_ID_TAKES: Millis = 2000;

/// What one look at the gated pods has besides the observations.
pub struct Look<'a> {
    /// The pods whose operation is decided anew.
    pub uids: &'a BTreeSet<Name>,
    pub requeued: &'a Requeued,
    pub state: &'a PoolState,
    /// The same, but for a transient state that has not lasted.
    pub reported_state: &'a PoolState,
}

#[derive(Debug)]
pub struct GatedPods {
    pub demand: Demand,
    /// What the pool's ids were doing, and when that is counted again.
    usage: Option<(String, Millis)>,
}

impl GatedPods {
    pub fn new() -> Self {
        Self { demand: Demand::None, usage: None }
    }

    /// Whether the first pod in the queue could not be served.
    pub fn is_blocked(&self) -> bool {
        matches!(self.demand, Demand::Unmet | Demand::NeedsSpares)
    }

    /// Claims ids for the queue, and decides the operation for each gated pod among `look.uids`.
    pub fn serve(&mut self, look: &Look, work: &mut WorkQueue, seen: &Observations) -> Vec<Write> {
        let Look { requeued, state, .. } = *look;
        if !state.allows_grants() {
            work.withdraw_grants();
        }
        let is_served = state.allows_grants() && !requeued.queue.is_empty();
        let mut claims = is_served.then(|| Claims::new(seen, &requeued.holdings, requeued.predecessors()));
        let pass = claims.as_mut().map_or_else(Pass::default, |claims| claims.serve(&requeued.queue));
        self.demand = match pass.blocked_by {
            Some(_) if pass.needs_spares => Demand::NeedsSpares,
            Some(_) => Demand::Unmet,
            None if pass.writes.is_empty() => Demand::None,
            None => Demand::Claiming,
        };
        let exhausted = self.exhausted_condition(&pass, requeued.queue.len(), seen);
        let not_serving = look.reported_state.pod_condition(&seen.config.name);

        for uid in look.uids {
            let Some(&Requeue::Gated { lacks }) = requeued.get(uid) else { continue };
            let Some(cached) = seen.pods.get(uid) else { continue };
            let why_it_waits = || {
                if not_serving.is_some() {
                    return not_serving.clone().filter(|_| !may_get_a_spare_id(cached, seen));
                }
                let claims = claims.as_ref().filter(|_| lacks > 0 && !pass.served.contains(uid))?;
                claims.condition_for(&cached.pod, lacks).or_else(|| exhausted.clone())
            };
            let operation = match grant(cached, state, seen).filter(|_| lacks == 0) {
                Some(grant) => Some(grant_or_explain(cached, grant, work)),
                None => {
                    why_it_waits().and_then(|condition| PodOperation::set_condition(&cached.pod, &condition))
                }
            };
            work.set(uid, operation, seen.now);
        }
        pass.writes
    }

    fn exhausted_condition(&mut self, pass: &Pass, waiting: usize, seen: &Observations) -> Option<Condition> {
        // The counts are about to change.
        let blocked_by = pass.blocked_by.as_ref().filter(|_| pass.writes.is_empty())?;
        self.usage.take_if(|(_, recount_at)| seen.now >= *recount_at);
        let recount_at = seen.now + RECOUNT_AFTER + RECOUNT_AFTER_PER_POD * waiting as Millis;
        let (usage, _) = self.usage.get_or_insert_with(|| (Counts::of(seen).to_string(), recount_at));
        let is_about_to_get_a_spare_id =
            pass.needs_spares && seen.reads.spares.list().is_some_and(|list| !list.free.is_empty());
        (!is_about_to_get_a_spare_id).then(|| claims::exhausted_condition(blocked_by, usage, seen))
    }
}

/// A pod that has taken spare ids starts with those, whatever else was claimed for it.
fn grant(cached: &CachedPod, state: &PoolState, seen: &Observations) -> Option<Grant> {
    match seen.reads.spares.list() {
        Some(list) if seen.reads.spares.taken_by(&cached.pod.uid).next().is_some() => {
            Grant::of_spares(cached, list, seen.pods).ok().filter(|_| state.allows_grants())
        }
        _ => Grant::of_leases(cached, state, seen).ok(),
    }
}

/// The grant, unless grants fail and the pod does not say so yet.
fn grant_or_explain(cached: &CachedPod, grant: Grant, work: &WorkQueue) -> PodOperation {
    let pod = &cached.pod;
    let knows = pod.condition.as_ref().is_some_and(|condition| condition.reason == Reason::PatchFailed);
    match work.grant_failure(pod).filter(|_| !knows) {
        Some(cause) => {
            let message = format!(
                "An id is leased for the pod, but writing it to pods of this namespace fails: {cause}"
            );
            PodOperation::on(pod, Verb::SetCondition(Condition::new_false(Reason::PatchFailed, message)))
        }
        None => PodOperation::on(pod, Verb::Grant(grant)),
    }
}

fn may_get_a_spare_id(cached: &CachedPod, seen: &Observations) -> bool {
    let spares = &seen.reads.spares;
    let has_any = spares.list().is_some_and(|list| !list.free.is_empty())
        || spares.taken_by(&cached.pod.uid).next().is_some();
    has_any && seen.now < cached.first_seen + SPARE_ID_TAKES
}
