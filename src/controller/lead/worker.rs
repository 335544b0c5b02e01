//! The loop that serves one pool: gather, decide, apply. A slow or broken pool holds up no other.

use std::sync::Arc;
use std::time::Duration;

use kube::Resource;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep};

use super::calls::{Answer, Calls};
use super::explain::{Explainer, unavailable};
use super::term::{Pulse, Term};
use crate::api::{MachineIdNamespace, MachineIdNamespaceStatus};
use crate::controller::apply::{Journal, status};
use crate::controller::decide::{Change, Deed, Report, Steward};
use crate::controller::error::KubeError;
use crate::controller::gather::{Rules, Shelf, Standpoint, has_finalizer};
use crate::controller::metrics::PoolMetrics;
use crate::lease::{self, Millis, Request, Store, server_time};

/// How often timers are looked at and the status may change. New pods do not wait for it.
const TICK: Duration = Duration::from_millis(500);
/// How often the ledger is read while pods wait for what others might release.
const EAGER_REFRESH: Millis = 1000;

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Store(#[from] lease::Error),
    #[error(transparent)]
    Kube(#[from] KubeError),
}

/// Serves the pool with this name and UID until the task is ended.
pub(super) async fn serve(term: &Arc<Term>, name: &str, uid: &str, pulse: &Pulse) {
    let (writers, metrics) = (Explainer::new(&term.replica, name), term.replica.metrics.of_pool(name));
    let mut worker = None;
    let mut failures = 0;
    loop {
        pulse.beat();
        let result = match &mut worker {
            None => Worker::start(term, name, uid, &writers, &metrics).await.map(|started| worker = started),
            Some(worker) if worker.retired => worker.retire().await,
            Some(worker) => worker.step().await,
        };
        let error = match result {
            Ok(()) if worker.as_ref().is_some_and(|worker| !worker.retired) => {
                failures = 0;
                continue;
            }
            Ok(()) => {
                sleep(TICK).await;
                continue;
            }
            Err(error) => error,
        };
        failures += 1;
        match &error {
            Error::Kube(error) => error.log(),
            Error::Store(error) => tracing::warn!(pool = name, "{error}"),
        }
        if let Error::Store(
            lease::Error::ZooKeeper(_) | lease::Error::Contended { .. } | lease::Error::BadName { .. },
        ) = error
            && failures > 1
        {
            writers.explain(&unavailable(&error.to_string()), Some(&metrics)).await;
        }
        sleep(TICK * failures.min(10) / 5).await;
    }
}

struct Worker<'a> {
    term: &'a Term,
    writers: &'a Explainer,
    metrics: &'a PoolMetrics,
    journal: Journal,
    pool: Arc<MachineIdNamespace>,
    shelf: Arc<Shelf>,
    store: Store,
    steward: Steward,
    calls: Calls,
    ticks: tokio::time::Interval,
    /// When the ledger was last read; `None` while it cannot be believed.
    refreshed: Option<Instant>,
    surveyed: Option<Instant>,
    /// The last report, unless something has changed since.
    report: Option<Report>,
    ticks_unreported: u8,
    /// Whether there may be more to decide without any news.
    busy: bool,
    retired: bool,
}

