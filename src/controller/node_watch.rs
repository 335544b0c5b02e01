//! One view of the nodes for all pools. They are read only while some id waits for them.
//!
//! They are polled, because a watch of every node's Lease would cost more and could not prove
//! that it is current. The view outlasts a term, so an outage of ZooKeeper restarts no wait.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use kube::Client;
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use tokio::time::{Instant, sleep};

use crate::clock::Millis;
use crate::kubernetes::read_nodes;
use crate::model::node::{NodeHistory, NodeScope};

const TICK: Duration = Duration::from_millis(100);
/// Longer than the time from one term to the next.
const DEMAND_LASTS: Duration = Duration::from_secs(30);

struct Demand {
    scope: NodeScope,
    poll_interval: Millis,
    made: Instant,
}

#[derive(Default)]
pub struct NodeWatch {
    history: RwLock<NodeHistory>,
    /// By pool.
    demands: Mutex<HashMap<String, Arc<Demand>>>,
}

impl NodeWatch {
    pub fn history(&self) -> RwLockReadGuard<'_, NodeHistory> {
        self.history.read()
    }

    /// Says which nodes the ids of `pool` wait for. It must be said again every few seconds.
    pub fn demand(&self, pool: &str, scope: NodeScope, poll_interval: Millis) {
        let mut demands = self.demands.lock();
        if scope.is_empty() {
            demands.remove(pool);
        } else {
            demands.insert(pool.to_owned(), Arc::new(Demand { scope, poll_interval, made: Instant::now() }));
        }
    }

    /// Keeps what `pool` last asked for, and adds `scope`.
    pub fn extend_demand(&self, pool: &str, mut scope: NodeScope, poll_interval: Millis) {
        let before = self.demands.lock().get(pool).cloned();
        if let Some(before) = before {
            scope.all |= before.scope.all;
            scope.named.extend(before.scope.named.iter().cloned());
        }
        self.demand(pool, scope, poll_interval);
    }

    /// Keeps the view current, for ever.
    pub async fn run(&self, client: Client) -> Infallible {
        let mut last_read: Option<Instant> = None;
        loop {
            sleep(TICK).await;
            let demands: Vec<Arc<Demand>> = {
                let mut demands = self.demands.lock();
                demands.retain(|_, demand| demand.made.elapsed() < DEMAND_LASTS);
                demands.values().cloned().collect()
            };
            let Some(interval) = demands.iter().map(|demand| demand.poll_interval).min() else {
                *self.history.write() = NodeHistory::default();
                last_read = None;
                continue;
            };
            if last_read.is_some_and(|at| (at.elapsed().as_millis() as Millis) < interval) {
                continue;
            }
            let scope = NodeScope {
                all: demands.iter().any(|demand| demand.scope.all),
                named: demands.iter().flat_map(|demand| demand.scope.named.iter().cloned()).collect(),
            };
            match read_nodes(client.clone(), scope).await {
                Ok(snapshot) => self.history.write().record(&snapshot, interval),
                Err(error) => error.log(),
            }
            last_read = Some(Instant::now());
        }
    }
}
