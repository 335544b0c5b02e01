//! The loop that serves one pool: read, reconcile, write. A slow or broken pool holds up no other.

use std::sync::Arc;
use std::time::Duration;

use kube::Resource;
use tokio::sync::watch;
use tokio::time::{Instant, Interval, MissedTickBehavior, interval, sleep, timeout};

use super::blocked::Reporter;
use super::calls::{Answer, Calls};
use crate::api::{MachineIdNamespace, MachineIdNamespaceStatus};
use crate::clock::{self, Millis};
use crate::controller::metrics::PoolMetrics;
use crate::controller::replica::{Heartbeat, Term};
use crate::controller::writers::{LeaseLog, OperationResult, Writers};
use crate::kubernetes::KubeError;
use crate::model::config::PoolConfig;
use crate::model::node::NodeHistory;
use crate::model::operation::Verb;
use crate::model::pod_cache::SharedPods;
use crate::model::pool_state::Blocker;
use crate::model::reconcile::{Inputs, Reconciler};
use crate::model::request::Request;
use crate::model::status::PoolReport;
use crate::model::write::Write;
use crate::store::{self, Store};

/// How often timers are looked at and the status may change. New pods do not wait for it.
const TICK: Duration = Duration::from_millis(500);
/// How often the ledger is read while pods wait for what others might release.
const FAST_REFRESH: Millis = 1000;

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
        let result = match &mut worker {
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

struct Worker<'a> {
    term: &'a Term,
    writers: &'a Writers,
    metrics: &'a PoolMetrics,
    log: LeaseLog,
    pool: Arc<MachineIdNamespace>,
    pods: SharedPods,
    pods_changed: watch::Receiver<()>,
    nodes: NodeHistory,
    store: Store,
    reconciler: Reconciler,
    calls: Calls,
    ticks: Interval,
    /// When the ledger was last read; `None` while it cannot be believed.
    refreshed: Option<Instant>,
    polled: Option<Instant>,
    /// The last report, unless something has changed since.
    report: Option<PoolReport>,
    ticks_unreported: u8,
    /// Whether the last pass wrote something, so that there may be more to decide.
    busy: bool,
    finalizing: bool,
}

