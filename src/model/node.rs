//! What reading nodes again and again proves about them.
//!
//! A node stays Ready for most of a minute after its kubelet has fallen silent, so only renewals
//! of its Lease count. They are timed by this replica's clock, never by the node's.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::clock::Millis;

/// Kubernetes marks a silent node NotReady within this time.
const READY_LAGS_BY: Millis = 60_000;
const MAX_GAPS: usize = 16;

/// Which nodes are read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeScope {
    /// Every node that exists.
    pub all: bool,
    /// These nodes, whether they exist or not.
    pub named: BTreeSet<String>,
}

impl NodeScope {
    /// Whether no node is read.
    pub fn is_empty(&self) -> bool {
        !self.all && self.named.is_empty()
    }

    /// Adds a node. If it is not known which, adds all.
    pub fn add(&mut self, node: Option<&String>) {
        self.all |= node.is_none();
        self.named.extend(node.cloned());
    }
}

/// A Node and its Lease, as the API server shows them.
#[derive(Clone, Debug, Default)]
pub struct Node {
    /// When the Node was created.
    pub created: Millis,
    /// Whether it is Ready.
    pub is_ready: bool,
    /// When that last changed.
    pub ready_changed: Millis,
    /// Whether it is tainted out-of-service.
    pub out_of_service: bool,
    /// The time in its Lease, if it keeps one.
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

/// What the snapshots have shown of one node.
#[derive(Debug, Default)]
pub struct NodeHealth {
    /// The node as it last was while it was not off.
    pub last: Node,
    /// Since when it has been deleted or out of service, if it is.
    pub off_since: Option<Millis>,
    /// Whether it is not Ready, or has stopped renewing its Lease.
    pub is_silent: bool,
    /// When it was last seen not to be off.
    pub on_at: Millis,
    /// When it was last seen silent or off, or with a changed Ready condition.
    pub unwell_at: Millis,
    /// Its last unbroken run of renewals.
    healthy: Option<Range<Millis>>,
    heard_at: Millis,
}

/// What the snapshots have shown of the nodes that ids wait for.
#[derive(Debug, Default)]
pub struct NodeHistory {
    nodes: BTreeMap<String, NodeHealth>,
    /// When the unbroken series of snapshots of all nodes began.
    all_since: Option<Millis>,
    last_read: Option<Range<Millis>>,
    /// The times in which no read was made or answered. A kubelet may not have been answered either.
    gaps: Vec<Range<Millis>>,
}

impl NodeHistory {
    /// Takes in a snapshot, and forgets the nodes outside its scope.
    pub fn record(&mut self, snapshot: &NodeSnapshot, poll_interval: Millis) {
        let scope = &snapshot.scope;
        let previous = self.last_read.replace(snapshot.started..snapshot.finished);
        if let Some(previous) =
            previous.as_ref().filter(|it| snapshot.started - it.end > 2 * poll_interval + 1000)
        {
            self.add_gap(previous.end..snapshot.started);
        }
        self.all_since = scope.all.then(|| self.all_since.unwrap_or(snapshot.finished));
        self.nodes.retain(|name, _| scope.all || scope.named.contains(name));
        for name in scope.named.iter().chain(snapshot.nodes.keys().filter(|_| scope.all)) {
            if !self.nodes.contains_key(name) {
                let last = snapshot.nodes.get(name).cloned().unwrap_or_default();
                let unseen = NodeHealth { last, heard_at: snapshot.finished, ..NodeHealth::default() };
                self.nodes.insert(name.clone(), unseen);
            }
        }
        let previous_start = previous.map_or(snapshot.started, |previous| previous.start);
        for (name, health) in &mut self.nodes {
            health.record(snapshot.nodes.get(name), previous_start, snapshot);
        }
    }

    fn add_gap(&mut self, gap: Range<Millis>) {
        if self.gaps.len() == MAX_GAPS {
            // A longer gap can only make a quarantine last longer.
            let oldest = self.gaps.remove(0);
            self.gaps[0].start = oldest.start;
        }
        self.gaps.push(gap);
    }

    /// One node, if it has been read.
    pub fn get(&self, name: &str) -> Option<&NodeHealth> {
        self.nodes.get(name)
    }

    /// Every node that has been read.
    pub fn iter(&self) -> impl Iterator<Item = (&String, &NodeHealth)> {
        self.nodes.iter()
    }

    /// When the last read began.
    pub fn read_at(&self) -> Millis {
        self.last_read.as_ref().map_or(0, |read| read.start)
    }

    /// For how long after `since` all nodes have been read.
    pub fn all_read_for(&self, since: Millis) -> Option<Millis> {
        self.all_since.map(|first| self.read_at() - first.max(since))
    }

    /// For how long after `since` a node was seen to be Ready and to renew its Lease without a break.
    pub fn healthy_for(&self, health: &NodeHealth, since: Millis) -> Millis {
        let Some(healthy) = &health.healthy else { return 0 };
        let (from, until) = (healthy.start.max(since), healthy.end);
        let unseen: Millis =
            self.gaps.iter().map(|gap| (gap.end.min(until) - gap.start.max(from)).max(0)).sum();
        let unproven = if health.last.renewed.is_some() { 0 } else { READY_LAGS_BY };
        (until - from - unseen - unproven).max(0)
    }
}

impl NodeHealth {
    /// The end of its last unbroken run of renewals.
    pub fn healthy_until(&self) -> Option<Millis> {
        self.healthy.as_ref().map(|healthy| healthy.end)
    }

    /// Whether it has been neither Ready nor heard from since before `moment`, by its own clock.
    pub fn is_dead_since_before(&self, moment: Millis) -> bool {
        let node = &self.last;
        !node.is_ready && node.ready_changed < moment && node.renewed.is_none_or(|renewed| renewed < moment)
    }

    fn record(&mut self, node: Option<&Node>, previous_start: Millis, snapshot: &NodeSnapshot) {
        let Some(node) = node.filter(|node| !node.out_of_service) else {
            self.off_since.get_or_insert(snapshot.finished);
            self.unwell_at = snapshot.finished;
            self.is_silent = false;
            return;
        };
        // Without a Lease, the Ready condition is the only sign of life.
        let was_heard = node.renewed.is_none() || node.renewed != self.last.renewed;
        if was_heard {
            self.heard_at = snapshot.finished;
        }
        // Measured from the end of one read to the start of another, so a slow read is no silence.
        let is_overdue = !was_heard && snapshot.started - self.heard_at > 2 * node.renew_interval;
        self.is_silent = !node.is_ready || is_overdue;
        if self.is_silent || node.ready_changed != self.last.ready_changed {
            self.unwell_at = snapshot.finished;
        }
        if was_heard && !self.is_silent {
            // The renewal came after the last read began, and before this one ended.
            let start =
                self.healthy.as_ref().map(|healthy| healthy.start).filter(|start| *start >= self.unwell_at);
            self.healthy = Some(start.unwrap_or(snapshot.finished)..previous_start);
        }
        self.last = node.clone();
        self.on_at = snapshot.started;
        self.off_since = None;
    }
}
