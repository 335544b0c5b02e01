//! What the tasks of one replica share.

use std::sync::Arc;
use std::time::Duration;

use kube::Client;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

use super::metrics::Metrics;
use super::pod_watch::PodWatch;
use super::writers::Limiter;
use crate::kubernetes::PoolCache;
use crate::lease::Name;
use crate::store::Fence;
use crate::zk::Session;

/// What a replica has, whether it is active or not.
pub struct Replica {
    pub client: Client,
    pub name: String,
    pub cluster: Name,
    pub pods: PodWatch,
    pub pools: PoolCache,
    pub limiter: Limiter,
    pub metrics: Metrics,
}

/// One spell as the active replica.
pub struct Term {
    pub replica: Arc<Replica>,
    pub session: Session,
    pub fence: Fence,
    /// Whether the pod cache has caught up with a list taken in this term.
    pub caught_up: watch::Sender<bool>,
}

/// When a task last showed that it makes progress. Clones share it.
#[derive(Clone)]
pub struct Heartbeat(Arc<Mutex<Instant>>);

impl Heartbeat {
    pub fn start() -> Self {
        Self(Arc::new(Mutex::new(Instant::now())))
    }

    pub fn beat(&self) {
        *self.0.lock() = Instant::now();
    }

    pub fn age(&self) -> Duration {
        self.0.lock().elapsed()
    }
}
