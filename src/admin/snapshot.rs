//! Gathers what Kubernetes and ZooKeeper know of a pool.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use futures::{StreamExt, TryStreamExt, stream};
use kube::ResourceExt;

use super::Admin;
use crate::api::slim_pod::SlimPod;
use crate::api::{MachineIdNamespace, names};
use crate::clock;
use crate::kubernetes::{KubeError, Query, read_pod};
use crate::lease::Name;
use crate::model::config::PoolConfig;
use crate::model::observations::Snapshot;
use crate::model::pod::{Pod, PodRef};
use crate::store::Store;
use crate::zk::Session;

const PARALLEL_READS: usize = 16;

impl Admin {
    pub(super) async fn pools(&self) -> Result<Vec<MachineIdNamespace>> {
        let mut pools = Vec::new();
        let listed = Query::new(self.client.clone(), None).list(|pool| pools.push(pool)).await;
        listed.context("check that the chart is installed")?;
        Ok(pools)
    }

    pub(super) async fn pool(&self, name: &str) -> Result<MachineIdNamespace> {
        let mut pools = self.pools().await?;
        let names: Vec<_> = pools.iter().map(ResourceExt::name_any).collect();
        match names.iter().position(|known| known == name) {
            Some(index) => Ok(pools.swap_remove(index)),
            None if names.is_empty() => bail!("there is no pool {name:?}, nor any other"),
            None => bail!("there is no pool {name:?}; the pools are: {}", names.join(", ")),
        }
    }

    /// Looks at `pool`, and returns the store that was read too.
    pub(super) async fn snapshot(
        &self,
        session: &Session,
        pool: &MachineIdNamespace,
    ) -> Result<(Snapshot, Store)> {
        let name = pool.name_any();
        let config = PoolConfig::of(pool).with_context(|| format!("pool {name} is invalid"))?;
        // Pods first: one that has an id had its lease before.
        let mut pods = Vec::new();
        let labelled = Query::<SlimPod>::new(self.client.clone(), None)
            .labelled(format!("{}={name}", names::POOL_LABEL));
        labelled.list(|pod| pods.push(Pod::of(&pod, clock::now()))).await?;
        let mut store = Store::new(session.clone(), &pool.cosid_namespace())?;
        store.refresh().await?;
        let mut snapshot =
            Snapshot::new(self.cluster.as_str().into(), config, store.ledger().clone(), pods, clock::now());

        // A list by label does not prove that a pod is gone.
        let records = store.ledger().holders().filter_map(|holder| holder.record_in(&self.cluster));
        let unlisted: BTreeMap<Name, PodRef> = records
            .filter(|record| snapshot.pods.get(&record.uid).is_none())
            .map(|record| (record.uid.as_str().into(), record.into()))
            .collect();
        let reads = stream::iter(unlisted)
            .map(async |(uid, pod)| Ok::<_, KubeError>((uid, read_pod(self.client.clone(), &pod).await?)));
        snapshot.reads.pods = reads.buffer_unordered(PARALLEL_READS).try_collect().await?;
        Ok((snapshot, store))
    }
}
