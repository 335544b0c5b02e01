//! What is written next: one pool, during one term as the active replica.

mod ended_pod;
mod live_pod;
mod plan;

use std::collections::{BTreeMap, BTreeSet};

use self::plan::{Requeue, Requeued};
use super::allocation;
use super::config::PoolConfig;
use super::grant::Grant;
use super::node::{NodeHistory, NodeScope};
use super::observations::{LiveReads, Observations, PodRead, PodStatus, StatefulSet};
use super::operation::{PodOperation, Priority, Verb};
use super::pod::NamespacedName;
use super::pool_pods::PoolPods;
use super::pool_state::{self, Checks, PoolState};
use super::queue::{self, Pass, Place};
use super::recovery::Registration;
use super::status::{PoolReport, Progress};
use super::upkeep::{self, MissingIds};
use super::work_queue::WorkQueue;
use super::write::Write;
use crate::api::Witness;
use crate::clock::Millis;
use crate::lease::{Holder, Ledger, Name};

/// A new term serves waiting pods before it renews.
const FIRST_RENEWAL_AFTER: Millis = 1000;
/// How long a transient state must last to be reported.
const REPORT_TRANSIENT_AFTER: Millis = 5000;

/// What the caller keeps current for the reconciler.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Inputs<'a> {
    /// It must have no unconfirmed write.
    pub ledger: &'a Ledger,
    /// They must have caught up with a consistent list.
    pub pods: &'a PoolPods,
    pub nodes: &'a NodeHistory,
    pub now: Millis,
}

/// What the reconciler itself has been told.
struct Context {
    cluster: Name,
    config: PoolConfig,
    reads: LiveReads,
}

impl Context {
    fn observe<'a>(&'a self, inputs: Inputs<'a>) -> Observations<'a> {
        let Inputs { ledger, pods, nodes, now } = inputs;
        Observations {
            cluster: &self.cluster,
            config: &self.config,
            reads: &self.reads,
            ledger,
            pods,
            nodes,
            now,
        }
    }
}

/// Decides for one pool. Its caller does the I/O and tells it the results.
pub struct Reconciler {
    context: Context,
    registration: Registration,
    requeued: Requeued,
    work: WorkQueue,
    missing: MissingIds,
    /// The pods to look at in the next pass.
    dirty: BTreeSet<Name>,
    /// Whether the next pass looks at every pod and lease.
    resync_due: bool,
    upkeep_due: bool,
    renew_at: Millis,
    used_by_cosid5: bool,
    /// The pool's state, but for a transient one that has not lasted.
    reported_state: PoolState,
    transient_since: Option<Millis>,
    queue_is_blocked: bool,
    is_recovering: bool,
}

impl Reconciler {
    /// A reconciler that starts from what `registration` was told of the pool's status.
    pub fn new(cluster: Name, config: PoolConfig, registration: Registration, now: Millis) -> Self {
        Self {
            context: Context { cluster, config, reads: LiveReads::default() },
            registration,
            requeued: Requeued::default(),
            work: WorkQueue::default(),
            missing: MissingIds::default(),
            dirty: BTreeSet::new(),
            resync_due: true,
            upkeep_due: true,
            renew_at: now + FIRST_RENEWAL_AFTER,
            used_by_cosid5: false,
            reported_state: PoolState::Serving,
            transient_since: None,
            queue_is_blocked: false,
            is_recovering: false,
        }
    }

    /// Decides what to write to ZooKeeper, in order, and queues the pod operations. `changed` are
    /// the pods that the watch has shown since the last call. Call again once the writes are made.
    pub fn reconcile(&mut self, mut changed: BTreeSet<Name>, inputs: Inputs) -> Vec<Write> {
        self.dirty.append(&mut changed);
        let seen = self.context.observe(inputs);
        if let Some(registration) = self.registration.check(&seen)
            && pool_state::damage(&seen).is_none()
        {
            self.resync();
            return vec![registration];
        }
        let own_record = inputs.ledger.clusters().get(&self.context.cluster);
        self.is_recovering = own_record.is_some_and(|record| record.value.recovery.is_some());
        let renewal_due = self.start_renewal(inputs.now);

        let state = self.state(inputs, self.requeued.all_recorded());
        self.report_state(&state, inputs.now);
        let uids = self.take_dirty(inputs);
        let mut pass = PodPass { state: &state, renewal_due, writes: Vec::new(), lost_a_pod: false };
        for uid in &uids {
            self.reconcile_pod(uid, inputs, &mut pass);
        }
        let all_recorded = self.requeued.all_recorded() && !pass.lost_a_pod;
        let pod_writes = pass.writes;

        let state = self.state(inputs, all_recorded);
        // The cluster's record comes first: claims must see what it reserves.
        let seen = self.context.observe(inputs);
        let mut writes = Vec::from_iter(self.registration.update(&state, &seen, all_recorded, renewal_due));
        writes.extend(pod_writes);
        writes.extend(self.serve_queue(&uids, &state, inputs));
        writes.extend(self.upkeep(&state, inputs, renewal_due));
        self.dirty.extend(writes.iter().filter_map(|write| Some(write.pod.as_ref()?.uid.clone())));
        writes
    }

