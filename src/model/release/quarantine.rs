//! When has a pod that is gone without a trace surely stopped?
//!
//! A healthy kubelet stops such a pod within `quarantine` and its grace period. A node that has been
//! deleted or out of service for `quarantine` is off. Each wait is `reuseDelay` longer than that, because
//! it may begin by one replica's clock and end by another's.

use std::fmt;

use crate::clock::Millis;
use crate::lease::{HolderRecord, NodeProgress, PodEnd};
use crate::model::config::PoolConfig;
use crate::model::node::NodeHealth;
use crate::model::observations::Observations;
use crate::text::duration;

/// A pod that is gone, and may still run.
#[derive(Clone, Copy, Debug, Default)]
pub struct GonePod<'a> {
    /// Its node. With none, it could be on any.
    pub node: Option<&'a str>,
    /// Its node was alive at this moment or later; 0 if nothing is known.
    pub node_alive_at: Millis,
    /// When it was confirmed gone.
    pub gone_at: Millis,
    /// Its grace period.
    pub grace_seconds: u32,
    /// What an active replica has recorded of its node since.
    pub progress: Option<NodeProgress>,
}

/// What a quarantine waits for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum NodeWait {
    /// The node, or every node if it is not known, must stay healthy for this long.
    StayHealthy { node: Option<String>, span: Millis },
    /// The node must stay deleted or out of service for this long.
    StayOff { node: String, span: Millis },
    /// The node must come back, or be declared off.
    Silent { node: String },
}

impl<'a> GonePod<'a> {
    /// The pod of `record`, which was confirmed gone at `gone_at`.
    pub fn of(record: &'a HolderRecord, gone_at: Millis) -> Self {
        Self {
            node: record.node.as_deref(),
            node_alive_at: record.since.unwrap_or(0),
            gone_at: gone_at.clamp(0, Millis::MAX / 2),
            grace_seconds: record.grace_seconds,
            progress: match record.end {
                Some(PodEnd::Unproven { progress, .. }) => progress.filter(NodeProgress::is_plausible),
                _ => None,
            },
        }
    }

    /// What must still happen before the pod has surely stopped, if anything.
    pub fn waits_for(&self, seen: &Observations) -> Option<NodeWait> {
        let stay_healthy = || NodeWait::StayHealthy {
            node: self.node.map(str::to_owned),
            span: self.healthy_span(seen.config),
        };
        let describe = |name: &str, health: &NodeHealth| match health.off_since {
            Some(_) => NodeWait::StayOff { node: name.to_owned(), span: seen.config.quarantine },
            None if health.is_silent => NodeWait::Silent { node: name.to_owned() },
            None => stay_healthy(),
        };
        if let Some(name) = self.node {
            let Some(health) = seen.nodes.get(name) else { return Some(stay_healthy()) };
            return (!self.has_stopped_on(health, seen)).then(|| describe(name, health));
        }
        let awaited = || {
            let nodes = seen.nodes.iter();
            nodes.filter(|(_, health)| {
                self.could_be_on(health, seen.config) && !self.has_stopped_on(health, seen)
            })
        };
        let most_telling = awaited().find(|(_, health)| health.is_silent).or_else(|| awaited().next());
        // Nodes that were deleted before the first read need their time too.
        let is_too_early =
            seen.nodes.all_read_for(self.gone_at) < Some(seen.config.quarantine + seen.config.reuse_delay);
        most_telling.map(|(name, health)| describe(name, health)).or_else(|| is_too_early.then(stay_healthy))
    }

    /// What to record, so that the next active replica does not start the wait again.
    pub fn progress_to_record(&self, seen: &Observations) -> Option<NodeProgress> {
        let Some(health) = seen.nodes.get(self.node?) else { return self.progress };
        let recorded = self.recorded_progress(health, seen.config);
        if let Some(since) = health.off_since {
            return recorded.or(Some(NodeProgress::Off { since }));
        }
        let waited = self.healthy_for(health, seen);
        let is_worth_a_write = match recorded {
            Some(NodeProgress::Healthy { waited: before, .. }) => {
                waited - before >= seen.config.quarantine / 10
            }
            _ => waited > 0,
        };
        let at = health.healthy_until().filter(|_| is_worth_a_write && !health.is_silent);
        at.map(|at| NodeProgress::Healthy { waited, at }).or(recorded)
    }

    /// When the id is free if the node stays as it is.
    pub fn returns_at(&self, config: &PoolConfig) -> Millis {
        let end = match self.progress {
            Some(NodeProgress::Off { since }) => since + config.quarantine,
            Some(NodeProgress::Healthy { waited, at }) => at + self.healthy_span(config) - waited,
            None => self.gone_at + self.healthy_span(config),
        };
        // Once for the replicas' clocks, and once for the id's rest.
        end + 2 * config.reuse_delay
    }

    fn healthy_span(&self, config: &PoolConfig) -> Millis {
        config.quarantine + Millis::from(self.grace_seconds) * 1000
    }

    /// A node that joined after the pod was gone never had it, nor had one that was dead by the time it could start.
    fn could_be_on(&self, health: &NodeHealth, config: &PoolConfig) -> bool {
        health.last.created <= self.gone_at + clock_error(config)
            && !health.is_dead_since_before(self.node_alive_at.saturating_sub(clock_error(config)))
    }

    fn has_stopped_on(&self, health: &NodeHealth, seen: &Observations) -> bool {
        let off_since = match self.recorded_progress(health, seen.config) {
            Some(NodeProgress::Off { since }) => Some(since),
            _ => health.off_since,
        };
        let skew = seen.config.reuse_delay;
        off_since.is_some_and(|since| seen.nodes.read_at() - since >= seen.config.quarantine + skew)
            || self.healthy_for(health, seen) >= self.healthy_span(seen.config) + skew
    }

    fn healthy_for(&self, health: &NodeHealth, seen: &Observations) -> Millis {
        match self.recorded_progress(health, seen.config) {
            Some(NodeProgress::Healthy { waited, at }) => waited + seen.nodes.healthy_for(health, at),
            _ => seen.nodes.healthy_for(health, self.gone_at),
        }
    }

    /// The recorded progress, unless the node has changed since.
    fn recorded_progress(&self, health: &NodeHealth, config: &PoolConfig) -> Option<NodeProgress> {
        self.progress.filter(|progress| match *progress {
            NodeProgress::Off { since } => health.off_since.is_some() && health.on_at <= since,
            NodeProgress::Healthy { at, .. } => {
                health.unwell_at <= at && health.last.ready_changed + clock_error(config) <= at
            }
        })
    }
}

/// The most by which a time in a Node is off. It has whole seconds, from another clock.
fn clock_error(config: &PoolConfig) -> Millis {
    config.reuse_delay + 1000
}

/// Completes the sentence "The id waits for …".
impl fmt::Display for NodeWait {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::StayHealthy { node: Some(node), span } => {
                write!(formatter, "node {node} to stay Ready and renew its Lease for {}", duration(*span))
            }
            Self::StayHealthy { node: None, span } => {
                write!(formatter, "every node to stay Ready and renew its Lease for {}", duration(*span))
            }
            Self::StayOff { node, span } => {
                write!(
                    formatter,
                    "node {node} to have been deleted or out of service for {}",
                    duration(*span)
                )
            }
            Self::Silent { node } => write!(
                formatter,
                "node {node}, which is silent; bring it back, or once it is off, delete the Node or taint it \
                 node.kubernetes.io/out-of-service"
            ),
        }
    }
}
