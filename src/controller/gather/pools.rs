//! The watch on pools, which every replica runs.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;

use futures::StreamExt;
use kube::core::DeserializeGuard;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use tokio::sync::watch;

use crate::api::{MachineIdNamespace, names};

/// The pools by name; `None` until they have been listed.
pub type Pools = Option<BTreeMap<String, Arc<MachineIdNamespace>>>;

/// Keeps `pools` current, for ever.
pub async fn watch_pools(client: Client, pools: watch::Sender<Pools>) {
    let api = Api::<DeserializeGuard<MachineIdNamespace>>::all(client);
    let mut events = pin!(watcher(api, watcher::Config::default()).backoff(super::patience()));
    let readable = |pool: DeserializeGuard<MachineIdNamespace>| {
        let name = pool.name_any();
        let complain =
            |error: &_| tracing::error!(pool = name, %error, "cannot read the pool; correct its spec");
        let pool = pool.0.inspect_err(complain).ok()?;
        Some((name, Arc::new(pool)))
    };
    let mut listed = BTreeMap::new();
    while let Some(event) = events.next().await {
        match event {
            Ok(watcher::Event::Init) => listed.clear(),
            Ok(watcher::Event::InitApply(pool)) => listed.extend(readable(pool)),
            Ok(watcher::Event::InitDone) => drop(pools.send_replace(Some(std::mem::take(&mut listed)))),
            Ok(watcher::Event::Apply(pool)) => {
                pools.send_modify(|pools| pools.get_or_insert_default().extend(readable(pool)))
            }
            Ok(watcher::Event::Delete(pool)) => {
                pools.send_modify(|pools| drop(pools.get_or_insert_default().remove(&pool.name_any())))
            }
            Err(error) => tracing::warn!(%error, "cannot watch pools; is the CRD installed? Trying again"),
        }
    }
}

/// Whether the operator has ever taken charge of `pool`.
pub fn has_finalizer(pool: &MachineIdNamespace) -> bool {
    pool.finalizers().iter().any(|name| name == names::FINALIZER)
}
