//! The loop that gives one pool's spare ids to pods.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use crate::api::{MachineIdNamespace, SpareList};
use crate::clock;
use crate::controller::replica::Replica;
use crate::controller::writers::{LeaseLog, OperationResult, Writers};
use crate::kubernetes::KubeError;
use crate::lease::Name;
use crate::model::config::PoolConfig;
use crate::model::operation::Verb;
use crate::model::pod_cache::version_number;
use crate::model::spares::take::{self, Need};
use crate::model::spares::validity::RollbackCheck;
use crate::model::status::with_taken_spares;
use crate::model::work_queue::{Ending, WorkQueue};

const TICK: Duration = Duration::from_millis(250);

/// Keeps a task for each pool that has a spare list, for ever.
pub async fn serve_all_pools(replica: Arc<Replica>) -> Infallible {
    let mut tasks: BTreeMap<String, AbortOnDropHandle<()>> = BTreeMap::new();
    loop {
        let pools = replica.pools.subscribe().borrow().readable.clone();
        tasks.retain(|name, task| pools.contains_key(name) && !task.is_finished());
        let has_list =
            |pool: &MachineIdNamespace| pool.status.as_ref().is_some_and(|status| status.spares.is_some());
        for (name, pool) in pools.into_iter().filter(|(_, pool)| has_list(pool)) {
            tasks
                .entry(name)
                .or_insert_with(|| AbortOnDropHandle::new(tokio::spawn(serve(replica.clone(), pool))));
        }
        sleep(TICK).await;
    }
}

struct Server {
    replica: Arc<Replica>,
    name: String,
    writers: Writers,
    /// The newest version of the pool that this task has seen.
    pool: Arc<MachineIdNamespace>,
    /// Whether `pool` must be read before it is used.
    pool_in_doubt: bool,
    rollback: RollbackCheck,
    work: WorkQueue,
    calls: JoinSet<OperationResult>,
}

async fn serve(replica: Arc<Replica>, pool: Arc<MachineIdNamespace>) {
    let name = pool.name_any();
    let metrics = replica.metrics.of_spares(&name);
    let mut pods_changed = replica.pods.subscribe(&name);
    let mut server = Server {
        writers: Writers::new(replica.client.clone(), &replica.name),
        replica,
        name,
        pool,
        pool_in_doubt: false,
        rollback: RollbackCheck::default(),
        work: WorkQueue::default(),
        calls: JoinSet::new(),
    };
    loop {
        let is_needed = match server.step().await {
            Ok(is_needed) => is_needed,
            Err(error) => {
                server.pool_in_doubt = true;
                if error.is_race() {
                    continue;
                }
                error.log();
                false
            }
        };
        metrics.show(server.replica.spare_token.stored_spares(&server.pool).valid());
        tokio::select! {
            Some(Ok(result)) = server.calls.join_next() => server.finish(result),
            Ok(()) = pods_changed.changed(), if is_needed => {}
            () = sleep(TICK) => {}
        }
    }
}

impl Server {
    /// Returns whether spare ids are being handed out.
    async fn step(&mut self) -> Result<bool, KubeError> {
        self.follow_pool().await?;
        let replica = self.replica.clone();
        let pool = self.pool.clone();
        let Some(status) = &pool.status else { return Ok(false) };
        let Some(need) = Need::of(replica.reach.of(&self.name), status).filter(|_| replica.pods.is_synced())
        else {
            self.want(None);
            return Ok(false);
        };
        let stored = replica.spare_token.stored_spares(&pool);
        let (Some(list), Ok(config)) = (stored.valid(), PoolConfig::of(&pool)) else { return Ok(false) };
        let marked = take::mark(list, need, &config, &replica.pods.pool(&self.name).lock(), clock::now());
        if let Some(marked) = &marked {
            let written =
                self.writers.pools.write_status(&pool, with_taken_spares(status, marked.clone())).await?;
            self.pool = Arc::new(written);
            self.rollback.is_outdated(marked);
        }
        self.want(Some(marked.as_ref().unwrap_or(list)));
        for operation in self.work.start() {
            let (replica, writer) = (replica.clone(), self.writers.pods.clone());
            self.calls.spawn(async move {
                replica.limiter.run(operation.priority(), writer.perform(operation)).await
            });
        }
        Ok(true)
    }

    /// Keeps up with the pool, and voids the lists if this one has gone back.
    async fn follow_pool(&mut self) -> Result<(), KubeError> {
        let version =
            |pool: &MachineIdNamespace| version_number(&pool.resource_version().unwrap_or_default());
        if let Some(cached) = self.replica.pools.get_current(&self.name) {
            self.pool_in_doubt |= self.is_outdated(&cached);
            if version(&cached) > version(&self.pool) {
                self.pool = cached;
            }
        }
        if self.pool_in_doubt
            && let Some(stored) = self.writers.pools.read(&self.name).await?
        {
            if self.is_outdated(&stored) && self.replica.spare_token.stored_spares(&stored).valid().is_some()
            {
                self.replica.spare_token.void().await?;
            }
            self.pool = Arc::new(stored);
        }
        self.pool_in_doubt = false;
        Ok(())
    }

    fn is_outdated(&mut self, pool: &MachineIdNamespace) -> bool {
        let stored = self.replica.spare_token.stored_spares(pool);
        stored.valid().is_some_and(|list| self.rollback.is_outdated(list))
    }

    /// Sets the operation for each pod that has taken ids from `list`, and drops all others.
    fn want(&mut self, list: Option<&SpareList>) {
        let takers = list.iter().flat_map(|list| &list.taken).map(|taken| Name::from(taken.uid.as_str()));
        let uids: BTreeSet<Name> = takers.chain(self.work.uids()).collect();
        if uids.is_empty() {
            return;
        }
        let pods = self.replica.pods.pool(&self.name);
        let pods = pods.lock();
        for uid in uids {
            let operation = list.and_then(|list| take::operation(&uid, list, &self.name, &pods));
            self.work.set(&uid, operation, clock::now());
        }
    }

    fn finish(&mut self, result: OperationResult) {
        let now = clock::now();
        let pod = &result.operation.pod;
        if let (Verb::Grant(grant), Ending::Succeeded) = (&result.operation.verb, &result.ending) {
            LeaseLog::spares_granted(&self.name, pod, grant.ids());
            self.replica.metrics.observe_grant(now - grant.waiting_since);
        }
        self.work.finish(&pod.uid, &result.ending, now);
    }
}
