//! The loop that serves one pool: read, reconcile, write. A slow or broken pool holds up no other.

use std::sync::Arc;
use std::time::Duration;

use kube::{Resource, ResourceExt};
use tokio::sync::watch;
use tokio::time::{Instant, Interval, MissedTickBehavior, interval, sleep, timeout};

use super::blocked::Reporter;
use super::calls::{Answer, Calls};
use crate::api::{MachineIdNamespace, MachineIdNamespaceStatus};
use crate::clock::{self, Millis};
use crate::controller::metrics::PoolMetrics;
use crate::controller::replica::{Heartbeat, Term};
use crate::controller::writers::{LeaseLog, OperationResult, Writers};
use crate::kubernetes::{KubeError, Pools};
use crate::model::config::PoolConfig;
use crate::model::operation::Verb;
use crate::model::pod_cache::{SharedPods, version_number};
use crate::model::pool_state::Blocker;
use crate::model::reconcile::{Inputs, Reconciler};
use crate::model::recovery::Registration;
use crate::model::request::Request;
use crate::model::status::PoolReport;
use crate::model::work_queue::Ending;
use crate::model::write::Write;
use crate::store::{self, Store};

/// How often timers are looked at and the status may change. New pods do not wait for it.
const TICK: Duration = Duration::from_millis(500);
/// How often the ledger is read while pods wait for what others might release.
const FAST_REFRESH: Millis = 1000;

const RECOUNT_AFTER_PER_LEASE: Duration = Duration::from_micros(400);
const LONGEST_RECOUNT_PAUSE: Duration = Duration::from_secs(5);

/// An API server restarts in less.
const REPORT_BROKEN_WATCH_AFTER: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Store(#[from] store::Error),
    #[error(transparent)]
    Kube(#[from] KubeError),
}

/// Serves the pool with this name and UID until the task is ended.
pub async fn serve(term: &Term, name: &str, uid: &str, heartbeat: &Heartbeat) {
    let reporter = Reporter::new(&term.replica, name);
    let metrics = term.replica.metrics.of_pool(name);
    let mut worker: Option<Worker> = None;
    let mut failures = 0;
    loop {
        heartbeat.beat();
        if term.audit.send_if_modified(|audit| audit.to_rebuild.remove(name)) {
            worker = None;
        }
        let result = match &mut worker {
            Some(_) if !term.may_act() => {
                wait_until_able(term, &reporter, &metrics).await;
                Ok(())
            }
            None => Worker::start(term, name, uid, &reporter.writers, &metrics)
                .await
                .map(|started| worker = started),
            Some(worker) if worker.finalizing => worker.finalize().await,
            Some(worker) => worker.step().await,
        };
        let Err(error) = result else {
            failures = 0;
            if worker.as_ref().is_none_or(|worker| worker.finalizing) {
                sleep(TICK).await;
            }
            continue;
        };
        failures += 1;
        match error {
            Error::Kube(error) => error.log(),
            Error::Store(error) => {
                tracing::warn!(pool = name, "{error}");
                let passes_by_itself =
                    matches!(error, store::Error::Fenced { .. } | store::Error::HistoryLost { .. });
                if failures > 1 && !passes_by_itself {
                    reporter
                        .report(&Blocker::ZooKeeperUnavailable { cause: error.to_string() }, &metrics)
                        .await;
                }
            }
        }
        sleep(TICK * failures.min(10) / 5).await;
    }
}

/// Waits for a moment, or until the pod cache can be used, and reports a watch that stays broken.
async fn wait_until_able(term: &Term, reporter: &Reporter<'_>, metrics: &PoolMetrics) {
    let pods = &term.replica.pods;
    if pods.is_synced() {
        sleep(TICK).await;
    } else if timeout(TICK, pods.synced()).await.is_err() && pods.broken_for() > REPORT_BROKEN_WATCH_AFTER {
        reporter.report(&Blocker::PodWatchBroken, metrics).await;
    }
}

struct Worker<'a> {
    term: &'a Term,
    writers: &'a Writers,
    metrics: &'a PoolMetrics,
    log: LeaseLog,
    pool: Arc<MachineIdNamespace>,
    pods: SharedPods,
    pods_changed: watch::Receiver<()>,
    pools: watch::Receiver<Pools>,
    /// Whether `pool` may be outdated, or from a history that etcd has lost.
    pool_in_doubt: bool,
    store: Store,
    reconciler: Reconciler,
    calls: Calls,
    ticks: Interval,
    /// When the ledger was last read; `None` while it cannot be believed.
    refreshed: Option<Instant>,
    polled: Option<Instant>,
    /// The last report, unless more than its counts may have changed since.
    report: Option<PoolReport>,
    counts_changed: bool,
    /// When that report was made, if the pool then simply served.
    counted: Option<Instant>,
    ticks_unreported: u8,
    /// Whether the last pass wrote something, so that there may be more to decide.
    busy: bool,
    finalizing: bool,
}

