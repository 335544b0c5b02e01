//! Everything that a decision about a pool may look at.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::allocation::FAR_AHEAD;
use super::config::PoolConfig;
use super::node::NodeHistory;
use super::pod::{Liveness, NamespacedName, Pod};
use super::pool_pods::PoolPods;
use super::spares::Spares;
use crate::clock::Millis;
use crate::lease::{Holder, HolderRecord, Instance, Ledger, Name, PodEnd};

/// How long a live read of a pod counts as current.
const FRESH_FOR: Millis = 10_000;

/// A live read of a pod. Unlike the cache, it can prove that the pod is gone.
#[derive(Clone, Debug)]
pub struct PodRead {
    /// When it was sent.
    pub started: Millis,
    /// The pod, if it exists.
    pub pod: Option<Pod>,
}

impl PodRead {
    fn shows_live(&self) -> bool {
        self.pod.as_ref().is_some_and(Pod::is_live)
    }
}

/// The pods that a StatefulSet wants.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StatefulSet {
    /// Their ordinals.
    pub ordinals: Range<i64>,
    /// The pool that they draw from.
    pub pool: Option<String>,
}

/// What this replica has learnt since it became active, besides the cache and the ledger.
#[derive(Debug, Default)]
pub struct LiveReads {
    /// The last read of each pod that needed one.
    pub pods: BTreeMap<Name, PodRead>,
    /// The StatefulSets that ids are kept for.
    pub stateful_sets: BTreeMap<NamespacedName, StatefulSet>,
    /// The pods that were seen live. No lost history can have given their ids to another.
    pub seen_live: BTreeSet<Name>,
    /// The cluster's spare ids.
    pub spares: Spares,
}

/// One look at a pool.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Observations<'a> {
    /// This cluster's UID.
    pub cluster: &'a Name,
    pub config: &'a PoolConfig,
    pub ledger: &'a Ledger,
    pub pods: &'a PoolPods,
    pub reads: &'a LiveReads,
    pub nodes: &'a NodeHistory,
    pub now: Millis,
}

/// What the cache, live reads and the holder record together say of a pod.
#[derive(Clone, Copy, Debug)]
pub enum PodStatus<'a> {
    /// It runs, or may yet.
    Live(&'a Pod),
    /// It is known to have stopped.
    Stopped {
        /// The last moment at which it could have run; 0 if it never did.
        at: Millis,
    },
    /// It is gone, and may still run.
    Unproven {
        /// When that was confirmed.
        since: Millis,
    },
    /// The cache lacks it, which proves nothing.
    Unknown,
}

