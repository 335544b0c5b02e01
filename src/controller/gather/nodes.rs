//! The health of nodes over time, and when it ends a quarantine.
//!
//! A node stays Ready for most of a minute after its kubelet has fallen silent, so only renewals
//! of its Lease count. They are timed by this replica's clock, never by the node's.

use std::collections::{BTreeMap, BTreeSet};

use super::Rules;
use crate::controller::words::span;
use crate::lease::Millis;

const MAX_BEATS: usize = 256;

/// Which nodes are read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Every node.
    All,
    /// These nodes.
    Named(BTreeSet<String>),
}

/// A node and its Lease, read from the API server.
#[derive(Clone, Debug, Default)]
pub struct NodeReading {
    /// When the Node was created.
    pub created: Millis,
    /// When it last became Ready, if it is.
    pub ready_since: Option<Millis>,
    /// Whether it is tainted out-of-service.
    pub out_of_service: bool,
    /// The time in its Lease.
    pub renewed: Option<Millis>,
    /// The time between its kubelet's renewals.
    pub renews_every: Millis,
}

/// One reading of some nodes. Those in scope that it lacks are deleted.
#[derive(Clone, Debug)]
pub struct Census {
    /// What was asked for.
    pub scope: Scope,
    /// When the reading began.
    pub started: Millis,
    /// When it was complete.
    pub finished: Millis,
    /// What was found.
    pub nodes: BTreeMap<String, NodeReading>,
}

/// A renewal, known to lie between two moments.
#[derive(Clone, Copy, Debug)]
struct Beat {
    after: Millis,
    by: Millis,
}

#[derive(Debug, Default)]
struct History {
    last: NodeReading,
    read_at: Millis,
    off_since: Option<Millis>,
    /// The renewals since the node was last unwell or silent.
    beats: Vec<Beat>,
    heard_at: Millis,
    silent: bool,
}

/// What has been seen of the nodes that quarantines wait for.
#[derive(Debug, Default)]
pub struct NodeLog {
    nodes: BTreeMap<String, History>,
    /// When all nodes were first read, and last.
    all: Option<(Millis, Millis)>,
}

impl NodeLog {
    /// Takes in a reading, and forgets the nodes outside its scope.
    pub fn record(&mut self, census: Census, rules: &Rules) {
        let names: BTreeSet<String> = match &census.scope {
            Scope::All => self.nodes.keys().chain(census.nodes.keys()).cloned().collect(),
            Scope::Named(names) => names.clone(),
        };
        let first = self.all.map_or(census.finished, |(first, _)| first);
        self.all = (census.scope == Scope::All).then_some((first, census.started));
        self.nodes.retain(|name, _| names.contains(name));
        for name in names {
            let reading = census.nodes.get(&name);
            let history = self
                .nodes
                .entry(name)
                .or_insert_with(|| History { heard_at: census.finished, ..History::default() });
            history.record(reading, &census, rules);
        }
    }

    /// What must still happen before a pod that was gone at `since` has surely stopped, if
    /// anything. With no `node`, it could be on any.
    pub fn awaits(
        &self,
        node: Option<&str>,
        since: Millis,
        grace_seconds: u32,
        rules: &Rules,
    ) -> Option<String> {
        let since = since.clamp(0, Millis::MAX / 2);
        let healthy_for = rules.quarantine + Millis::from(grace_seconds) * 1000;
        let stay_ready =
            |who: &str| format!("{who} to stay Ready and renew its Lease for {}", span(healthy_for));
        let describe = |name: &str, history: &History| match history {
            History { off_since: Some(_), .. } => {
                format!("node {name} to have been deleted or out of service for {}", span(rules.quarantine))
            }
            History { silent: true, .. } => format!(
                "node {name}, which is silent; bring it back, or once it is off, delete the Node or taint it \
                 node.kubernetes.io/out-of-service"
            ),
            _ => stay_ready(&node.map_or("every node".into(), |name| format!("node {name}"))),
        };
        let blocks = |history: &History| !history.clears(since, healthy_for, rules);
        if let Some(name) = node {
            let Some(history) = self.nodes.get(name) else {
                return Some(stay_ready(&format!("node {name}")));
            };
            return blocks(history).then(|| describe(name, history));
        }
        // A node that joined later never had the pod. Creation times have whole seconds.
        let candidates =
            self.nodes.iter().filter(|(_, history)| history.last.created <= since + rules.reuse_delay + 1000);
        if let Some((name, history)) =
            candidates.filter(|(_, history)| blocks(history)).min_by_key(|(_, history)| !history.silent)
        {
            return Some(describe(name, history));
        }
        // Nodes that were deleted before the first reading need their time too.
        let waited = self.all.is_some_and(|(first, last)| last >= first.max(since) + rules.quarantine);
        (!waited).then(|| stay_ready("every node"))
    }
}

