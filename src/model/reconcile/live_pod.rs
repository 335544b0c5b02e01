//! A live pod: its leases must exist, be current, and be the only ones on its ids.

use super::plan::{PodPlan, Requeue};
use crate::api::Reason;
use crate::lease::{Holder, HolderRecord};
use crate::model::condition::Condition;
use crate::model::config::PoolConfig;
use crate::model::conflict::{Conflict, IdInUse};
use crate::model::observations::Observations;
use crate::model::operation::{PodOperation, Verb};
use crate::model::pod::Pod;
use crate::model::pool_state::PoolState;
use crate::model::release::may_release;
use crate::model::request::Request;
use crate::model::write::{Event, Write};

pub fn plan(
    pod: &Pod,
    holders: &[Holder],
    pool: &PoolState,
    seen: &Observations,
    renewal_due: bool,
) -> PodPlan {
    let has_lost_its_node = |record: &HolderRecord| match &pod.node {
        None => record.may_have_run(),
        Some(node) => record.rebound || record.node.as_ref().is_some_and(|recorded| recorded != node),
    };
    let mut plan = if holders.iter().filter_map(Holder::record).any(has_lost_its_node) {
        plan_rebound(pod, holders, seen, renewal_due)
    } else if pod.gated {
        plan_gated(pod, holders, pool, seen, renewal_due)
    } else {
        plan_ungated(pod, holders, pool, seen, renewal_due)
    };
    if !seen.is_watched(&pod.uid) {
        // It has lost its label, so no event will tell of its end. It is read again and again.
        if plan.requeue != Some(Requeue::Unrecorded) {
            plan.requeue = Some(Requeue::Recheck);
        }
        plan.operation = if seen.has_fresh_read(&pod.uid) {
            plan.operation.filter(|operation| matches!(operation.verb, Verb::Delete(_)))
        } else {
            Some(PodOperation::read(pod))
        };
    }
    plan
}

/// A restored etcd has forgotten that the pod was on a node, where it may still run. Starting it again
/// would use its ids twice, so it is deleted, and they go through a quarantine.
fn plan_rebound(pod: &Pod, holders: &[Holder], seen: &Observations, renewal_due: bool) -> PodPlan {
    let mut plan = PodPlan { requeue: Some(Requeue::Recheck), ..PodPlan::default() };
    if seen.freshly_read(&pod.uid).is_none_or(|read| read.node != pod.node) {
        plan.operation = Some(PodOperation::read(pod));
        return plan;
    }
    for holder in holders {
        let record =
            HolderRecord { rebound: true, node: None, ..pod.holder_record(seen.cluster, holder.record()) };
        plan.writes.extend(Write::update(seen.ledger, holder, &record, renewal_due));
    }
    let message = "This pod has already run on a node that the API server has forgotten, so its machine id may be \
                   in use there. It is deleted, so that its replacement gets another id.";
    let delete = PodOperation::on(pod, Verb::Delete(Condition::new_false(Reason::Conflict, message)));
    // A deposed replica cannot write that record, so what it has read long ago deletes no pod.
    let is_recorded = holders.iter().filter_map(Holder::record).any(|record| record.rebound);
    plan.operation = (is_recorded && !pod.deleting).then_some(delete);
    plan
}

/// Keeps the pod's claims. The queue decides its operation.
fn plan_gated(
    pod: &Pod,
    holders: &[Holder],
    pool: &PoolState,
    seen: &Observations,
    renewal_due: bool,
) -> PodPlan {
    let has_spare_ids = seen.reads.spares.taken_by(&pod.uid).next().is_some();
    let lacks = if has_spare_ids { 0 } else { pod.count.saturating_sub(holders.len() as u32) };
    let mut plan = PodPlan { requeue: Some(Requeue::Gated { lacks }), ..PodPlan::default() };
    for holder in holders {
        let record = pod.holder_record(seen.cluster, holder.record());
        if let Ok(proof) = may_release(holder, pool, seen) {
            plan.writes.push(Write::for_pod(Request::Release(proof), Event::Released, &record));
            plan.requeue = Some(Requeue::Recheck);
        } else {
            plan.writes.extend(Write::update(seen.ledger, holder, &record, renewal_due));
        }
    }
    plan
}

/// A lease that the pod does not show stays until the pod ends, in case the annotation was edited,
/// unless spare ids explain it. It is not renewed, which would tell other clusters that the id is in use.
fn plan_ungated(
    pod: &Pod,
    holders: &[Holder],
    pool: &PoolState,
    seen: &Observations,
    renewal_due: bool,
) -> PodPlan {
    let mut plan = PodPlan::default();
    let mut vacant = seen.vacant_instances(&pod.uid);
    let mut conflict = None;
    for unshown in holders.iter().filter(|holder| !pod.ids.contains(&holder.id)) {
        if let (Ok(proof), Some(record)) = (may_release(unshown, pool, seen), unshown.record()) {
            plan.writes.push(Write::for_pod(Request::Release(proof), Event::Released, record));
        }
    }
    for &id in &pod.ids {
        let own = holders.iter().find(|holder| holder.id == id);
        if let Some(holder) = own.filter(|_| !seen.ledger.is_contested(id)) {
            let record = pod.holder_record(seen.cluster, holder.record());
            plan.writes.extend(Write::update(seen.ledger, holder, &record, renewal_due));
            continue;
        }
        if own.is_none() && id > seen.config.max_id() {
            // The operator never gave it out, and no pod of the pool can collide with it.
            continue;
        }
        let Some(instance) = own.map(|holder| holder.lease().instance).or_else(|| vacant.next()) else {
            continue;
        };
        let in_use = IdInUse { pod, id, own, instance };
        if in_use.is_unrecorded(seen) {
            plan.requeue = Some(Requeue::Unrecorded);
        } else {
            plan.requeue.get_or_insert(Requeue::Recheck);
        }
        if !seen.has_fresh_read(&pod.uid) {
            plan.operation = Some(PodOperation::read(pod));
            continue;
        }
        let resolution = in_use.resolve(seen, renewal_due);
        plan.writes.extend(resolution.write);
        conflict = conflict.or(resolution.conflict);
    }
    if plan.operation.is_none() {
        plan.operation = match conflict {
            Some(Conflict { confirmed: false, .. }) => None,
            Some(Conflict { condition, .. }) if pod.deleting => PodOperation::set_condition(pod, &condition),
            Some(Conflict { condition, .. }) => Some(PodOperation::on(pod, Verb::Delete(condition))),
            None if plan.requeue == Some(Requeue::Unrecorded) || pod.deleting => None,
            None => PodOperation::set_condition(pod, &leased_condition(pod, seen.config)),
        };
    }
    plan
}

fn leased_condition(pod: &Pod, config: &PoolConfig) -> Condition {
    let pool = &config.name;
    match pod.ids.as_slice() {
        [.., highest] if *highest > config.max_id() => Condition::new_false(
            Reason::NotAdmitted,
            format!(
                "The pod shows id {highest}, which pool {pool} does not have. Delete it and create it again."
            ),
        ),
        [] => Condition::new_false(
            Reason::NotAdmitted,
            "The pod has no machine id: it got the label or lost the gate after it was created. Delete it and \
             create it again.",
        ),
        ids => Condition::leased(ids, pool),
    }
}
