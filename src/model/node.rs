//! What reading nodes again and again proves about them.
//!
//! A node stays Ready for most of a minute after its kubelet has fallen silent, so only renewals
//! of its Lease count. They are timed by this replica's clock, never by the node's.

use std::collections::{BTreeMap, BTreeSet};

use crate::clock::Millis;

const MAX_RENEWALS: usize = 256;

/// Which nodes are read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NodeScope {
    /// Every node.
    All,
    /// These nodes.
    Named(BTreeSet<String>),
}

/// A Node and its Lease, as the API server shows them.
#[derive(Clone, Debug, Default)]
pub struct Node {
    /// When the Node was created.
    pub created: Millis,
    /// When it last became Ready, if it is.
    pub ready_since: Option<Millis>,
    /// Whether it is tainted out-of-service.
    pub out_of_service: bool,
    /// The time in its Lease.
    pub renewed: Option<Millis>,
    /// The time between its kubelet's renewals.
    pub renew_interval: Millis,
}

/// One live read of some nodes. Those in scope that it lacks are deleted.
#[derive(Clone, Debug)]
pub struct NodeSnapshot {
    /// What was asked for.
    pub scope: NodeScope,
    /// When the read began.
    pub started: Millis,
    /// When it was complete.
    pub finished: Millis,
    /// What was found.
    pub nodes: BTreeMap<String, Node>,
}

/// A renewal, known to lie between two moments.
#[derive(Clone, Copy, Debug)]
struct Renewal {
    after: Millis,
    by: Millis,
}

/// What the snapshots have shown of one node.
#[derive(Debug, Default)]
pub struct NodeHealth {
    last: Node,
    read_at: Millis,
    off_since: Option<Millis>,
    /// The renewals since the node was last unwell or silent.
    renewals: Vec<Renewal>,
    heard_at: Millis,
    silent: bool,
}

/// What the snapshots have shown of the nodes that ids wait for.
#[derive(Debug, Default)]
pub struct NodeHistory {
    nodes: BTreeMap<String, NodeHealth>,
    /// When the unbroken series of snapshots of all nodes began.
    all_since: Option<Millis>,
    read_at: Millis,
}

impl NodeHistory {
    /// Takes in a snapshot, and forgets the nodes outside its scope.
    pub fn record(&mut self, snapshot: &NodeSnapshot, poll_interval: Millis) {
        let names: BTreeSet<String> = match &snapshot.scope {
            NodeScope::All => self.nodes.keys().chain(snapshot.nodes.keys()).cloned().collect(),
            NodeScope::Named(names) => names.clone(),
        };
        self.all_since =
            (snapshot.scope == NodeScope::All).then(|| self.all_since.unwrap_or(snapshot.finished));
        self.read_at = snapshot.started;
        self.nodes.retain(|name, _| names.contains(name));
        for name in names {
            let node = snapshot.nodes.get(&name);
            let unseen = || NodeHealth { heard_at: snapshot.finished, ..NodeHealth::default() };
            self.nodes.entry(name).or_insert_with(unseen).record(node, snapshot, poll_interval);
        }
    }

    /// One node, if it has been read.
    pub fn get(&self, name: &str) -> Option<&NodeHealth> {
        self.nodes.get(name)
    }

    /// Every node that has been read.
    pub fn iter(&self) -> impl Iterator<Item = (&String, &NodeHealth)> {
        self.nodes.iter()
    }

    /// For how long after `since` all nodes have been read.
    pub fn all_read_for(&self, since: Millis) -> Option<Millis> {
        self.all_since.map(|first| self.read_at - first.max(since))
    }
}

impl NodeHealth {
    /// When the Node was created.
    pub fn created(&self) -> Millis {
        self.last.created
    }

    /// Whether it is not Ready, or has stopped renewing its Lease.
    pub fn is_silent(&self) -> bool {
        self.silent
    }

    /// For how long after `since` it has been deleted or out of service, if it is.
    pub fn off_for(&self, since: Millis) -> Option<Millis> {
        self.off_since.map(|off| self.read_at - off.max(since))
    }

    /// For how long after `since` it has been Ready and renewed its Lease without a break.
    pub fn healthy_for(&self, since: Millis) -> Option<Millis> {
        let first = self.renewals.iter().find(|renewal| renewal.after >= since)?;
        Some(self.renewals.last()?.after - first.by)
    }

    fn record(&mut self, node: Option<&Node>, snapshot: &NodeSnapshot, poll_interval: Millis) {
        let previous_read = std::mem::replace(&mut self.read_at, snapshot.started);
        let Some(node) = node.filter(|node| !node.out_of_service) else {
            self.off_since.get_or_insert(snapshot.finished);
            self.renewals.clear();
            self.silent = false;
            self.last.renewed = None;
            return;
        };
        let tolerance = 2 * (node.renew_interval + poll_interval);
        let step = self.last.renewed.zip(node.renewed).map_or(0, |(before, now)| now - before);
        if node.ready_since.is_none() || node.ready_since != self.last.ready_since || step.abs() > tolerance {
            self.renewals.clear();
        }
        if step != 0 && node.ready_since.is_some() {
            self.heard_at = snapshot.finished;
            if self.renewals.len() == MAX_RENEWALS {
                // Fewer renewals can only make a quarantine start later.
                self.renewals = self.renewals.iter().step_by(2).copied().collect();
            }
            self.renewals.push(Renewal { after: previous_read, by: snapshot.finished });
        }
        self.silent = node.ready_since.is_none() || snapshot.started - self.heard_at > tolerance;
        self.last = node.clone();
        self.off_since = None;
    }
}