impl<'a> Observations<'a> {
    /// What has become of a pod. What the API server shows now beats what its holder record remembers.
    pub fn pod_status(&self, uid: &str, record: Option<&HolderRecord>) -> PodStatus<'a> {
        let cached = self.pods.get(uid);
        let read = self.current_read(uid);
        let read_says_ended = read.is_some_and(|read| !read.shows_live());
        if let Some(cached) = cached.filter(|cached| cached.is_live() && !read_says_ended) {
            return PodStatus::Live(&cached.pod);
        }
        let quarantined_since = match record.and_then(|record| record.end.as_ref()) {
            Some(PodEnd::Stopped { at }) => return PodStatus::Stopped { at: *at },
            Some(PodEnd::Unproven { since, .. }) => Some(*since),
            None => None,
        };
        let mut is_gone = read.is_some_and(|read| read.pod.is_none());
        for pod in self.versions_of(uid) {
            // A report from one node says nothing of another that the API server has forgotten.
            let ran_elsewhere =
                record.is_some_and(|it| it.rebound || (it.node.is_some() && it.node != pod.node));
            match pod.liveness {
                Liveness::Live => {}
                Liveness::NeverRan if !record.is_some_and(HolderRecord::may_have_run) => {
                    return PodStatus::Stopped { at: 0 };
                }
                Liveness::Stopped { at } if !ran_elsewhere => return PodStatus::Stopped { at },
                _ => is_gone = true,
            }
        }
        if is_gone {
            return PodStatus::Unproven { since: quarantined_since.unwrap_or(self.now) };
        }
        // A pod that a later read still finds has only lost its label.
        let removed_at = cached.and_then(|cached| cached.removed_at).unwrap_or(Millis::MIN);
        if let Some(pod) = read.filter(|read| read.started >= removed_at).and_then(|read| read.pod.as_ref()) {
            return PodStatus::Live(pod);
        }
        quarantined_since.map_or(PodStatus::Unknown, |since| PodStatus::Unproven { since })
    }

    /// The last live read of a pod, unless it found the pod ended and the watch has since shown it live.
    fn current_read(&self, uid: &str) -> Option<&'a PodRead> {
        let read = self.reads.pods.get(uid)?;
        let is_live_since =
            self.pods.get(uid).is_some_and(|cached| cached.is_live() && cached.updated_at > read.started);
        (read.shows_live() || !is_live_since).then_some(read)
    }

    /// The pod as a live read has just shown it.
    pub fn freshly_read(&self, uid: &str) -> Option<&'a Pod> {
        self.current_read(uid).filter(|_| self.has_fresh_read(uid))?.pod.as_ref()
    }

    /// The last versions of a pod: the cache's and a live read's.
    pub fn versions_of(&self, uid: &str) -> impl Iterator<Item = &'a Pod> + use<'a> {
        let read = self.current_read(uid).and_then(|read| read.pod.as_ref());
        self.pods.get(uid).map(|cached| &cached.pod).into_iter().chain(read)
    }

    /// The pods that run or may yet, whether the watch shows them or only a live read.
    pub fn live_pods(&self) -> impl Iterator<Item = &'a Pod> {
        let unwatched = self.reads.pods.iter().filter(|(uid, _)| !self.is_watched(uid));
        let unwatched = unwatched.filter_map(|(_, read)| read.pod.as_ref());
        self.pods.present().map(|cached| &cached.pod).chain(unwatched).filter(|pod| pod.is_live())
    }

    /// Whether the watch shows the pod, and so will tell of its end.
    pub fn is_watched(&self, uid: &str) -> bool {
        self.pods.get(uid).is_some_and(|cached| cached.removed_at.is_none())
    }

    /// Whether the API server itself has just told what became of a pod.
    pub fn has_fresh_read(&self, uid: &str) -> bool {
        self.current_read(uid).is_some_and(|read| self.now - read.started <= FRESH_FOR)
    }

    /// `stored`, with the node and the grace period of the pod's last versions.
    pub fn updated_record(&self, stored: &HolderRecord) -> HolderRecord {
        let mut record = stored.clone();
        for pod in self.versions_of(&stored.uid) {
            record =
                HolderRecord { end: stored.end.clone(), ..pod.holder_record(self.cluster, Some(&record)) };
        }
        record
    }

    /// The leases of this cluster's pods.
    pub fn own_holders(&self) -> impl Iterator<Item = Holder<'a>> + use<'a> {
        let cluster = self.cluster;
        let named_like_ours = self.ledger.holders_under(Instance::cluster_prefix(cluster));
        named_like_ours.filter(|holder| holder.record_in(cluster).is_some())
    }

    /// The leases of one of this cluster's pods.
    pub fn holders_for(&self, uid: &str) -> Vec<Holder<'a>> {
        self.ledger.holders_under(Instance::pod_prefix(self.cluster, uid)).collect()
    }

    /// The instances under which a pod can take further ids.
    pub fn vacant_instances(&self, uid: &'a str) -> impl Iterator<Item = Instance> + use<'a> {
        let Self { cluster, ledger, .. } = *self;
        let instances = (0..u32::MAX).map(move |number| Instance::of_pod(cluster, uid, number));
        instances.filter(|instance| ledger.is_vacant(instance.name()))
    }

    /// Whether only a broken clock can have written `moment`.
    pub fn is_far_ahead(&self, moment: Millis) -> bool {
        moment > self.now + FAR_AHEAD
    }
}

/// Owns the observations of one look at a pool, for callers that keep no cache.
#[allow(missing_docs)]
pub struct Snapshot {
    pub cluster: Name,
    pub config: PoolConfig,
    pub ledger: Ledger,
    pub pods: PoolPods,
    pub reads: LiveReads,
    pub nodes: NodeHistory,
    pub now: Millis,
}

impl Snapshot {
    /// A look at the `listed` pods and the ledger, with no live reads yet.
    pub fn new(cluster: Name, config: PoolConfig, ledger: Ledger, listed: Vec<Pod>, now: Millis) -> Self {
        let mut pods = PoolPods::default();
        for pod in listed {
            pods.apply(pod, now);
        }
        Self {
            cluster,
            config,
            ledger,
            pods,
            reads: LiveReads::default(),
            nodes: NodeHistory::default(),
            now,
        }
    }

    /// What decisions take.
    pub fn observe(&self) -> Observations<'_> {
        let Self { cluster, config, ledger, pods, reads, nodes, now } = self;
        Observations { cluster, config, ledger, pods, reads, nodes, now: *now }
    }
}