impl<'a> Worker<'a> {
    /// A worker for the pool, unless that is gone.
    async fn start(
        term: &'a Term,
        name: &str,
        uid: &str,
        writers: &'a Writers,
        metrics: &'a PoolMetrics,
    ) -> Result<Option<Self>, Error> {
        let replica = &term.replica;
        // The cache could have an older witness.
        let pool = writers.pools.read(name).await?.filter(|pool| pool.metadata.uid.as_deref() == Some(uid));
        let Some(pool) = pool.filter(|pool| pool.has_finalizer() || !pool.is_terminating()) else {
            return Ok(None);
        };
        let pool = Arc::new(writers.pools.set_finalizer(pool, true).await?);
        let Ok(config) = PoolConfig::of(&pool) else { return Ok(None) };
        let witness = pool.status.as_ref().and_then(|status| status.witness.clone());
        let registration = Registration::new(replica.zookeeper.clone(), witness, fastrand::u64(..));
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut worker = Self {
            term,
            writers,
            metrics,
            log: LeaseLog::new(pool.object_ref(&()), writers.events.clone()),
            pods: replica.pods.pool(name),
            pods_changed: replica.pods.subscribe(name),
            pools: replica.pools.subscribe(),
            pool_in_doubt: false,
            store: Store::new(term.session.clone(), &pool.cosid_namespace())?.fenced(term.fence.clone()),
            reconciler: Reconciler::new(replica.cluster.clone(), config, registration, clock::now()),
            calls: Calls::new(replica.clone(), writers.clone()),
            pool,
            ticks,
            refreshed: None,
            polled: None,
            report: None,
            counts_changed: false,
            counted: None,
            ticks_unreported: 0,
            busy: true,
            finalizing: false,
        };
        worker.follow_spares();
        replica.reach.track(name, worker.store.create_parents()).await?;
        worker.refresh().await?;
        Ok(Some(worker))
    }

    async fn step(&mut self) -> Result<(), Error> {
        let ticked = self.wait_for_work().await;
        self.follow_pool(ticked).await?;
        if ticked {
            self.follow_spares();
            self.reconciler.tick(clock::now());
        }
        if self.refreshed.is_none() || (ticked && is_due(self.refreshed, self.refresh_interval())) {
            self.refresh().await?;
        }

        if !self.term.may_act() {
            return Ok(());
        }
        let now = clock::now();
        let writes = {
            let nodes = self.term.replica.nodes.history();
            let mut pods = self.pods.lock();
            let changed = pods.take_changed();
            self.reconciler
                .reconcile(changed, Inputs { ledger: self.store.ledger(), pods: &pods, nodes: &nodes, now })
        };
        self.calls.dispatch(&mut self.reconciler);
        self.busy = self.write(writes, now).await?;

        let config = self.reconciler.config();
        if ticked {
            self.term.replica.nodes.demand(self.reconciler.nodes_to_read(), config.poll_interval());
        }
        if ticked && is_due(self.polled, config.poll_interval()) {
            self.polled = Some(Instant::now());
            self.calls.poll(self.reconciler.stateful_sets_to_read());
            self.writers.events.remind(&self.pods.lock());
        }
        // A report waits for the pass that follows a write, but not through endless churn.
        self.ticks_unreported += u8::from(ticked);
        if self.ticks_unreported > u8::from(self.busy) {
            self.ticks_unreported = 0;
            self.publish();
            self.finalizing = !self.busy && self.with_inputs(Reconciler::may_finalize);
        }
        Ok(())
    }

