//! Saying why a pool is not served, on the pool and on its waiting pods.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::time::{Instant, sleep, timeout};

use crate::api::{ConditionType, MachineIdNamespaceStatus};
use crate::clock::{self, Millis};
use crate::controller::metrics::PoolMetrics;
use crate::controller::replica::{Heartbeat, Replica};
use crate::controller::writers::Writers;
use crate::kubernetes::KubeError;
use crate::model::config::PoolConfig;
use crate::model::operation::PodOperation;
use crate::model::pool_pods::CachedPod;
use crate::model::pool_state::Blocker;
use crate::model::status::blocked_status;

const INTERVAL: Duration = Duration::from_millis(500);
const LONGEST_ROUND: Duration = Duration::from_secs(2);
const PODS_PER_ROUND: usize = 16;
/// An active replica would have answered a pod by now.
const UNANSWERED_AFTER: Millis = 2000;
/// A replica that alone is cut off must not fight the active one over the status.
const REPEAT_OUTAGE_AFTER: Duration = Duration::from_secs(60);

/// Reports why a pool has no worker, until the task is ended.
pub async fn report_blocked(replica: &Replica, name: &str, blocker: &Blocker, heartbeat: &Heartbeat) {
    let reporter = Reporter::new(replica, name);
    let metrics = replica.metrics.of_pool(name);
    loop {
        heartbeat.beat();
        sleep(INTERVAL).await;
        // A pool that its spec blocks has no leases, so nothing keeps it from going.
        if let Some(pool) = replica.pools.get(name).filter(|pool| pool.is_terminating())
            && *blocker != Blocker::InternalError
        {
            reporter
                .writers
                .pools
                .set_finalizer((*pool).clone(), false)
                .await
                .inspect_err(KubeError::log)
                .ok();
        }
        reporter.report(blocker, &metrics).await;
    }
}

/// Without an election no replica is active, so each one that cannot take part says why. For ever.
pub async fn report_while_out_of_election(replica: Arc<Replica>) -> Infallible {
    let mut reporters: BTreeMap<String, Reporter> = BTreeMap::new();
    loop {
        sleep(INTERVAL).await;
        let names: Vec<String> = replica.pools.subscribe().borrow().readable.keys().cloned().collect();
        for name in names {
            if replica.blocker.borrow().is_none() {
                reporters.clear();
                break;
            }
            let reporter = reporters.entry(name.clone()).or_insert_with(|| Reporter::new(&replica, &name));
            reporter.keep_nodes_in_view();
        }
        let blocker = replica.blocker.borrow().clone();
        if let Some(blocker) = &blocker {
            reporters.retain(|name, _| replica.pools.get(name).is_some());
            let mut reports: FuturesUnordered<_> =
                reporters.values_mut().map(|it| it.report_outage(blocker)).collect();
            while reports.next().await.is_some() {}
        }
    }
}

pub(super) struct Reporter<'a> {
    replica: &'a Replica,
    name: String,
    pub writers: Writers,
    outage_written: Option<Instant>,
}

impl<'a> Reporter<'a> {
    pub fn new(replica: &'a Replica, name: &str) -> Self {
        let writers = Writers::new(replica.client.clone(), &replica.name);
        Self { replica, name: name.to_owned(), writers, outage_written: None }
    }

    pub async fn report(&self, blocker: &Blocker, metrics: &PoolMetrics) {
        self.write_status(blocker, |status| metrics.show_status(status, 0)).await;
        self.set_conditions(blocker, |_| true).await;
        self.writers.events.remind(&self.replica.pods.pool(&self.name).lock());
    }

    /// The time in which no quarantine can be recorded counts towards it all the same.
    fn keep_nodes_in_view(&self) {
        let Some(Ok(config)) = self.replica.pools.get(&self.name).map(|pool| PoolConfig::of(&pool)) else {
            return;
        };
        let scope = self.replica.pods.pool(&self.name).lock().nodes_of_unproven_ends();
        self.replica.nodes.demand(scope, config.poll_interval());
    }

    async fn report_outage(&mut self, blocker: &Blocker) {
        let ready = self.replica.pools.get(&self.name).and_then(|pool| {
            let ready = pool.status.as_ref()?.condition(ConditionType::Ready)?;
            (ready.reason.parse() == Ok(blocker.condition().reason)).then(|| ready.clone())
        });
        if self.outage_written.is_none_or(|at| at.elapsed() > REPEAT_OUTAGE_AFTER) {
            self.outage_written = self.write_status(blocker, |_| {}).await.then(Instant::now);
        } else if let Some(ready) = ready {
            // Each replica has its own words for the cause. Only the counts are kept current.
            self.write_status(blocker, |status| status.conditions[0].message = ready.message).await;
        }
        let cutoff = clock::now() - UNANSWERED_AFTER;
        self.set_conditions(blocker, |cached| cached.pod.condition.is_none() && cached.first_seen < cutoff)
            .await;
    }

    /// Returns whether the pool's status now shows `blocker`.
    async fn write_status(
        &self,
        blocker: &Blocker,
        before_writing: impl FnOnce(&mut MachineIdNamespaceStatus),
    ) -> bool {
        let Some(pool) = self.replica.pools.get(&self.name) else { return false };
        let waiting = self.replica.pods.pool(&self.name).lock().waiting().count();
        let mut status = blocked_status(&pool, blocker, waiting, clock::now());
        before_writing(&mut status);
        pool.status.as_ref() == Some(&status)
            || self.writers.pools.write_status(&pool, status).await.inspect_err(KubeError::log).is_ok()
    }

    async fn set_conditions(&self, blocker: &Blocker, is_concerned: impl Fn(&CachedPod) -> bool) {
        let condition = blocker.pod_condition(&self.name);
        let operations: Vec<PodOperation> = {
            let pods = self.replica.pods.pool(&self.name);
            let pods = pods.lock();
            let concerned = pods.waiting().filter(|cached| is_concerned(cached));
            let untold = concerned.filter(|cached| cached.pod.condition.as_ref() != Some(&condition));
            // Always taking the first would starve the others while writes to those hang.
            let chosen = fastrand::choose_multiple(untold, PODS_PER_ROUND);
            chosen
                .into_iter()
                .filter_map(|cached| PodOperation::set_condition(&cached.pod, &condition))
                .collect()
        };
        let perform = async |operation| _ = self.writers.pods.perform(operation).await;
        timeout(LONGEST_ROUND, futures::stream::iter(operations).for_each_concurrent(None, perform))
            .await
            .ok();
    }
}
