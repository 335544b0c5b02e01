//! The pools, as this replica's watch last saw them.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;

use kube::core::DeserializeGuard;
use kube::{Client, ResourceExt};
use tokio::sync::watch;

use super::call::KubeError;
use super::list::Query;
use super::watch::{Change, WatchEnd, retry_pauses};
use crate::api::MachineIdNamespace;

/// The guard keeps one unreadable pool from ending the watch of the others.
type MaybePool = DeserializeGuard<MachineIdNamespace>;

/// The content of the cache.
#[derive(Clone, Debug, Default)]
pub struct Pools {
    /// By name.
    pub readable: BTreeMap<String, Arc<MachineIdNamespace>>,
    /// By name, what is wrong with each pool that cannot be parsed.
    pub unreadable: BTreeMap<String, String>,
    /// False before the first list, and while the watch is broken.
    pub is_current: bool,
}

impl Pools {
    fn apply(&mut self, pool: MaybePool) {
        let name = pool.name_any();
        self.remove(&name);
        match pool.0 {
            Ok(pool) => _ = self.readable.insert(name, Arc::new(pool)),
            Err(error) => {
                tracing::error!(pool = name, %error, "cannot read the pool; correct its spec");
                self.unreadable.insert(name, error.to_string());
            }
        }
    }

    fn remove(&mut self, name: &str) {
        self.readable.remove(name);
        self.unreadable.remove(name);
    }
}

/// A cache of all pools. Clones share it. It never proves that a pool does not exist.
#[derive(Clone, Default)]
pub struct PoolCache(watch::Sender<Pools>);

impl PoolCache {
    /// A pool as it was last seen.
    pub fn get(&self, name: &str) -> Option<Arc<MachineIdNamespace>> {
        self.0.borrow().readable.get(name).cloned()
    }

    /// The same, unless the watch is broken.
    pub fn get_current(&self, name: &str) -> Option<Arc<MachineIdNamespace>> {
        let pools = self.0.borrow();
        pools.readable.get(name).filter(|_| pools.is_current).cloned()
    }

    /// The content, and word of each change.
    pub fn subscribe(&self) -> watch::Receiver<Pools> {
        self.0.subscribe()
    }

    /// Keeps the cache current, for ever.
    pub async fn run(&self, client: Client) -> Infallible {
        let query = Query::<MaybePool>::new(client, None);
        let mut pauses = retry_pauses();
        loop {
            match self.list_and_watch(&query).await {
                Ok(()) => pauses = retry_pauses(),
                Err(error) => tracing::warn!("{error}; is the CRD installed? Trying again"),
            }
            self.0.send_modify(|pools| pools.is_current = false);
            tokio::time::sleep(pauses.next().unwrap_or_default()).await;
        }
    }

    async fn list_and_watch(&self, query: &Query<MaybePool>) -> Result<(), KubeError> {
        let mut listed = Pools { is_current: true, ..Pools::default() };
        let mut version = query.list(|pool| listed.apply(pool)).await?;
        self.0.send_replace(listed);
        let apply = |change| {
            self.0.send_modify(|pools| match change {
                Change::Connected => {}
                Change::Applied(pool) => pools.apply(pool),
                Change::Deleted(pool) => pools.remove(&pool.name_any()),
            });
        };
        loop {
            match query.watch(&mut version, apply).await {
                WatchEnd::TimedOut => {}
                WatchEnd::Interrupted(Some(error)) => return Err(error),
                WatchEnd::Interrupted(None) | WatchEnd::Expired => return Ok(()),
            }
        }
    }
}
