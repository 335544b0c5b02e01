//! The pools, as this replica's watch last saw them.

use std::collections::HashMap;
use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use kube::core::DeserializeGuard;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Client, ResourceExt};
use tokio::sync::RwLock;

use crate::api::MachineIdNamespace;

/// A cache that may lack a pool at any time: it saves a request, and never proves absence.
#[derive(Default)]
pub struct Pools(RwLock<HashMap<String, Arc<MachineIdNamespace>>>);

impl Pools {
    pub async fn get(&self, name: &str) -> Option<Arc<MachineIdNamespace>> {
        self.0.read().await.get(name).cloned()
    }

    /// Keeps the cache current, and empty while the watch is broken.
    pub async fn follow(&self, client: Client) -> Infallible {
        loop {
            if let Err(error) = self.watch(client.clone()).await {
                tracing::debug!(%error, "the webhook's watch of pools broke");
            }
            self.0.write().await.clear();
            tokio::time::sleep(Duration::from_secs(5)).await;
        }
    }

    async fn watch(&self, client: Client) -> watcher::Result<()> {
        // The guard keeps one unreadable pool from ending the watch of the others.
        let api = Api::<DeserializeGuard<MachineIdNamespace>>::all(client);
        let mut events = pin!(watcher(api, watcher::Config::default()));
        while let Some(event) = events.try_next().await? {
            let mut pools = self.0.write().await;
            match event {
                Event::Init => pools.clear(),
                Event::InitDone => {}
                Event::Apply(DeserializeGuard(Ok(pool))) | Event::InitApply(DeserializeGuard(Ok(pool))) => {
                    pools.insert(pool.name_any(), Arc::new(pool));
                }
                Event::Apply(gone) | Event::InitApply(gone) | Event::Delete(gone) => {
                    pools.remove(&gone.name_any());
                }
            }
        }
        Ok(())
    }
}