impl<'a> Worker<'a> {
    /// A worker for the pool, unless that is gone or this term cannot decide anything yet.
    async fn start(
        term: &'a Arc<Term>,
        name: &str,
        uid: &str,
        writers: &'a Explainer,
        metrics: &'a PoolMetrics,
    ) -> Result<Option<Self>, Error> {
        // The cache could have an older witness.
        let pool = writers.pool.read(name).await?.filter(|pool| pool.metadata.uid.as_deref() == Some(uid));
        let Some(pool) =
            pool.filter(|pool| has_finalizer(pool) || pool.metadata.deletion_timestamp.is_none())
        else {
            return Ok(None);
        };
        let pool = Arc::new(writers.pool.set_finalizer(pool, true).await?);
        let Ok(rules) = Rules::of(&pool) else { return Ok(None) };
        let witness = pool.status.as_ref().and_then(|status| status.witness.clone());
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut worker = Self {
            term,
            writers,
            metrics,
            journal: Journal::new(pool.object_ref(&()), writers.pods.events.clone()),
            shelf: term.replica.index.shelf(name),
            store: Store::new(term.session.clone(), &pool.cosid_namespace())?.fenced(term.fence.clone()),
            steward: Steward::new(
                term.replica.cluster.clone(),
                rules,
                witness,
                fastrand::u64(..),
                server_time(),
            ),
            calls: Calls::new(term.clone(), writers.pods.clone()),
            pool,
            ticks,
            refreshed: None,
            surveyed: None,
            report: None,
            ticks_unreported: 0,
            busy: true,
            retired: false,
        };
        worker.store.create_parents().await?;
        worker.refresh().await?;
        let caught_up =
            tokio::time::timeout(TICK * 20, term.caught_up.subscribe().wait_for(|done| *done)).await.is_ok();
        Ok(caught_up.then_some(worker))
    }

    async fn step(&mut self) -> Result<(), Error> {
        let ticked = tokio::select! {
            biased;
            _ = self.ticks.tick() => true,
            answers = self.calls.answers() => {
                answers.into_iter().for_each(|answer| self.take(answer));
                false
            }
            () = self.shelf.changed.notified() => {
                self.report = None;
                false
            }
            () = std::future::ready(()), if self.busy => false,
        };
        if ticked {
            self.follow_spec();
            self.steward.tick(server_time());
        }
        let every = if self.steward.is_eager() || !self.store.ledger().is_complete() {
            EAGER_REFRESH
        } else {
            self.steward.rules().refresh_every()
        };
        if self.refreshed.is_none() || (ticked && is_due(self.refreshed, every)) {
            self.refresh().await?;
        }

        let now = server_time();
        let changes = self.steward.decide(&mut self.shelf.roster.lock(), self.store.ledger(), now);
        self.calls.dispatch(&mut self.steward);
        self.busy = self.write(changes, now).await?;

        if ticked && is_due(self.surveyed, self.steward.rules().survey_every()) {
            self.surveyed = Some(Instant::now());
            self.calls.survey(self.steward.survey());
            self.writers.remind();
        }
        // A report waits for the decision that follows a write, but not through endless churn.
        self.ticks_unreported += u8::from(ticked);
        if self.ticks_unreported > u8::from(self.busy) {
            self.ticks_unreported = 0;
            self.publish();
            if !self.busy && self.steward.is_finished(&self.shelf.roster.lock(), self.store.ledger()) {
                self.retire().await?;
            }
        }
        Ok(())
    }

    fn follow_spec(&mut self) {
        let known = &self.pool.metadata;
        let cached = self.term.replica.pool(&self.steward.rules().pool);
        if let Some(pool) = cached
            .filter(|pool| pool.metadata.uid == known.uid && pool.metadata.generation >= known.generation)
            && let Ok(rules) = Rules::of(&pool)
        {
            self.steward.set_rules(rules, server_time());
            if pool.metadata.generation != known.generation {
                self.report = None;
            }
            self.pool = pool;
        }
    }

    async fn refresh(&mut self) -> Result<(), Error> {
        (self.refreshed, self.report) = (None, None);
        self.steward.ledger_was_read();
        self.store.refresh().await?;
        self.journal.review(self.store.ledger(), &self.term.replica.cluster);
        let path = self.store.ledger().layout().cosid5();
        self.steward.set_obstacle(self.store.used_by_cosid5().await?.then(|| {
            let cause =
                format!("CosId 5 keeps leases in {path} and cannot see this pool's, so ids would collide.");
            Standpoint::no(
                "UsedByCosId5",
                format!("{cause} Use another cosidNamespace, or retire those clients and delete that znode."),
            )
        }));
        self.refreshed = Some(Instant::now());
        Ok(())
    }

