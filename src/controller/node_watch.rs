//! One view of the nodes for all pools. They are read only while some id waits for them.
//!
//! They are polled, because a watch of every node's Lease would cost more and could not prove
//! that it is current. The view outlasts a term, so an outage of ZooKeeper restarts no wait.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use kube::Client;
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use tokio::time::{Instant, sleep};

use crate::clock::Millis;
use crate::kubernetes::read_nodes;
use crate::model::node::{NodeHistory, NodeScope};

const TICK: Duration = Duration::from_millis(100);
/// Longer than the time from one term to the next, in which nobody asks.
const DEMAND_LASTS: Duration = Duration::from_secs(15);

/// When each thing was last asked for.
#[derive(Default)]
struct Demands {
    all: Option<Instant>,
    named: BTreeMap<String, Instant>,
    poll_intervals: BTreeMap<Millis, Instant>,
}

impl Demands {
    /// The shortest poll interval that is still asked for, unless no node is.
    fn poll_interval(&mut self) -> Option<Millis> {
        let lasts = |asked: &mut Instant| asked.elapsed() < DEMAND_LASTS;
        self.all.take_if(|asked| !lasts(asked));
        self.named.retain(|_, asked| lasts(asked));
        self.poll_intervals.retain(|_, asked| lasts(asked));
        self.poll_intervals.keys().next().copied()
    }

    fn scope(&self) -> NodeScope {
        NodeScope { all: self.all.is_some(), named: self.named.keys().cloned().collect() }
    }
}

#[derive(Default)]
pub struct NodeWatch {
    history: RwLock<NodeHistory>,
    demands: Mutex<Demands>,
}

impl NodeWatch {
    pub fn history(&self) -> RwLockReadGuard<'_, NodeHistory> {
        self.history.read()
    }

    /// Says which nodes some ids wait for. It must be said again every few seconds.
    pub fn demand(&self, scope: NodeScope, poll_interval: Millis) {
        if scope.is_empty() {
            return;
        }
        let now = Instant::now();
        let mut demands = self.demands.lock();
        demands.all = scope.all.then_some(now).or(demands.all);
        demands.named.extend(scope.named.into_iter().map(|name| (name, now)));
        demands.poll_intervals.insert(poll_interval, now);
    }

    /// Keeps the view current, for ever.
    pub async fn run(&self, client: Client) -> Infallible {
        let mut last_read: Option<Instant> = None;
        loop {
            sleep(TICK).await;
            let Some(interval) = self.demands.lock().poll_interval() else {
                *self.history.write() = NodeHistory::default();
                last_read = None;
                continue;
            };
            if last_read.is_some_and(|at| (at.elapsed().as_millis() as Millis) < interval) {
                continue;
            }
            let scope = self.demands.lock().scope();
            match read_nodes(client.clone(), scope).await {
                Ok(snapshot) => self.history.write().record(&snapshot, interval),
                Err(error) => error.log(),
            }
            last_read = Some(Instant::now());
        }
    }
}
