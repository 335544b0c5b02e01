//! A pod that has ended or is gone. [`may_release`] decides; this carries the decision out.

use super::plan::{PodPlan, Requeue};
use crate::api::Reason;
use crate::clock::Millis;
use crate::lease::{Holder, HolderRecord, Instance, PodEnd};
use crate::model::allocation;
use crate::model::condition::Condition;
use crate::model::lease_state::{LeaseState, is_reusable, successor};
use crate::model::observations::Observations;
use crate::model::operation::PodOperation;
use crate::model::pod::{NamespacedName, Pod};
use crate::model::pool_state::PoolState;
use crate::model::release::{GonePod, NodeWait, Proof, WaitingFor, may_release};
use crate::model::request::Request;
use crate::model::write::{Event, Write};
use crate::text::timestamp;

pub fn plan(
    uid: &str,
    holders: &[Holder],
    pool: &PoolState,
    seen: &Observations,
    renewal_due: bool,
) -> PodPlan {
    let holders: Vec<&Holder> = holders.iter().filter(|holder| holder.record().is_some()).collect();
    let Some(stored) = holders.first().and_then(|holder| holder.record()) else {
        return PodPlan { operation: released_condition(uid, seen), ..PodPlan::default() };
    };
    let record = seen.updated_record(stored);
    let mut ended = EndedPod {
        seen,
        renewal_due,
        successor: Successor::of(&record, seen),
        record,
        plan: PodPlan::default(),
    };
    ended.plan.requeue = Some(ended.requeue(&holders));
    for holder in holders {
        match may_release(holder, pool, seen) {
            Ok(proof) => ended.release(proof),
            Err(waiting_for) => ended.hold(holder, waiting_for),
        }
    }
    ended.plan
}

/// A finished pod that still exists keeps its annotations, so its condition tells the truth.
fn released_condition(uid: &str, seen: &Observations) -> Option<PodOperation> {
    let pod = &seen.pods.get(uid).filter(|cached| cached.removed_at.is_none())?.pod;
    if pod.deleting || pod.is_live() || pod.ids.is_empty() {
        return None;
    }
    let message = "The pod has ended, and its machine id is no longer its own.";
    PodOperation::set_condition(pod, &Condition::new_false(Reason::Released, message))
}

/// The StatefulSet's next pod of the name, while it waits for ids.
struct Successor<'a> {
    pod: &'a Pod,
    /// One for each id that it lacks.
    instances: std::vec::IntoIter<Instance>,
}

impl<'a> Successor<'a> {
    fn of(record: &HolderRecord, seen: &Observations<'a>) -> Option<Self> {
        let pod = successor(record, seen).filter(|pod| pod.gated)?;
        let lacks = (pod.count as usize).saturating_sub(seen.holders_for(&pod.uid).len());
        let instances: Vec<Instance> = seen.vacant_instances(&pod.uid).take(lacks).collect();
        Some(Self { pod, instances: instances.into_iter() })
    }
}

struct EndedPod<'a> {
    seen: &'a Observations<'a>,
    renewal_due: bool,
    record: HolderRecord,
    successor: Option<Successor<'a>>,
    plan: PodPlan,
}

impl EndedPod<'_> {
    /// Gives the id to the successor if that can use it, and otherwise to the pool.
    fn release(&mut self, proof: Proof) {
        let seen = self.seen;
        let id = proof.lease().id;
        if let Some(successor) = &mut self.successor
            && is_reusable(id, seen)
            && id <= successor.pod.highest_id(seen.config.max_id())
            && let Some(to) = successor.instances.next()
        {
            let record = successor.pod.new_holder_record(seen.cluster, seen.now);
            let transfer = Request::Transfer { proof, to, record: record.clone() };
            self.plan.writes.push(Write::for_pod(transfer, Event::Leased, &record));
        } else {
            self.plan.writes.push(Write::for_pod(Request::Release(proof), Event::Released, &self.record));
        }
    }

    /// Keeps the lease, and records how the pod ended for whoever is active next.
    fn hold(&mut self, holder: &Holder, waiting_for: WaitingFor) {
        let end = match (waiting_for, LeaseState::of(holder, self.seen)) {
            (WaitingFor::LiveRead, _) => {
                self.plan.operation = Some(PodOperation::read(&self.record));
                return;
            }
            (WaitingFor::ReuseDelay { stopped_at }, _)
            | (_, LeaseState::Resting { stopped_at } | LeaseState::Kept { stopped_at }) => {
                PodEnd::Stopped { at: stopped_at }
            }
            (WaitingFor::Quarantine(wait), LeaseState::Quarantined { since }) => {
                self.quarantine(since, &wait)
            }
            (_, LeaseState::Quarantined { since }) => {
                let progress = GonePod::of(&self.record, since).progress;
                PodEnd::Unproven {
                    since,
                    waits_for: "the pool to recover from lost history".into(),
                    progress,
                }
            }
            _ => return,
        };
        let event = match (&self.record.end, &end) {
            (Some(PodEnd::Unproven { .. }), _) | (_, PodEnd::Stopped { .. }) => None,
            (_, PodEnd::Unproven { waits_for, .. }) => {
                Some(Event::Quarantined { waits_for: waits_for.clone() })
            }
        };
        let record = HolderRecord { end: Some(end), ..self.record.clone() };
        let Some(update) = Write::update(self.seen.ledger, holder, &record, self.renewal_due) else { return };
        self.plan.writes.push(match event {
            Some(event) => Write::for_pod(update.request, event, &record),
            None => update,
        });
    }

    fn quarantine(&self, since: Millis, wait: &NodeWait) -> PodEnd {
        let gone = GonePod::of(&self.record, since);
        let progress = gone.progress_to_record(self.seen);
        let returns_at = GonePod { progress, ..gone }.returns_at(self.seen.config);
        let waits_for = match wait {
            NodeWait::Silent { .. } => wait.to_string(),
            _ if progress.is_some() => format!("{wait}, so until about {}", timestamp(returns_at)),
            _ => format!("{wait}, so until {} at the earliest", timestamp(returns_at)),
        };
        PodEnd::Unproven { since, waits_for, progress }
    }

    fn requeue(&self, holders: &[&Holder]) -> Requeue {
        let seen = self.seen;
        let record = &self.record;
        let states: Vec<LeaseState> = holders.iter().map(|holder| LeaseState::of(holder, seen)).collect();
        if states.iter().any(|state| matches!(state, LeaseState::Quarantined { .. })) {
            return Requeue::Quarantined { node: record.node.clone() };
        }
        // The successor does not wait for ids that may be hours away.
        let is_distrusted = allocation::distrusted_until(seen.ledger).is_some()
            && !seen.reads.seen_live.contains(record.uid.as_str());
        let is_post_dated = matches!(record.end, Some(PodEnd::Stopped { at }) if seen.is_far_ahead(at))
            || holders.iter().any(|holder| seen.is_far_ahead(holder.stamp));
        match &record.stateful_set {
            Some(set) if !is_distrusted && !is_post_dated => {
                let is_kept = states.iter().any(|state| matches!(state, LeaseState::Kept { .. }));
                Requeue::Predecessor {
                    name: NamespacedName::new(&record.namespace, &record.pod),
                    kept_for: is_kept.then(|| NamespacedName::new(&record.namespace, set)),
                }
            }
            _ => Requeue::Recheck,
        }
    }
}
