//! Which waiting pods get spare ids. This needs neither ZooKeeper nor an active replica.

use std::collections::BTreeSet;

use super::ids;
use crate::api::{ConditionType, MachineIdNamespaceStatus, Reason, RememberedLease, SpareList};
use crate::clock::Millis;
use crate::model::condition::Condition;
use crate::model::config::PoolConfig;
use crate::model::grant::Grant;
use crate::model::operation::{PodOperation, Verb};
use crate::model::pod::Pod;
use crate::model::pool_pods::{CachedPod, PoolPods};
use crate::model::queue::{Holdings, Queue, Turn};

/// An active replica that works has answered a pod by now.
const UNANSWERED_AFTER: Millis = 1000;

/// What one replica knows of its own way to ZooKeeper.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// It is a standby with a session.
    Standby,
    /// It is active, and ZooKeeper answers.
    Active,
    /// It has no session, or its calls about the pool get no answer.
    CutOff,
}

/// Which pods a replica gives spare ids to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// The pool is known not to be served from ZooKeeper.
    AllPods,
    /// Another replica may still be serving it.
    UnansweredPods,
}

impl Need {
    /// The need for spare ids, if there is one.
    pub fn of(reach: Reach, status: &MachineIdNamespaceStatus) -> Option<Self> {
        let reason = status.condition(ConditionType::Ready)?.reason.parse().ok()?;
        match (reach, reason) {
            (Reach::Active | Reach::CutOff, Reason::Recovering) => Some(Self::AllPods),
            (Reach::CutOff, Reason::ZooKeeperUnavailable) => Some(Self::AllPods),
            (Reach::CutOff, Reason::Ready | Reason::Terminating) => Some(Self::UnansweredPods),
            _ => None,
        }
    }

    /// Whether a waiting pod is one of them. A pod behind another gate can wait for ZooKeeper.
    pub fn covers(self, cached: &CachedPod, now: Millis) -> bool {
        let is_answered = cached.pod.condition.as_ref().is_some_and(|condition| {
            !matches!(
                condition.reason,
                Reason::PoolNotReady | Reason::Recovering | Reason::WaitingForOtherGates
            )
        });
        let is_overdue = !is_answered && now - cached.first_seen >= UNANSWERED_AFTER;
        cached.pod.other_gates.is_empty() && (self == Self::AllPods || is_overdue)
    }
}

/// The list with ids marked for the waiting pods, in the queue's order, unless no pod can get any.
pub fn mark(
    list: &SpareList,
    need: Need,
    config: &PoolConfig,
    pods: &PoolPods,
    now: Millis,
) -> Option<SpareList> {
    let served: BTreeSet<&str> = list.taken.iter().map(|taken| taken.uid.as_str()).collect();
    let mut queue = Queue::default();
    for cached in pods.waiting().filter(|it| need.covers(it, now) && !served.contains(&*it.pod.uid)) {
        queue.insert(cached, cached.pod.count);
    }
    if queue.is_empty() || list.free.is_empty() {
        return None;
    }
    let mut holdings = Holdings::default();
    for pod in pods.present().map(|cached| &cached.pod).filter(|pod| pod.is_live()) {
        let held = if served.contains(&*pod.uid) { pod.count } else { pod.ids.len() as u32 };
        holdings.set(&pod.uid, &pod.namespace, held);
    }

    let mut marked = SpareList { revision: list.revision.saturating_add(1), ..list.clone() };
    queue.in_turn(&holdings, config.namespace_limit, |uid, wanted| {
        let Some(CachedPod { pod, .. }) = pods.get(uid) else { return Turn::Skipped };
        let highest = pod.highest_id(config.max_id());
        let is_usable = |id: &u32| *id <= highest && pods.users_of(*id).next().is_none();
        let chosen: Vec<u32> =
            ids(marked.free.iter().copied()).filter(is_usable).take(wanted as usize).collect();
        if chosen.len() < wanted as usize {
            // No spare id comes back during an outage, so waiting for more would only hold up the others.
            return if marked.free.is_empty() { Turn::Blocked } else { Turn::Skipped };
        }
        marked.free.retain(|free| !chosen.iter().any(|id| i64::from(*id) == *free));
        marked.taken.extend(chosen.into_iter().map(|id| entry(id, pod, now)));
        Turn::Served
    });
    (marked.taken.len() > list.taken.len()).then_some(marked)
}

/// What to write to a pod that has taken ids from the stored `list`: first those, and then its condition.
pub fn operation(uid: &str, list: &SpareList, pool: &str, pods: &PoolPods) -> Option<PodOperation> {
    let cached = pods.get(uid).filter(|cached| cached.is_live())?;
    let pod = &cached.pod;
    if pod.gated {
        return Some(PodOperation::on(pod, Verb::Grant(Grant::of_spares(cached, list, pods).ok()?)));
    }
    let is_in_conflict = pod.condition.as_ref().is_some_and(|condition| condition.reason == Reason::Conflict);
    PodOperation::set_condition(pod, &Condition::leased(&pod.ids, pool))
        .filter(|_| !is_in_conflict && !pod.ids.is_empty())
}

fn entry(id: u32, pod: &Pod, now: Millis) -> RememberedLease {
    RememberedLease {
        id: id.into(),
        namespace: pod.namespace.clone(),
        pod: pod.name.clone(),
        uid: pod.uid.to_string(),
        node: None,
        since: Some(now),
        grace_seconds: pod.grace_seconds.into(),
    }
}
