//! Saying why a pool is not served, on the pool and on its waiting pods.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::Replica;
use crate::controller::apply::{Events, PodWriter, PoolWriter, explained};
use crate::controller::decide::{Action, not_ready};
use crate::controller::gather::{Entry, Standpoint};
use crate::controller::metrics::PoolMetrics;
use crate::lease::{Millis, server_time};

const PODS_AT_ONCE: usize = 4;
const PODS_PER_ROUND: usize = 16;
/// Longer than a StatefulSet's pod usually waits for its predecessor's id.
const LONG_WAIT: Millis = 15_000;
/// A replica that alone is cut off must not fight the active one over the status.
const REPEAT_OUTAGE_AFTER: Duration = Duration::from_secs(60);

pub(super) struct Explainer {
    replica: Arc<Replica>,
    name: String,
    pub pool: PoolWriter,
    pub pods: PodWriter,
}

impl Explainer {
    pub fn new(replica: &Arc<Replica>, name: &str) -> Self {
        let events = Events::new(replica.client.clone(), &replica.name);
        Self {
            replica: replica.clone(),
            name: name.to_owned(),
            pool: PoolWriter::new(replica.client.clone(), events.clone()),
            pods: PodWriter { client: replica.client.clone(), events },
        }
    }

    pub async fn explain(&self, why: &Standpoint, metrics: Option<&PoolMetrics>) {
        self.tell_pool(why, metrics).await;
        self.tell_pods(why, |_| true).await;
        self.remind();
    }

    /// Sees to it that each pod that has waited for a while has an Event.
    pub fn remind(&self) {
        let (shelf, cutoff) = (self.replica.index.shelf(&self.name), server_time() - LONG_WAIT);
        let roster = shelf.roster.lock();
        self.pods.events.remind(roster.waiting().filter(|entry| entry.seen < cutoff).map(|entry| &entry.pod));
    }

    /// Returns whether the pool's status now says `why`.
    async fn tell_pool(&self, why: &Standpoint, metrics: Option<&PoolMetrics>) -> bool {
        let Some(pool) = self.replica.pool(&self.name) else { return false };
        let waiting = self.replica.index.shelf(&self.name).roster.lock().waiting().count();
        let status = explained(&pool, why, waiting, server_time());
        metrics.inspect(|metrics| metrics.show_status(&status));
        pool.status.as_ref() == Some(&status)
            || self.pool.write_status(&pool, status).await.inspect_err(|error| error.log()).is_ok()
    }

    async fn tell_pods(&self, why: &Standpoint, concerned: impl Fn(&Entry) -> bool) {
        let (standpoint, shelf) = (not_ready(&self.name, why), self.replica.index.shelf(&self.name));
        let tell = |entry: &Entry| Action::tell(&entry.pod, &standpoint).filter(|_| concerned(entry));
        let actions: Vec<Action> =
            shelf.roster.lock().waiting().filter_map(tell).take(PODS_PER_ROUND).collect();
        let calls = futures::stream::iter(actions);
        calls.for_each_concurrent(PODS_AT_ONCE, async |action| drop(self.pods.perform(action).await)).await;
    }

    /// Lets a pool go that is deleted and has no leases, because it is not served.
    pub async fn let_go(&self) {
        if let Some(pool) =
            self.replica.pool(&self.name).filter(|pool| pool.metadata.deletion_timestamp.is_some())
            && let Err(error) = self.pool.set_finalizer((*pool).clone(), false).await
        {
            error.log();
        }
    }
}

pub(super) fn unavailable(cause: &str) -> Standpoint {
    Standpoint::no(
        "ZooKeeperUnavailable",
        format!("No id is handed out, and running pods keep theirs: {cause}"),
    )
}

/// Without ZooKeeper no replica is active, so each one that cannot reach it says so. For ever.
pub async fn explain_outage(replica: Arc<Replica>, outage: watch::Receiver<Option<String>>) {
    let mut explainers: BTreeMap<String, (Explainer, Option<Instant>)> = BTreeMap::new();
    loop {
        sleep(Duration::from_millis(500)).await;
        if outage.borrow().is_none() {
            explainers.clear();
            continue;
        }
        let names: Vec<String> =
            replica.pools.borrow().iter().flat_map(|pools| pools.keys().cloned()).collect();
        for name in names {
            let Some(why) = outage.borrow().as_deref().map(unavailable) else { break };
            let (explainer, told_at) =
                explainers.entry(name.clone()).or_insert_with(|| (Explainer::new(&replica, &name), None));
            let ready =
                replica.pool(&name).and_then(|pool| pool.status.as_ref()?.conditions.first().cloned());
            if told_at.is_none_or(|at| at.elapsed() > REPEAT_OUTAGE_AFTER) {
                *told_at = explainer.tell_pool(&why, None).await.then(Instant::now);
            } else if let Some(ready) = ready.filter(|ready| ready.reason == why.reason) {
                // Each replica has its own words for the cause. Only the figures are kept current.
                explainer.tell_pool(&Standpoint::no(&ready.reason, ready.message), None).await;
            }
            // An active replica would have answered these pods by now.
            let unanswered = |entry: &Entry| entry.pod.told.is_none() && entry.seen < server_time() - 2000;
            explainer.tell_pods(&why, unanswered).await;
        }
    }
}
