//! The last line of defence: the active replica audits every pool from a fresh list of pods and a
//! fresh read of ZooKeeper, so that a fault in its own bookkeeping cannot last.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use kube::Client;
use tokio::time::{Instant, sleep};

use super::replica::Term;
use crate::api::MachineIdNamespace;
use crate::clock;
use crate::kubernetes::{KubeError, read_pod};
use crate::lease::{Ledger, Name};
use crate::model::audit::Suspicions;
use crate::model::config::PoolConfig;
use crate::model::observations::Snapshot;
use crate::model::pod::{Pod, PodRef};
use crate::model::pool_state::blocked_by_spec;
use crate::store::Store;

const SHORTEST_INTERVAL: Duration = Duration::from_secs(15);
const LONGEST_INTERVAL: Duration = Duration::from_secs(300);
/// Time for a change under way to finish, or for a repair to work.
const BETWEEN_LOOKS: Duration = Duration::from_secs(5);
const PARALLEL_READS: usize = 16;

/// One look at a pool. `listed` must have been taken before `ledger` was read: a pod that has an id
/// had its lease before.
pub async fn snapshot(
    client: &Client,
    cluster: Name,
    config: PoolConfig,
    listed: Vec<Pod>,
    ledger: Ledger,
) -> Result<Snapshot, KubeError> {
    let mut snapshot = Snapshot::new(cluster, config, ledger, listed, clock::now());
    // A list by label does not prove that a pod is gone.
    let records = snapshot.ledger.holders().filter_map(|holder| holder.record_in(&snapshot.cluster));
    let unlisted: BTreeMap<Name, PodRef> = records
        .filter(|record| snapshot.pods.get(&record.uid).is_none())
        .map(|record| (record.uid.as_str().into(), record.into()))
        .collect();
    let read = |(uid, pod): (Name, PodRef)| {
        let client = client.clone();
        async move { read_pod(client, &pod).await.map(|read| (uid, read)) }
    };
    snapshot.reads.pods =
        stream::iter(unlisted).map(read).buffer_unordered(PARALLEL_READS).try_collect().await?;
    Ok(snapshot)
}

/// Audits all pools once in the shortest `expireAfter` among them, for ever.
pub(super) async fn run(term: &Term) -> Infallible {
    let mut last = Instant::now();
    loop {
        sleep(BETWEEN_LOOKS).await;
        let pools = served_pools(term);
        let shortest =
            pools.iter().filter_map(|pool| pool.spec.timings().ok()).map(|it| it.expire_after).min();
        if shortest
            .is_some_and(|shortest| last.elapsed() >= shortest.clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL))
        {
            if let Err(error) = audit(term, pools).await {
                tracing::warn!("cannot audit the pools: {error}");
            }
            last = Instant::now();
        }
    }
}

fn served_pools(term: &Term) -> Vec<Arc<MachineIdNamespace>> {
    let pools = term.replica.pools.subscribe().borrow().readable.clone();
    let blocked = blocked_by_spec(&pools);
    pools.into_iter().filter(|(name, _)| !blocked.contains_key(name)).map(|(_, pool)| pool).collect()
}

async fn audit(term: &Term, pools: Vec<Arc<MachineIdNamespace>>) -> anyhow::Result<()> {
    let mut suspected = look(term, &pools).await?;
    look_again(term, &pools, &mut suspected).await?;
    // The workers of those pools forget what they know and start from ZooKeeper and the pods again.
    term.audit.send_modify(|audit| audit.to_rebuild.extend(suspected.keys().cloned()));
    look_again(term, &pools, &mut suspected).await?;

    let mut findings = BTreeMap::new();
    for (pool, suspicions) in suspected {
        let messages: Vec<String> =
            suspicions.into_findings(&pool).into_iter().map(|finding| finding.message).collect();
        tracing::error!(
            pool,
            "the audit found what the operator could not mend: {}",
            crate::text::some_of(&messages)
        );
        findings.insert(pool, messages);
    }
    term.audit.send_modify(|audit| audit.findings = findings);
    Ok(())
}

async fn look_again(
    term: &Term,
    pools: &[Arc<MachineIdNamespace>],
    suspected: &mut BTreeMap<String, Suspicions>,
) -> anyhow::Result<()> {
    if !suspected.is_empty() {
        sleep(BETWEEN_LOOKS).await;
        let later = look(term, pools).await?;
        suspected.retain(|pool, suspicions| {
            suspicions.confirm(later.get(pool).unwrap_or(&Suspicions::default()));
            !suspicions.is_empty()
        });
    }
    Ok(())
}

/// By pool, where the pods and ZooKeeper disagree. One list serves all pools, and checks the cache too.
async fn look(
    term: &Term,
    pools: &[Arc<MachineIdNamespace>],
) -> anyhow::Result<BTreeMap<String, Suspicions>> {
    let replica = &term.replica;
    let mut listed: BTreeMap<String, Vec<Pod>> = BTreeMap::new();
    replica.pods.verify(|pool, pod| listed.entry(pool.to_owned()).or_default().push(pod.clone())).await?;
    let mut suspected = BTreeMap::new();
    for pool in pools {
        let config = PoolConfig::of(pool)?;
        let mut store = Store::new(term.session.clone(), &pool.cosid_namespace())?;
        store.refresh().await?;
        let pods = listed.remove(&config.name).unwrap_or_default();
        let snapshot =
            snapshot(&replica.client, replica.cluster.clone(), config, pods, store.into_ledger()).await?;
        let suspicions = Suspicions::of(&snapshot.observe()).about_pods();
        if !suspicions.is_empty() {
            suspected.insert(snapshot.config.name, suspicions);
        }
    }
    Ok(suspected)
}
