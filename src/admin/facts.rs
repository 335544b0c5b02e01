//! Gathers what Kubernetes and ZooKeeper know of a pool.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use futures::{StreamExt, TryStreamExt, stream};
use kube::api::ListParams;
use kube::{Api, ResourceExt};

use super::Admin;
use crate::api::{MachineIdNamespace, names};
use crate::controller::gather::{Life, Pod, SlimPod, read_pod};
use crate::lease::{Dir, Holding, Ledger, Millis, Note, Store, server_time};
use crate::zk::Session;

/// Pods in one answer. The command may run within the operator's memory limit.
const PAGE: u32 = 200;
const PARALLEL_READS: usize = 16;

/// One look at a pool.
pub(super) struct Facts {
    pub pool: String,
    /// This cluster's UID.
    pub cluster: String,
    pub max_id: u32,
    pub expire_after: Millis,
    pub ledger: Ledger,
    /// By UID: the pods with the pool's label, and any other that a lease names.
    pub pods: BTreeMap<String, Pod>,
    pub now: Millis,
}

impl Facts {
    /// The note of a lease of this cluster.
    pub fn own_note<'a>(&self, holding: &Holding<'a>) -> Option<&'a Note> {
        holding.note.filter(|note| note.cluster == self.cluster)
    }

    /// The pods that run, or may yet.
    pub fn live_pods(&self) -> impl Iterator<Item = &Pod> {
        self.pods.values().filter(|pod| pod.life == Life::Alive)
    }

    /// Whether a write at `time` is recent enough to show that its writer lives.
    pub fn is_recent(&self, time: Millis) -> bool {
        time > self.now.saturating_sub(self.expire_after)
    }

    /// Whether a lease has a note that cannot be read, so that its holder is unknown.
    pub fn has_damaged_note(&self, holding: &Holding) -> bool {
        self.ledger.malformed().contains_key(&Dir::Notes.key(holding.instance.clone()))
    }
}

/// When a lease last showed a sign of life. CosId claims a released id without raising its stamp.
pub(super) fn renewed(holding: &Holding) -> Millis {
    holding.stamp.max(holding.mtime)
}

fn by_uid(pod: Pod) -> (String, Pod) {
    (pod.uid.to_string(), pod)
}

impl Admin {
    pub(super) async fn pools(&self) -> Result<Vec<MachineIdNamespace>> {
        let pools = Api::all(self.client.clone()).list(&ListParams::default()).await;
        Ok(pools.context("cannot list the pools; check that the chart is installed")?.items)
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
    pub(super) async fn gather(
        &self,
        session: &Session,
        pool: &MachineIdNamespace,
    ) -> Result<(Facts, Store)> {
        let name = pool.name_any();
        let timings = pool.spec.timings().with_context(|| format!("pool {name} is invalid"))?;
        // Pods first: one that has an id had its lease before.
        let pods = self.labelled_pods(&name).await?;
        let mut store = Store::new(session.clone(), &pool.cosid_namespace())?;
        store.refresh().await?;
        let mut facts = Facts {
            pool: name,
            cluster: self.cluster.clone(),
            max_id: pool.spec.max_id(),
            expire_after: timings.expire_after.as_millis().try_into()?,
            ledger: store.ledger().clone(),
            pods,
            now: server_time(),
        };
        // A list by label does not prove that a pod is gone.
        let notes = store.ledger().held().filter_map(|holding| facts.own_note(&holding));
        let unlisted: BTreeMap<_, _> =
            notes.filter(|note| !facts.pods.contains_key(&note.uid)).map(|note| (&note.uid, note)).collect();
        let reads = stream::iter(unlisted.into_values())
            .map(|note| read_pod(self.client.clone(), &note.namespace, &note.pod, &note.uid));
        let found: Vec<_> = reads.buffer_unordered(PARALLEL_READS).try_collect().await?;
        facts.pods.extend(found.into_iter().flatten().map(by_uid));
        Ok((facts, store))
    }

    async fn labelled_pods(&self, pool: &str) -> Result<BTreeMap<String, Pod>> {
        let api = Api::<SlimPod>::all(self.client.clone());
        let mut params = ListParams::default().labels(&format!("{}={pool}", names::POOL_LABEL)).limit(PAGE);
        let mut pods = BTreeMap::new();
        loop {
            let page =
                api.list(&params).await.with_context(|| format!("cannot list the pods of pool {pool}"))?;
            pods.extend(page.items.into_iter().map(|pod| by_uid(Pod::of(pod, server_time()))));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(pods);
            }
        }
    }
}

/// Facts for the tests of the decisions.
#[cfg(test)]
pub(super) mod example {
    use super::*;
    use crate::lease::{End, Key, Layout, Member, Record};
    use crate::zk::Node;

    pub const NOW: Millis = 1_000_000;
    /// The last moment that is not recent.
    pub const LONG_AGO: Millis = NOW - 5_000;

    impl Facts {
        pub fn example() -> Self {
            let ledger = Ledger::new(Layout::new("orders").unwrap());
            let (pool, cluster) = ("orders".into(), "here".into());
            Self {
                pool,
                cluster,
                max_id: 15,
                expire_after: NOW - LONG_AGO,
                ledger,
                pods: BTreeMap::new(),
                now: NOW,
            }
        }

        pub fn node(mut self, key: Key, data: impl Into<Vec<u8>>, mtime: Millis) -> Self {
            self.ledger.absorb([(key, Some(Node { data: data.into(), mtime, ..Node::default() }))], true);
            self
        }

        pub fn lease(self, instance: &str, id: u32, stamp: Millis) -> Self {
            self.node(Dir::Held.key(instance), Record { id, stamp }.encode(), stamp)
        }

        /// Makes `name`'s lease that of the pod with this name and UID.
        pub fn note(self, name: &str, cluster: &str, end: Option<End>) -> Self {
            let [cluster, namespace, pod, uid] = [cluster, "shop", name, name].map(String::from);
            let note = Note { cluster, namespace, pod, uid, end, ..Note::default() };
            self.node(Dir::Notes.key(name), serde_json::to_vec(&note).unwrap(), 0)
        }

        pub fn member(self, cluster: &str, member: Member, mtime: Millis) -> Self {
            self.node(Dir::Members.key(cluster), serde_json::to_vec(&member).unwrap(), mtime)
        }

        pub fn pod(mut self, name: &str, ids: &[u32], alive: bool) -> Self {
            let life = if alive { Life::Alive } else { Life::Collected };
            let pod = Pod {
                uid: name.into(),
                namespace: "shop".into(),
                name: name.into(),
                ids: ids.to_vec(),
                life,
                ..Pod::default()
            };
            self.pods.insert(name.into(), pod);
            self
        }
    }

    pub fn unproven() -> Option<End> {
        Some(End::Unproven { since: LONG_AGO, waits_for: "node a".into() })
    }
}