    /// Returns whether it was a tick that ended the wait.
    async fn wait_for_work(&mut self) -> bool {
        let name = &self.reconciler.config().name;
        // Waking for every pool's status would cost the square of their number.
        let is_newer = |pools: &Pools| {
            pools.is_current
                && pools.readable.get(name).is_some_and(|it| version_of(it) > version_of(&self.pool))
        };
        let pool_changed =
            async { while self.pools.changed().await.is_ok() && !is_newer(&self.pools.borrow()) {} };
        tokio::select! {
            biased;
            _ = self.ticks.tick() => return true,
            answers = self.calls.answers() => answers.into_iter().for_each(|answer| self.take(answer)),
            Ok(()) = self.pods_changed.changed() => self.counts_changed = true,
            () = std::future::ready(()), if self.busy => {}
            () = pool_changed => {}
        }
        false
    }

    fn with_inputs<T>(&self, ask: impl FnOnce(&Reconciler, Inputs) -> T) -> T {
        let nodes = self.term.replica.nodes.history();
        let pods = self.pods.lock();
        ask(
            &self.reconciler,
            Inputs { ledger: self.store.ledger(), pods: &pods, nodes: &nodes, now: clock::now() },
        )
    }

    fn refresh_interval(&self) -> Millis {
        if self.reconciler.waits_for_others() || !self.store.ledger().is_complete() {
            FAST_REFRESH
        } else {
            self.reconciler.config().refresh_interval()
        }
    }

    /// Keeps up with the pool's object, and puts its finalizer back if `kubectl replace` has dropped that.
    async fn follow_pool(&mut self, ticked: bool) -> Result<(), Error> {
        let name = self.pool.name_any();
        if ticked && self.pool_in_doubt {
            let stored = self.writers.pools.read(&name).await?;
            stored.into_iter().for_each(|pool| self.set_pool(Arc::new(pool)));
            self.pool_in_doubt = false;
        }
        if let Some(cached) = self.term.replica.pools.get_current(&name) {
            if version_of(&cached) > version_of(&self.pool) {
                self.set_pool(cached);
            } else if ticked && version_of(&cached) < version_of(&self.pool) {
                // The cache is late, or etcd was restored.
                self.pool_in_doubt = true;
            }
        }
        if !self.pool.has_finalizer() && !self.pool.is_terminating() {
            self.pool_in_doubt = true;
            let restored = self.writers.pools.set_finalizer((*self.pool).clone(), true).await?;
            self.set_pool(Arc::new(restored));
        }
        Ok(())
    }

    fn set_pool(&mut self, pool: Arc<MachineIdNamespace>) {
        if pool.metadata.uid == self.pool.metadata.uid
            && let Ok(config) = PoolConfig::of(&pool)
        {
            self.reconciler.set_config(config, clock::now());
            if pool.metadata.generation != self.pool.metadata.generation {
                self.report = None;
            }
            self.pool = pool;
            self.follow_spares();
        }
    }

    fn follow_spares(&mut self) {
        if self.reconciler.set_stored_spares(self.term.replica.spare_token.stored_spares(&self.pool)) {
            self.report = None;
        }
    }

    async fn refresh(&mut self) -> Result<(), Error> {
        self.refreshed = None;
        self.report = None;
        self.reconciler.resync();
        let (reach, name) = (&self.term.replica.reach, self.pool.name_any());
        reach.track(&name, self.store.refresh()).await?;
        self.log.review(self.store.ledger(), &self.term.replica.cluster);
        self.reconciler.set_used_by_cosid5(reach.track(&name, self.store.used_by_cosid5()).await?);
        self.refreshed = Some(Instant::now());
        Ok(())
    }

    /// Makes the writes, and returns whether any of them took effect.
    async fn write(&mut self, writes: Vec<Write>, now: Millis) -> Result<bool, Error> {
        if writes.is_empty() {
            return Ok(false);
        }
        let requests: Vec<Request> = writes.iter().map(|write| write.request.clone()).collect();
        let refreshed = self.refreshed.take();
        let reads = self.store.reads();
        self.counts_changed = true;
        let outcomes =
            self.term.replica.reach.track(&self.pool.name_any(), self.store.apply(&requests, now)).await?;
        self.refreshed = refreshed;
        for (write, outcome) in writes.iter().zip(&outcomes) {
            if let Some(leases) = outcome {
                self.log.record(write, leases);
            }
        }
        if self.store.reads() != reads {
            self.report = None;
            self.reconciler.resync();
            self.log.review(self.store.ledger(), &self.term.replica.cluster);
        }
        Ok(outcomes.iter().any(Option::is_some))
    }

