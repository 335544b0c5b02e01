//! What is written next: one pool, during one term as the active replica.

mod ended_pod;
mod gated_pods;
mod live_pod;
mod plan;

use std::collections::{BTreeMap, BTreeSet};

use self::gated_pods::{GatedPods, Look};
use self::plan::{Requeue, Requeued};
use super::allocation;
use super::config::PoolConfig;
use super::node::{NodeHistory, NodeScope};
use super::observations::{LiveReads, Observations, PodRead, PodStatus, StatefulSet};
use super::operation::PodOperation;
use super::pod::NamespacedName;
use super::pool_pods::PoolPods;
use super::pool_state::{self, Checks, PoolState};
use super::recovery::Registration;
use super::spares::stock::{Demand, SparePlan};
use super::spares::{self, Spares, StoredSpares};
use super::status::{PoolReport, Progress};
use super::upkeep::{self, MissingIds};
use super::work_queue::{Ending, WorkQueue};
use super::write::Write;
use crate::api::{SpareList, Witness};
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
    gated: GatedPods,
    missing: MissingIds,
    /// The spare list that should replace the stored one.
    next_spare_list: Option<SpareList>,
    spares_due: bool,
    spares_recorded: bool,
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
    is_recovering: bool,
}

impl Reconciler {
    /// A reconciler that starts from what `registration` was told of the pool's status.
    pub fn new(cluster: Name, config: PoolConfig, mut registration: Registration, now: Millis) -> Self {
        let reads = LiveReads { spares: Spares::new(registration.random_seed()), ..LiveReads::default() };
        Self {
            context: Context { cluster, config, reads },
            registration,
            requeued: Requeued::default(),
            work: WorkQueue::default(),
            gated: GatedPods::new(),
            missing: MissingIds::default(),
            next_spare_list: None,
            spares_due: true,
            spares_recorded: false,
            dirty: BTreeSet::new(),
            resync_due: true,
            upkeep_due: true,
            renew_at: now + FIRST_RENEWAL_AFTER,
            used_by_cosid5: false,
            reported_state: PoolState::Serving,
            transient_since: None,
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
            self.context.reads.spares.forget();
            self.next_spare_list = None;
            return vec![registration];
        }
        if self.spares_due {
            let spares = &mut self.context.reads.spares;
            spares.update_states(&self.context.cluster, inputs.ledger, inputs.now);
            spares.longest_grace = spares.longest_grace.max(self.registration.longest_grace());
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
        let seen = self.context.observe(inputs);
        let look = Look {
            uids: &uids,
            requeued: &self.requeued,
            state: &state,
            reported_state: &self.reported_state,
        };
        let demand_before = self.gated.demand;
        let claims = self.gated.serve(&look, &mut self.work, &seen);
        self.spares_due |= self.gated.demand == Demand::NeedsSpares && demand_before != Demand::NeedsSpares;
        self.registration.needs_spares = self.gated.demand == Demand::NeedsSpares;
        let remembered = self.registration.restore_at_risk(&state, &seen);
        let spare_writes = self.plan_spares(&state, inputs);

        // The cluster's record comes first: claims must see what it reserves.
        let all_recorded = all_recorded && remembered.is_empty() && self.spares_recorded;
        let seen = self.context.observe(inputs);
        let mut writes = Vec::from_iter(self.registration.update(&state, &seen, all_recorded, renewal_due));
        writes.extend([pod_writes, remembered, claims, spare_writes].into_iter().flatten());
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
            uids.extend(self.requeued.uids().chain(self.requeued.holdings.uids().cloned()));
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
        let namespace = record.map_or("", |record| &record.namespace);
        self.requeued.holdings.set(uid, namespace, holders.len() as u32);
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
                let last_grace = seen.versions_of(uid).map(|pod| pod.grace_seconds).max();
                self.registration.note_unrecorded_exit(
                    last_grace.unwrap_or(self.registration.longest_grace()),
                    inputs.now,
                );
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

    fn plan_spares(&mut self, state: &PoolState, inputs: Inputs) -> Vec<Write> {
        let Some(witness) = self.registration.witness().filter(|_| self.spares_due) else {
            return Vec::new();
        };
        let plan = SparePlan::new(&witness.store_id, self.gated.demand, state, &self.context.observe(inputs));
        self.context.reads.spares.follow(&plan);
        self.spares_recorded = plan.repairs.is_empty();
        self.spares_due = !plan.repairs.is_empty() || !plan.writes.is_empty();
        self.next_spare_list = plan.list;
        [plan.repairs, plan.writes].concat()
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
        writes.extend(upkeep::release_expired_processes(state, &seen));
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
        self.spares_due = true;
        self.resync_due = true;
        self.upkeep_due = true;
    }

    /// Notes that time has passed.
    pub fn tick(&mut self, now: Millis) {
        self.dirty.extend(self.requeued.uids().chain(self.work.due(now)));
        self.spares_due = true;
    }

    /// Notes the end of a pod operation, and what it found if it was a read.
    pub fn finish_operation(&mut self, uid: &Name, ending: &Ending, read: Option<PodRead>, now: Millis) {
        self.work.finish(uid, ending, now);
        if let Some(read) = read {
            self.context.reads.pods.insert(uid.clone(), read);
        }
        self.dirty.insert(uid.clone());
    }

    /// Takes in a read of all of [`Self::stateful_sets_to_read`].
    pub fn set_stateful_sets(&mut self, sets: BTreeMap<NamespacedName, StatefulSet>) {
        self.context.reads.stateful_sets = sets;
    }

    /// Takes in the spare list of the version of the pool that the next status will be written over,
    /// and returns whether that has changed anything.
    pub fn set_stored_spares(&mut self, stored: StoredSpares) -> bool {
        let takers = |spares: &Spares| -> Vec<Name> {
            spares.list().iter().flat_map(|list| &list.taken).map(|taken| taken.uid.as_str().into()).collect()
        };
        let spares = &mut self.context.reads.spares;
        let before = takers(spares);
        let has_changed = spares.set_stored(stored);
        if has_changed {
            self.dirty.extend(before.into_iter().chain(takers(spares)).chain(self.requeued.uids()));
            self.next_spare_list = None;
            self.spares_due = true;
        }
        has_changed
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

    /// The pod operations to send now. Report the end of each with [`Self::finish_operation`].
    pub fn start_operations(&mut self) -> Vec<PodOperation> {
        self.work.start()
    }

    /// The nodes that ids wait for.
    pub fn nodes_to_read(&self) -> NodeScope {
        let mut scope = self.requeued.nodes();
        scope.all |= self.is_recovering || self.context.reads.spares.has_unaccounted();
        scope
    }

    /// The spare list to write over the one that [`Self::set_stored_spares`] was last given, if any.
    pub fn next_spare_list(&self) -> Option<&SpareList> {
        self.next_spare_list.as_ref()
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
        self.gated.is_blocked() || !self.requeued.all_recorded()
    }

    /// Whether the pool is Ready, and no pod waits for ids that it lacks.
    pub fn serves_every_pod(&self) -> bool {
        self.reported_state == PoolState::Serving && !self.gated.is_blocked()
    }

    /// Whether a deleted pool may go.
    pub fn may_finalize(&self, inputs: Inputs) -> bool {
        let is_idle = !self.resync_due && !self.is_recovering && self.requeued.is_empty();
        self.context.config.terminating
            && is_idle
            && inputs.pods.waiting().next().is_none()
            && self.context.observe(inputs).own_holders().next().is_none()
            && spares::leases(&self.context.cluster, inputs.ledger).next().is_none()
    }

    /// The pool's counts and conditions.
    pub fn report(&self, inputs: Inputs, audit_findings: &[String]) -> PoolReport {
        let seen = self.context.observe(inputs);
        let progress = Progress {
            state: &self.reported_state,
            queue_is_blocked: self.gated.is_blocked(),
            audit_findings,
            caution: self.registration.explain_caution(&seen),
            witness: self.registration.witness().cloned(),
        };
        PoolReport::new(&seen, progress)
    }
}
