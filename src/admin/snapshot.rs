//! Gathers what Kubernetes and ZooKeeper know of a pool.

use anyhow::{Context, Result, bail};
use kube::ResourceExt;

use super::Admin;
use crate::api::slim_pod::SlimPod;
use crate::api::{MachineIdNamespace, SpareList, names};
use crate::clock;
use crate::controller::audit;
use crate::kubernetes::Query;
use crate::model::config::PoolConfig;
use crate::model::observations::Snapshot;
use crate::model::pod::Pod;
use crate::model::spares::StoredSpares;
use crate::store::Store;
use crate::zk::Session;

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
            audit::snapshot(&self.client, self.cluster.as_str().into(), config, pods, store.ledger().clone())
                .await?;
        // Here the list only informs and forbids, so it is taken at its word.
        let list = pool.status.as_ref().and_then(|status| status.spares.clone());
        let SpareList { issued_for, store_id, .. } = list.clone().unwrap_or_default();
        snapshot.reads.spares.set_stored(StoredSpares { list, issued_for: Some(issued_for), store_id });
        Ok((snapshot, store))
    }
}
