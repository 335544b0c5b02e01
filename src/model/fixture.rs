//! Builds the observations that unit tests decide on.

use super::config::PoolConfig;
use super::node::{Node, NodeScope, NodeSnapshot};
use super::observations::{PodRead, Snapshot};
use super::pod::{Liveness, Pod};
use crate::clock::Millis;
use crate::lease::{
    ClusterRecord, Dir, HolderRecord, Instance, Key, Layout, Ledger, PodEnd, Recovery, StampedId,
};
use crate::zk;

pub const NOW: Millis = 1_000_000;
pub const EXPIRE_AFTER: Millis = 5000;
pub const QUARANTINE: Millis = 10_000;
pub const REUSE_DELAY: Millis = 1000;
pub const LIST_VALIDITY: Millis = 8000;
pub const GRACE_SECONDS: u32 = 5;
/// The last moment at which a CosId client whose lease has lapsed wrote it.
pub const LONG_AGO: Millis = NOW - EXPIRE_AFTER - REUSE_DELAY;

/// An empty pool of 16 ids, seen from the cluster `here`.
pub fn pool() -> Snapshot {
    let config = PoolConfig {
        name: "orders".into(),
        env: Vec::new(),
        machine_bits: 4,
        expire_after: EXPIRE_AFTER,
        quarantine: QUARANTINE,
        reuse_delay: REUSE_DELAY,
        reserved: Vec::new(),
        reclaim_expired: false,
        spare: 0,
        spare_list_validity: LIST_VALIDITY,
        namespace_limit: None,
        terminating: false,
    };
    let mut ledger = Ledger::new(Layout::new("orders").unwrap());
    ledger.set_complete(true);
    Snapshot::new("here".into(), config, ledger, Vec::new(), NOW)
}

/// A pod that runs on the node `a`. Its name is its UID too.
pub fn running(name: &str, ids: &[u32]) -> Pod {
    Pod {
        uid: name.into(),
        namespace: "shop".into(),
        name: name.into(),
        count: ids.len() as u32,
        per_container: ids.len() as u32,
        ids: ids.to_vec(),
        node: Some("a".into()),
        grace_seconds: GRACE_SECONDS,
        ..Pod::default()
    }
}

/// A pod that waits for one id.
pub fn gated(name: &str) -> Pod {
    Pod { gated: true, count: 1, node: None, ..running(name, &[]) }
}

pub fn ended(name: &str, id: u32, liveness: Liveness) -> Pod {
    Pod { liveness, ..running(name, &[id]) }
}

/// The holder record of [`running`].
pub fn record(name: &str, end: Option<PodEnd>) -> HolderRecord {
    HolderRecord { end, ..running(name, &[]).holder_record("here", None) }
}

pub fn unproven(since: Millis) -> Option<PodEnd> {
    Some(PodEnd::Unproven { since, waits_for: "node a".into(), progress: None })
}

pub fn recovering() -> ClusterRecord {
    let recovery = Recovery { resumed: true, ..Recovery::default() };
    ClusterRecord { recovery: Some(recovery), ..ClusterRecord::default() }
}

/// A Ready node whose Lease says `renewed`.
pub fn ready(renewed: Millis) -> Node {
    Node { is_ready: true, renewed: Some(renewed), renew_interval: 1000, ..Node::default() }
}

#[allow(missing_docs)]
impl Snapshot {
    pub fn znode(mut self, key: Key, data: impl Into<Vec<u8>>, mtime: Millis) -> Self {
        self.ledger.put(&key, Some(&zk::Node { data: data.into(), mtime, ..zk::Node::default() }));
        self
    }

    /// A lease with no holder record.
    pub fn lease(self, instance: &str, id: u32, stamp: Millis) -> Self {
        self.znode(Dir::Held.key(instance), StampedId { id, stamp }.encode(), stamp)
    }

    /// A pod's lease.
    pub fn held(self, id: u32, record: HolderRecord) -> Self {
        self.held_at(id, record, NOW - 1)
    }

    pub fn held_at(self, id: u32, record: HolderRecord, stamp: Millis) -> Self {
        let name = Instance::of_pod(&record.cluster, &record.uid, id).name().clone();
        self.lease(&name, id, stamp).znode(
            Dir::Holders.key(name),
            serde_json::to_vec(&record).unwrap(),
            stamp,
        )
    }

    pub fn cluster(self, name: &str, record: ClusterRecord, mtime: Millis) -> Self {
        self.znode(Dir::Clusters.key(name), serde_json::to_vec(&record).unwrap(), mtime)
    }

    /// A pod that the watch shows.
    pub fn pod(mut self, pod: Pod) -> Self {
        self.pods.apply(pod, NOW);
        self
    }

    /// A live read that has just been made.
    pub fn read(mut self, uid: &str, pod: Option<Pod>) -> Self {
        self.reads.pods.insert(uid.into(), PodRead { started: NOW, pod });
        self
    }

    /// Reads all nodes once a second, from `seconds` ago until now. `nodes` gives them at a moment.
    pub fn nodes(mut self, seconds: i64, nodes: impl Fn(Millis) -> Vec<(&'static str, Node)>) -> Self {
        for at in (NOW - seconds * 1000..=NOW).step_by(1000) {
            let nodes = nodes(at).into_iter().map(|(name, node)| (name.to_owned(), node)).collect();
            self.nodes.record(
                &NodeSnapshot {
                    scope: NodeScope { all: true, ..NodeScope::default() },
                    started: at,
                    finished: at,
                    nodes,
                },
                1000,
            );
        }
        self
    }
}
