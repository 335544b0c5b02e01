//! What the tasks of one replica share.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use kube::Client;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

use super::metrics::Metrics;
use super::node_watch::NodeWatch;
use super::pod_watch::PodWatch;
use super::spares::{SpareToken, ZooKeeperReach};
use super::writers::Limiter;
use crate::kubernetes::PoolCache;
use crate::lease::Name;
use crate::model::leadership::RENEW_DEADLINE;
use crate::model::pool_state::Blocker;
use crate::store::Fence;
use crate::zk::Session;

/// What a replica has, whether it is active or not.
pub struct Replica {
    pub client: Client,
    pub name: String,
    /// The Kubernetes namespace of the operator.
    pub namespace: String,
    pub cluster: Name,
    /// The connect string.
    pub zookeeper: String,
    /// What keeps this replica from taking part in the election, while anything does.
    pub blocker: watch::Sender<Option<Blocker>>,
    pub pods: PodWatch,
    pub pools: PoolCache,
    pub nodes: NodeWatch,
    pub reach: ZooKeeperReach,
    pub spare_token: SpareToken,
    pub limiter: Limiter,
    pub metrics: Metrics,
}

/// One spell as the active replica.
pub struct Term {
    pub replica: Arc<Replica>,
    pub session: Session,
    pub fence: Fence,
    /// When the cluster's Lease was last renewed.
    pub lease_renewed: Heartbeat,
    pub audit: watch::Sender<AuditResults>,
}

impl Term {
    /// Whether decisions may be made. A replica that wakes from a freeze must not act on the way out.
    pub fn may_act(&self) -> bool {
        self.replica.pods.is_synced()
            && self.lease_renewed.age() < Duration::from_millis(RENEW_DEADLINE as u64)
    }
}

/// What the audit tells the pools' workers.
#[derive(Default)]
pub struct AuditResults {
    /// The pools whose workers must start anew.
    pub to_rebuild: BTreeSet<String>,
    /// By pool, what that did not mend.
    pub findings: BTreeMap<String, Vec<String>>,
}

/// When a task last showed that it makes progress. Clones share it.
#[derive(Clone)]
pub struct Heartbeat(Arc<Mutex<Instant>>);

impl Heartbeat {
    pub fn start() -> Self {
        Self(Arc::new(Mutex::new(Instant::now())))
    }

    pub fn beat(&self) {
        self.beat_at(Instant::now());
    }

    pub fn beat_at(&self, moment: Instant) {
        *self.0.lock() = moment;
    }

    pub fn age(&self) -> Duration {
        self.0.lock().elapsed()
    }
}