    fn take(&mut self, answer: Answer) {
        match answer {
            Answer::Pod(result) => self.finish_operation(*result),
            Answer::StatefulSets(Some(sets)) => self.reconciler.set_stateful_sets(sets),
            Answer::Status(Some(witness)) => self.reconciler.set_stored_witness(&witness),
            Answer::Status(None) => self.pool_in_doubt = true,
            Answer::StatefulSets(None) => {}
        }
    }

    fn finish_operation(&mut self, result: OperationResult) {
        let now = clock::now();
        let pod = &result.operation.pod;
        match &result.operation.verb {
            Verb::Grant(grant) if result.ending == Ending::Succeeded => {
                self.log.granted(pod, grant.ids());
                self.term.replica.metrics.observe_grant(now - grant.waiting_since);
            }
            Verb::Delete(condition) if result.ending == Ending::Succeeded => {
                self.log.deleted(pod, &condition.message);
                self.metrics.count_conflict();
            }
            _ => {}
        }
        self.reconciler.finish_operation(&pod.uid, &result.ending, result.read, now);
    }

    fn publish(&mut self) {
        let now = clock::now();
        let mut report = self.current_report();
        report.set_witness(self.reconciler.witness().cloned());
        let status = report.status(&self.pool, self.reconciler.next_spare_list(), now);
        self.metrics.show_status(&status, report.behind_other_gates);
        self.metrics.show_report(&report, now);
        if self.pool.status.as_ref() != Some(&status) {
            self.calls.write_status(self.pool.clone(), status);
        } else if let Some(witness) = &status.witness {
            self.reconciler.set_stored_witness(witness);
        }
        self.report = Some(report);
        self.counts_changed |= self.busy;
    }

    /// Counting takes time for each lease, so a large pool that simply serves does it less often.
    fn current_report(&mut self) -> PoolReport {
        let pause = RECOUNT_AFTER_PER_LEASE
            .mul_f64(self.store.ledger().in_use_count() as f64)
            .min(LONGEST_RECOUNT_PAUSE);
        let is_serving = self.reconciler.serves_every_pod();
        let may_wait = is_serving && self.counted.is_some_and(|at| at.elapsed() < pause);
        if let Some(report) = self.report.take().filter(|_| may_wait || !self.counts_changed) {
            return report;
        }
        self.counts_changed = false;
        self.counted = is_serving.then(Instant::now);
        let name = &self.reconciler.config().name;
        let findings = self.term.audit.borrow().findings.get(name).cloned().unwrap_or_default();
        self.with_inputs(|reconciler, inputs| reconciler.report(inputs, &findings))
    }

    /// Lets a deleted pool go. Its znodes stay: they say when each id was last used, and others may share them.
    async fn finalize(&mut self) -> Result<(), Error> {
        let writer = &self.writers.pools;
        let pool = writer.read(&self.reconciler.config().name).await?;
        let Some(pool) = pool.filter(|pool| pool.metadata.uid == self.pool.metadata.uid) else {
            return Ok(());
        };
        // A witness that outlived the cluster's record would look like lost history to a successor.
        let status = MachineIdNamespaceStatus {
            witness: None,
            spares: None,
            ..pool.status.clone().unwrap_or_default()
        };
        let pool = writer.write_status(&pool, status).await?;
        self.store
            .apply(&[Request::Unregister { cluster: self.term.replica.cluster.clone() }], clock::now())
            .await?;
        writer.set_finalizer(pool, false).await?;
        Ok(())
    }
}

fn version_of(pool: &MachineIdNamespace) -> u64 {
    version_number(pool.metadata.resource_version.as_deref().unwrap_or_default())
}

fn is_due(last: Option<Instant>, every: Millis) -> bool {
    // Ticks come a little early or late, and one that just misses would double the interval.
    last.is_none_or(|last| (last.elapsed() + TICK / 2).as_millis() as Millis >= every)
}