    /// Makes the changes, and returns whether any of them took effect.
    async fn write(&mut self, changes: Vec<Change>, now: Millis) -> Result<bool, Error> {
        if changes.is_empty() {
            return Ok(false);
        }
        let (requests, news): (Vec<_>, Vec<_>) =
            changes.into_iter().map(|change| (change.request, change.news)).unzip();
        let (refreshed, readings) = (self.refreshed.take(), self.store.ledger().readings());
        self.report = None;
        let outcomes = self.store.apply(&requests, now).await?;
        self.refreshed = refreshed;
        for (news, leases) in
            news.iter().zip(&outcomes).filter_map(|(news, outcome)| news.as_ref().zip(outcome.as_ref()))
        {
            self.journal.record(news, leases);
        }
        if self.store.ledger().readings() != readings {
            self.steward.ledger_was_read();
            self.journal.review(self.store.ledger(), &self.term.replica.cluster);
        }
        Ok(outcomes.iter().any(Option::is_some))
    }

    fn take(&mut self, answer: Answer) {
        let now = server_time();
        match answer {
            Answer::Pod(done) => {
                let pod = &done.action.pod;
                match &done.action.deed {
                    Deed::Grant(grant) if done.succeeded => {
                        self.journal.granted(pod, &grant.ids);
                        self.term
                            .replica
                            .metrics
                            .time_to_lease
                            .observe((now - grant.waiting_since).max(0) as f64 / 1000.0);
                    }
                    Deed::Evict(why) if done.succeeded => {
                        self.journal.evicted(pod, &why.message);
                        self.metrics.count_conflict();
                    }
                    _ => {}
                }
                self.steward.finished(&pod.uid, done.succeeded, done.reading, now);
            }
            Answer::Nodes(census) => census.into_iter().for_each(|census| self.steward.saw_nodes(census)),
            Answer::Sets(sets) => sets.into_iter().for_each(|sets| self.steward.saw_sets(sets)),
            Answer::Status(witness) => witness.iter().for_each(|witness| self.steward.witnessed(witness)),
        }
    }

    fn publish(&mut self) {
        self.follow_spec();
        let now = server_time();
        let report = self
            .report
            .take()
            .unwrap_or_else(|| self.steward.report(&self.shelf.roster.lock(), self.store.ledger(), now));
        self.metrics.show_report(&report, now);
        let status = status(&self.pool, report.clone(), now);
        self.metrics.show_status(&status);
        if self.pool.status.as_ref() != Some(&status) {
            self.calls.write_status(&self.writers.pool, self.pool.clone(), status);
        } else if let Some(witness) = &status.witness {
            self.steward.witnessed(witness);
        }
        self.report = Some(report).filter(|_| !self.busy);
    }

    /// Lets a deleted pool go. Its znodes stay: they hold the watermarks, and others may share them.
    async fn retire(&mut self) -> Result<(), Error> {
        self.retired = true;
        let (writer, name) = (&self.writers.pool, self.steward.rules().pool.clone());
        let Some(pool) = writer.read(&name).await?.filter(|pool| pool.metadata.uid == self.pool.metadata.uid)
        else {
            return Ok(());
        };
        // A witness that outlived the cluster's node would look like lost history to a successor.
        let status = MachineIdNamespaceStatus { witness: None, ..pool.status.clone().unwrap_or_default() };
        let pool = writer.write_status(&pool, status).await?;
        self.store
            .apply(&[Request::Dismiss { cluster: self.term.replica.cluster.clone() }], server_time())
            .await?;
        writer.set_finalizer(pool, false).await?;
        Ok(())
    }
}

fn is_due(last: Option<Instant>, every: Millis) -> bool {
    // Ticks come a little early or late, and one that just misses would double the interval.
    last.is_none_or(|last| (last.elapsed() + TICK / 2).as_millis() as Millis >= every)
}