impl<'a> Worker<'a> {
    /// A worker for the pool, unless that is gone or this term cannot decide anything yet.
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
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut worker = Self {
            term,
            writers,
            metrics,
            log: LeaseLog::new(pool.object_ref(&()), writers.events.clone()),
            pods: replica.pods.pool(name),
            pods_changed: replica.pods.subscribe(name),
            nodes: NodeHistory::default(),
            store: Store::new(term.session.clone(), &pool.cosid_namespace())?.fenced(term.fence.clone()),
            reconciler: Reconciler::new(
                replica.cluster.clone(),
                config,
                witness,
                fastrand::u64(..),
                clock::now(),
            ),
            calls: Calls::new(replica.clone(), writers.clone()),
            pool,
            ticks,
            refreshed: None,
            polled: None,
            report: None,
            ticks_unreported: 0,
            busy: true,
            finalizing: false,
        };
        worker.store.create_parents().await?;
        worker.refresh().await?;
        let caught_up = timeout(TICK * 20, term.caught_up.subscribe().wait_for(|done| *done)).await.is_ok();
        Ok(caught_up.then_some(worker))
    }

    async fn step(&mut self) -> Result<(), Error> {
        let ticked = self.wait_for_work().await;
        if ticked {
            self.follow_spec();
            self.reconciler.tick(clock::now());
        }
        if self.refreshed.is_none() || (ticked && is_due(self.refreshed, self.refresh_interval())) {
            self.refresh().await?;
        }

        let now = clock::now();
        let writes = {
            let mut pods = self.pods.lock();
            let changed = pods.take_changed();
            self.reconciler.reconcile(
                changed,
                Inputs { ledger: self.store.ledger(), pods: &pods, nodes: &self.nodes, now },
            )
        };
        self.calls.dispatch(&mut self.reconciler);
        self.busy = self.write(writes, now).await?;

        if ticked && is_due(self.polled, self.reconciler.config().poll_interval()) {
            self.polled = Some(Instant::now());
            self.calls.poll(self.reconciler.nodes_to_read(), self.reconciler.stateful_sets_to_read());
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
        tokio::select! {
            biased;
            _ = self.ticks.tick() => return true,
            answers = self.calls.answers() => answers.into_iter().for_each(|answer| self.take(answer)),
            Ok(()) = self.pods_changed.changed() => self.report = None,
            () = std::future::ready(()), if self.busy => {}
        }
        false
    }

    fn with_inputs<T>(&self, ask: impl FnOnce(&Reconciler, Inputs) -> T) -> T {
        let pods = self.pods.lock();
        ask(
            &self.reconciler,
            Inputs { ledger: self.store.ledger(), pods: &pods, nodes: &self.nodes, now: clock::now() },
        )
    }

    fn refresh_interval(&self) -> Millis {
        if self.reconciler.waits_for_others() || !self.store.ledger().is_complete() {
            FAST_REFRESH
        } else {
            self.reconciler.config().refresh_interval()
        }
    }

    fn follow_spec(&mut self) {
        let known = &self.pool.metadata;
        if let Some(pool) = self.term.replica.pools.get(&self.reconciler.config().name)
            && pool.metadata.uid == known.uid
            && pool.metadata.generation >= known.generation
            && let Ok(config) = PoolConfig::of(&pool)
        {
            self.reconciler.set_config(config, clock::now());
            if pool.metadata.generation != known.generation {
                self.report = None;
            }
            self.pool = pool;
        }
    }

    async fn refresh(&mut self) -> Result<(), Error> {
        self.refreshed = None;
        self.report = None;
        self.reconciler.resync();
        self.store.refresh().await?;
        self.log.review(self.store.ledger(), &self.term.replica.cluster);
        self.reconciler.set_used_by_cosid5(self.store.used_by_cosid5().await?);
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
        self.report = None;
        let outcomes = self.store.apply(&requests, now).await?;
        self.refreshed = refreshed;
        for (write, outcome) in writes.iter().zip(&outcomes) {
            if let Some(leases) = outcome {
                self.log.record(write, leases);
            }
        }
        if self.store.reads() != reads {
            self.reconciler.resync();
            self.log.review(self.store.ledger(), &self.term.replica.cluster);
        }
        Ok(outcomes.iter().any(Option::is_some))
    }

    fn take(&mut self, answer: Answer) {
        match answer {
            Answer::Pod(result) => self.finish_operation(*result),
            Answer::Nodes(Some(snapshot)) => {
                self.nodes.record(&snapshot, self.reconciler.config().poll_interval())
            }
            Answer::StatefulSets(Some(sets)) => self.reconciler.set_stateful_sets(sets),
            Answer::Status(Some(witness)) => self.reconciler.set_stored_witness(&witness),
            Answer::Nodes(None) | Answer::StatefulSets(None) | Answer::Status(None) => {}
        }
    }

    fn finish_operation(&mut self, result: OperationResult) {
        let now = clock::now();
        let pod = &result.operation.pod;
        match &result.operation.verb {
            Verb::Grant(grant) if result.succeeded => {
                self.log.granted(pod, grant.ids());
                self.term.replica.metrics.observe_grant(now - grant.waiting_since);
            }
            Verb::Delete(condition) if result.succeeded => {
                self.log.deleted(pod, &condition.message);
                self.metrics.count_conflict();
            }
            _ => {}
        }
        self.reconciler.finish_operation(&pod.uid, result.succeeded, result.read, now);
    }

    fn publish(&mut self) {
        self.follow_spec();
        let now = clock::now();
        let report = self.report.take().unwrap_or_else(|| self.with_inputs(Reconciler::report));
        self.metrics.show_report(&report, now);
        let status = report.status(&self.pool, now);
        self.metrics.show_status(&status);
        if self.pool.status.as_ref() != Some(&status) {
            self.calls.write_status(self.pool.clone(), status);
        } else if let Some(witness) = &status.witness {
            self.reconciler.set_stored_witness(witness);
        }
        self.report = Some(report).filter(|_| !self.busy);
    }

    /// Lets a deleted pool go. Its znodes stay: they say when each id was last used, and others may share them.
    async fn finalize(&mut self) -> Result<(), Error> {
        let writer = &self.writers.pools;
        let pool = writer.read(&self.reconciler.config().name).await?;
        let Some(pool) = pool.filter(|pool| pool.metadata.uid == self.pool.metadata.uid) else {
            return Ok(());
        };
        // A witness that outlived the cluster's record would look like lost history to a successor.
        let status = MachineIdNamespaceStatus { witness: None, ..pool.status.clone().unwrap_or_default() };
        let pool = writer.write_status(&pool, status).await?;
        self.store
            .apply(&[Request::Unregister { cluster: self.term.replica.cluster.clone() }], clock::now())
            .await?;
        writer.set_finalizer(pool, false).await?;
        Ok(())
    }
}

fn is_due(last: Option<Instant>, every: Millis) -> bool {
    // Ticks come a little early or late, and one that just misses would double the interval.
    last.is_none_or(|last| (last.elapsed() + TICK / 2).as_millis() as Millis >= every)
}