    fn state(&self, inputs: Inputs, all_recorded: bool) -> PoolState {
        let checks = Checks {
            used_by_cosid5: self.used_by_cosid5,
            all_recorded,
            witness_stored: self.registration.is_stored(),
        };
        PoolState::of(&self.context.observe(inputs), checks)
    }

    fn report_state(&mut self, state: &PoolState, now: Millis) {
        self.transient_since = state.is_transient().then(|| self.transient_since.unwrap_or(now));
        let is_too_early = self.transient_since.is_some_and(|since| now < since + REPORT_TRANSIENT_AFTER);
        let reported = if is_too_early { &PoolState::Serving } else { state };
        if *reported != self.reported_state {
            self.reported_state = reported.clone();
            self.resync_due = true;
            self.upkeep_due = true;
        }
    }

    /// Returns whether this pass renews every lease.
    fn start_renewal(&mut self, now: Millis) -> bool {
        if now < self.renew_at {
            return false;
        }
        self.renew_at = now + self.context.config.renew_interval();
        self.resync_due = true;
        self.upkeep_due = true;
        if !self.is_recovering {
            self.registration.reset_grace();
        }
        true
    }

    /// The pods that this pass looks at.
    fn take_dirty(&mut self, inputs: Inputs) -> BTreeSet<Name> {
        let mut uids = std::mem::take(&mut self.dirty);
        if std::mem::take(&mut self.resync_due) {
            uids.extend(inputs.pods.present().map(|cached| cached.pod.uid.clone()));
            uids.extend(self.requeued.uids());
            for record in self.context.observe(inputs).own_holders().filter_map(|holder| holder.record()) {
                if !uids.contains(record.uid.as_str()) {
                    uids.insert(record.uid.as_str().into());
                }
            }
        }
        uids
    }

    fn reconcile_pod(&mut self, uid: &Name, inputs: Inputs, pass: &mut PodPass) {
        let seen = self.context.observe(inputs);
        let holders = seen.holders_for(uid);
        let record = holders.iter().find_map(Holder::record);
        self.registration.note_grace(record.map_or(0, |record| record.grace_seconds));
        let status = seen.pod_status(uid, record);
        let plan = if let PodStatus::Live(pod) = status {
            self.registration.note_grace(pod.grace_seconds);
            live_pod::plan(pod, &holders, pass.state, &seen, pass.renewal_due)
        } else {
            let went_unrecorded = holders.is_empty() && seen.reads.seen_live.contains(uid);
            if went_unrecorded
                && !pass.state.allows_releases()
                && !matches!(status, PodStatus::Stopped { .. })
            {
                self.registration.note_unrecorded_exit(inputs.now);
                pass.lost_a_pod = true;
            }
            ended_pod::plan(uid, &holders, pass.state, &seen, pass.renewal_due)
        };

        let is_live = matches!(status, PodStatus::Live(_));
        // While the cache shows a pod that has ended, the live read is all that says so.
        let needs_read = plan.requeue.is_some() || (!is_live && seen.is_watched(uid));
        let reads = &mut self.context.reads;
        if is_live {
            reads.seen_live.insert(uid.clone());
        } else if plan.requeue.is_none() {
            reads.seen_live.remove(uid);
        }
        if !needs_read {
            reads.pods.remove(uid);
        }

        if !matches!(plan.requeue, Some(Requeue::Gated { .. })) {
            self.work.set(uid, plan.operation, inputs.now);
        }
        if plan.requeue.is_some() && !plan.writes.is_empty() {
            self.dirty.insert(uid.clone());
        }
        self.requeued.set(uid, plan.requeue, inputs.pods);
        pass.writes.extend(plan.writes);
    }

    /// Claims ids for the queue, and decides the operation for each gated pod among `uids`.
    fn serve_queue(&mut self, uids: &BTreeSet<Name>, state: &PoolState, inputs: Inputs) -> Vec<Write> {
        let seen = self.context.observe(inputs);
        let mut pass = Pass::default();
        if !state.allows_grants() {
            self.work.withdraw_grants();
        } else if !self.requeued.queue.is_empty() {
            pass = self.requeued.queue.serve(&self.requeued.predecessors(), &seen);
        }
        self.queue_is_blocked = pass.blocked_at.is_some();
        let not_serving = self.reported_state.pod_condition(&seen.config.name);
        let exhausted = pass
            .blocked_at
            .as_ref()
            .map(|place| queue::exhausted_condition(place, self.registration.explain_caution(&seen), &seen));
        for uid in uids {
            let Some(Requeue::Gated { lacks }) = self.requeued.get(uid) else { continue };
            let Some(cached) = inputs.pods.get(uid) else { continue };
            let grant = if *lacks == 0 { Grant::of_leases(cached, state, &seen).ok() } else { None };
            let operation = if let Some(grant) = grant {
                Some(PodOperation::on(&cached.pod, Verb::Grant(grant)))
            } else {
                let is_held_up = pass.blocked_at.as_ref().is_some_and(|first| *first <= Place::of(cached));
                let condition = not_serving
                    .as_ref()
                    .or(pass.skipped.get(uid))
                    .or(exhausted.as_ref().filter(|_| is_held_up));
                condition.and_then(|condition| PodOperation::set_condition(&cached.pod, condition))
            };
            self.work.set(uid, operation, inputs.now);
        }
        pass.claims
    }