impl History {
    fn record(&mut self, reading: Option<&NodeReading>, census: &Census, rules: &Rules) {
        let previous_read = std::mem::replace(&mut self.read_at, census.started);
        let Some(node) = reading.filter(|node| !node.out_of_service) else {
            self.off_since.get_or_insert(census.finished);
            (self.beats, self.silent, self.last.renewed) = (Vec::new(), false, None);
            return;
        };
        let tolerance = 2 * (node.renews_every + rules.survey_every());
        let step = self.last.renewed.zip(node.renewed).map_or(0, |(before, now)| now - before);
        if node.ready_since.is_none() || node.ready_since != self.last.ready_since || step.abs() > tolerance {
            self.beats.clear();
        }
        if step != 0 && node.ready_since.is_some() {
            self.heard_at = census.finished;
            if self.beats.len() == MAX_BEATS {
                // Fewer beats can only make a quarantine start later.
                self.beats = self.beats.iter().step_by(2).copied().collect();
            }
            self.beats.push(Beat { after: previous_read, by: census.finished });
        }
        self.silent = node.ready_since.is_none() || census.started - self.heard_at > tolerance;
        (self.last, self.off_since) = (node.clone(), None);
    }

    fn clears(&self, since: Millis, healthy_for: Millis, rules: &Rules) -> bool {
        if let Some(off) = self.off_since {
            return self.read_at >= off.max(since) + rules.quarantine;
        }
        let first = self.beats.get(self.beats.partition_point(|beat| beat.after < since));
        first.zip(self.beats.last()).is_some_and(|(first, last)| last.after >= first.by + healthy_for)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GRACE: u32 = 5;

    /// Reads the nodes once a second, and returns the first second at which a pod that was gone
    /// at second 0 is cleared. `nodes` gives each node's reading at a second.
    fn cleared_at(
        node: Option<&str>,
        nodes: impl Fn(i64) -> Vec<(&'static str, NodeReading)>,
    ) -> Option<i64> {
        let rules = Rules {
            pool: "p".into(),
            machine_bits: 4,
            expire_after: 5000,
            quarantine: 10_000,
            reuse_delay: 1000,
            reserved: Vec::new(),
            terminating: false,
        };
        let mut log = NodeLog::default();
        (0..200).find(|second| {
            let scope = node.map_or(Scope::All, |name| Scope::Named([name.to_owned()].into()));
            let nodes = nodes(*second).into_iter().map(|(name, node)| (name.to_owned(), node)).collect();
            log.record(Census { scope, started: second * 1000, finished: second * 1000, nodes }, &rules);
            log.awaits(node, 0, GRACE, &rules).is_none()
        })
    }

    fn renewed(second: i64) -> NodeReading {
        NodeReading {
            ready_since: Some(0),
            renewed: Some(second * 1000),
            renews_every: 1000,
            ..NodeReading::default()
        }
    }

    #[test]
    fn a_healthy_node_clears_after_quarantine_and_grace_whatever_its_clock_says() {
        for skew in [-3600, 0, 3600] {
            assert_eq!(cleared_at(Some("a"), |second| vec![("a", renewed(second + skew))]), Some(17));
        }
    }

    #[test]
    fn a_node_that_is_ready_but_silent_never_clears() {
        assert_eq!(cleared_at(Some("a"), |_| vec![("a", renewed(0))]), None);
    }

    #[test]
    fn silence_starts_the_wait_again() {
        let frozen = |second| vec![("a", renewed(if (5..40).contains(&second) { 5 } else { second }))];
        assert_eq!(cleared_at(Some("a"), frozen), Some(56));
    }

    #[test]
    fn a_node_that_is_off_clears_after_the_quarantine() {
        assert_eq!(
            cleared_at(Some("a"), |second| if second < 30 { vec![("a", renewed(0))] } else { vec![] }),
            Some(40)
        );
        let tainted = |second| vec![("a", NodeReading { out_of_service: second >= 30, ..renewed(0) })];
        assert_eq!(cleared_at(Some("a"), tainted), Some(40));
    }

    #[test]
    fn an_unknown_node_waits_for_all_that_existed() {
        assert_eq!(cleared_at(None, |second| vec![("a", renewed(second)), ("b", renewed(0))]), None);
        let newcomer = NodeReading { created: 5000, ..renewed(0) };
        assert_eq!(
            cleared_at(None, |second| vec![("a", renewed(second)), ("b", newcomer.clone())]),
            Some(17)
        );
        assert_eq!(cleared_at(None, |_| vec![]), Some(10));
    }
}