    fn upkeep(&mut self, state: &PoolState, inputs: Inputs, renewal_due: bool) -> Vec<Write> {
        if !self.upkeep_due || !inputs.ledger.is_complete() {
            return Vec::new();
        }
        self.upkeep_due = false;
        let seen = self.context.observe(inputs);
        self.missing.update(&allocation::missing(seen.ledger, seen.config.max_id()), seen.now);
        if !state.allows_upkeep() {
            return Vec::new();
        }
        let mut writes = upkeep::add_reservations(state, &seen);
        writes.extend(upkeep::maintain_reservations(state, &seen, renewal_due));
        writes.extend(self.missing.recover(&seen, self.requeued.queue.demand()));
        writes.extend(upkeep::delete_orphans(&seen));
        writes
    }
}

/// What the pods of one pass share.
struct PodPass<'a> {
    state: &'a PoolState,
    renewal_due: bool,
    writes: Vec<Write>,
    /// A pod went, without proof of its end, before it could be recorded again.
    lost_a_pod: bool,
}

/// What the caller tells the reconciler.
impl Reconciler {
    /// Takes in the pool's current spec.
    pub fn set_config(&mut self, config: PoolConfig, now: Millis) {
        if config != self.context.config {
            self.renew_at = self.renew_at.min(now + config.renew_interval());
            self.context.config = config;
            self.resync();
        }
    }

    /// Takes in whether CosId 5 keeps leases under the pool's name.
    pub fn set_used_by_cosid5(&mut self, used: bool) {
        self.used_by_cosid5 = used;
    }

    /// Makes the next pass look at everything. Call it whenever the ledger may have changed in ways
    /// that no decision asked for.
    pub fn resync(&mut self) {
        self.work.withdraw_grants();
        self.resync_due = true;
        self.upkeep_due = true;
    }

    /// Notes that time has passed.
    pub fn tick(&mut self, now: Millis) {
        self.dirty.extend(self.requeued.uids().chain(self.work.due(now)));
    }

    /// Notes the end of a pod operation, and what it found if it was a read.
    pub fn finish_operation(&mut self, uid: &Name, succeeded: bool, read: Option<PodRead>, now: Millis) {
        self.work.finish(uid, succeeded, now);
        if let Some(read) = read {
            self.context.reads.pods.insert(uid.clone(), read);
        }
        self.dirty.insert(uid.clone());
    }

    /// Takes in a read of all of [`Self::stateful_sets_to_read`].
    pub fn set_stateful_sets(&mut self, sets: BTreeMap<NamespacedName, StatefulSet>) {
        self.context.reads.stateful_sets = sets;
    }

    /// Notes that the pool's status now has `witness`.
    pub fn set_stored_witness(&mut self, witness: &Witness) {
        self.resync_due |= !self.registration.is_stored();
        self.registration.set_stored(witness);
    }
}

/// What the caller asks the reconciler.
impl Reconciler {
    /// The pool's config.
    pub fn config(&self) -> &PoolConfig {
        &self.context.config
    }

    /// The next pod operation of a priority. Report its end with [`Self::finish_operation`].
    pub fn next_operation(&mut self, priority: Priority) -> Option<PodOperation> {
        self.work.next(priority)
    }

    /// The nodes that ids wait for.
    pub fn nodes_to_read(&self) -> NodeScope {
        if self.is_recovering { NodeScope::All } else { self.requeued.nodes() }
    }

    /// The StatefulSets that ids are kept for.
    pub fn stateful_sets_to_read(&self) -> BTreeSet<NamespacedName> {
        self.requeued.stateful_sets()
    }

    /// The witness that the pool's status should have.
    pub fn witness(&self) -> Option<&Witness> {
        self.registration.witness()
    }

    /// Whether pods wait for what others might write, so that the ledger should be read often.
    pub fn waits_for_others(&self) -> bool {
        self.queue_is_blocked || !self.requeued.all_recorded()
    }

    /// Whether a deleted pool may go.
    pub fn may_finalize(&self, inputs: Inputs) -> bool {
        let is_idle = !self.resync_due && !self.is_recovering && self.requeued.is_empty();
        self.context.config.terminating
            && is_idle
            && inputs.pods.waiting().next().is_none()
            && self.context.observe(inputs).own_holders().next().is_none()
    }

    /// The pool's counts and conditions.
    pub fn report(&self, inputs: Inputs, audit_findings: &[String]) -> PoolReport {
        let seen = self.context.observe(inputs);
        let progress = Progress {
            state: &self.reported_state,
            queue_is_blocked: self.queue_is_blocked,
            audit_findings,
            caution: self.registration.explain_caution(&seen),
            witness: self.registration.witness().cloned(),
        };
        PoolReport::new(&seen, progress)
    }
}
