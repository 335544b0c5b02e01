//! The state of a pool, and every reason for which it does not serve.
//!
//! `docs/architecture.md` has the diagram.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::ResourceExt;

use super::allocation;
use super::condition::Condition;
use super::config::PoolConfig;
use super::observations::Observations;
use crate::api::{MachineIdNamespace, Reason};
use crate::clock::Millis;
use crate::lease::{Dir, Key};
use crate::text::timestamp;

/// What a pool does for pods.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PoolState {
    /// Ids are handed out and released.
    Serving,
    /// ZooKeeper has just lost history. Nothing is handed out or released, so that every cluster
    /// can record its running pods again and CosId clients' leases can lapse.
    Paused {
        /// The earliest end.
        until: Millis,
    },
    /// Some cluster is not yet sure that no forgotten pod runs. Only ids that were never used, or
    /// that were released since the loss, are handed out.
    Cautious,
    /// Nothing is handed out until the cause is gone.
    Blocked(Blocker),
}

/// Why a pool is blocked. [`Blocker::condition`] says what to do about each.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Blocker {
    NotFound,
    InvalidSpec {
        problem: String,
    },
    DuplicateNamespace {
        owner: String,
        namespace: String,
    },
    ZooKeeperUnavailable {
        cause: String,
    },
    /// Another cluster with this one's UID uses the same ZooKeeper.
    ClonedCluster {
        message: String,
    },
    /// Without the watch, a pod could be running with any id.
    PodWatchBroken,
    MalformedCounter {
        path: String,
    },
    MalformedClusterRecord {
        path: String,
    },
    UsedByCosId5 {
        path: String,
    },
    /// A running pod's id is not on record, so the ledger could give it to another.
    RestoringRecords,
    /// Without the witness in the pool's status, a loss of history would go unnoticed.
    WitnessNotStored,
    /// The pool's worker has panicked, and is about to start again.
    InternalError,
}

/// What the state depends on, besides the observations.
#[derive(Clone, Copy, Debug)]
pub struct Checks {
    /// CosId 5 keeps leases under the pool's name.
    pub used_by_cosid5: bool,
    /// Every live pod's ids are on record.
    pub all_recorded: bool,
    /// The pool's status has the witness for the current cluster record.
    pub witness_stored: bool,
}

impl PoolState {
    /// The state of a pool whose znodes have been read. The first rule that applies decides.
    pub fn of(seen: &Observations, checks: Checks) -> Self {
        if let Some(blocker) = damage(seen) {
            return Self::Blocked(blocker);
        }
        let recovery = seen.ledger.clusters().get(seen.cluster).and_then(|record| record.value.recovery);
        if let Some(recovery) = recovery.filter(|recovery| !recovery.resumed) {
            // A CosId client that has lost its lease stops within `expireAfter`, by its own clock.
            let until = recovery.distrusts_until.saturating_add(seen.config.expire_after);
            return Self::Paused { until: if recovery.brief { recovery.since } else { until } };
        }
        if checks.used_by_cosid5 {
            return Self::Blocked(Blocker::UsedByCosId5 { path: seen.ledger.layout().cosid5() });
        }
        if !checks.all_recorded {
            return Self::Blocked(Blocker::RestoringRecords);
        }
        if !checks.witness_stored {
            return Self::Blocked(Blocker::WitnessNotStored);
        }
        if allocation::distrusted_until(seen.ledger).is_some() {
            return Self::Cautious;
        }
        Self::Serving
    }

    /// Whether pods may be given ids.
    pub fn allows_grants(&self) -> bool {
        matches!(self, Self::Serving | Self::Cautious)
    }

    /// Whether reservations may be written and missing ids recovered.
    pub fn allows_upkeep(&self) -> bool {
        self.allows_grants() || *self == Self::Blocked(Blocker::WitnessNotStored)
    }

    /// Whether the ledger can be believed enough to end leases.
    pub fn allows_releases(&self) -> bool {
        self.allows_grants()
            || self.is_transient()
            || matches!(self, Self::Blocked(Blocker::UsedByCosId5 { .. }))
    }

    /// Whether the state usually passes in a moment, so that it is reported only when it lasts.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Blocked(Blocker::RestoringRecords | Blocker::WitnessNotStored))
    }

    /// The pool's Ready condition.
    pub fn ready_condition(&self, pool: &str, terminating: bool) -> Condition {
        match self {
            Self::Blocked(blocker) => blocker.condition(),
            Self::Paused { until } => Condition::new_false(
                Reason::Recovering,
                format!(
                    "ZooKeeper has lost history of pool {pool}. Running pods keep their ids. Until {}, new \
                     pods start only while spare ids last.",
                    timestamp(*until)
                ),
            ),
            Self::Serving | Self::Cautious if terminating => Condition::new_true(
                Reason::Terminating,
                "The pool has been deleted. It goes on serving until its last pod has ended. If that was a mistake, \
                 keep its manifest applied, so that it is created again when it goes.",
            ),
            Self::Serving | Self::Cautious => Condition::new_true(Reason::Ready, "Ids are handed out."),
        }
    }

    /// The condition of the pool's waiting pods, if the state is why they wait.
    pub fn pod_condition(&self, pool: &str) -> Option<Condition> {
        match self {
            Self::Serving | Self::Cautious => None,
            Self::Paused { .. } => Some(self.ready_condition(pool, false)),
            Self::Blocked(blocker) => Some(blocker.pod_condition(pool)),
        }
    }
}

/// The malformed znode that keeps the pool from being written at all, if there is one.
pub fn damage(seen: &Observations) -> Option<Blocker> {
    let malformed_path =
        |key: Key| seen.ledger.malformed().contains_key(&key).then(|| seen.ledger.layout().path(&key));
    if seen.ledger.malformed().is_empty() {
        return None;
    }
    if let Some(path) = malformed_path(Key::counter()) {
        return Some(Blocker::MalformedCounter { path });
    }
    malformed_path(Dir::Clusters.key(seen.cluster.clone()))
        .map(|path| Blocker::MalformedClusterRecord { path })
}

/// The pools that their own spec blocks, whatever ZooKeeper holds.
pub fn blocked_by_spec(pools: &BTreeMap<String, Arc<MachineIdNamespace>>) -> BTreeMap<String, Blocker> {
    // The finalizer marks the pool that has leases, even if another was created in the same second.
    let mut oldest_first: Vec<_> = pools.values().collect();
    oldest_first.sort_by_key(|pool| (!pool.has_finalizer(), pool.creation_timestamp()));
    let mut owners = BTreeMap::new();
    let mut blocked = BTreeMap::new();
    for pool in oldest_first {
        let name = pool.name_any();
        let namespace = pool.cosid_namespace();
        let owner = owners.entry(namespace.clone()).or_insert_with(|| name.clone()).clone();
        if owner != name {
            blocked.insert(name, Blocker::DuplicateNamespace { owner, namespace });
        } else if let Err(problem) = PoolConfig::of(pool) {
            blocked.insert(name, Blocker::InvalidSpec { problem: problem.to_string() });
        }
    }
    blocked
}

impl Blocker {
    /// The pool's Ready condition.
    pub fn condition(&self) -> Condition {
        let malformed = |path: &String| {
            format!(
                "The znode {path:?} is malformed, so no id is handed out. Repair it, or delete it: the pool \
                 then pauses as it does when ZooKeeper has lost data."
            )
        };
        match self {
            Self::NotFound => Condition::new_false(Reason::NotFound, "The pool does not exist."),
            Self::InvalidSpec { problem } => Condition::new_false(Reason::InvalidSpec, problem),
            Self::DuplicateNamespace { owner, namespace } => Condition::new_false(
                Reason::DuplicateNamespace,
                format!(
                    "Pool {owner} already uses cosidNamespace {namespace}. Use that pool, and delete this one."
                ),
            ),
            Self::ZooKeeperUnavailable { cause } => Condition::new_false(
                Reason::ZooKeeperUnavailable,
                format!("Running pods keep their ids, and new pods start only while spare ids last: {cause}"),
            ),
            Self::ClonedCluster { message } => Condition::new_false(Reason::ClonedCluster, message),
            Self::PodWatchBroken => Condition::new_false(
                Reason::PodWatchBroken,
                "The operator cannot watch pods, so no id is handed out or released. Its log has the API server's answer.",
            ),
            Self::MalformedCounter { path } => {
                Condition::new_false(Reason::MalformedCounter, malformed(path))
            }
            Self::MalformedClusterRecord { path } => {
                Condition::new_false(Reason::MalformedNode, malformed(path))
            }
            Self::UsedByCosId5 { path } => Condition::new_false(
                Reason::UsedByCosId5,
                format!(
                    "CosId 5 keeps leases in {path} and cannot see this pool's, so ids would collide. Use another \
                     cosidNamespace, or retire those clients and delete that znode."
                ),
            ),
            Self::RestoringRecords => Condition::new_false(
                Reason::RestoringRecords,
                "A running pod's id cannot be written to ZooKeeper, so no other id is handed out. See the \
                 Consistent condition and the operator's log.",
            ),
            Self::InternalError => Condition::new_false(
                Reason::InternalError,
                "The operator's work on this pool has failed and starts again. Running pods keep their ids. Its log has the cause.",
            ),
            Self::WitnessNotStored => Condition::new_false(
                Reason::WitnessNotStored,
                "The operator has not been able to write the pool's status, which it needs in order to notice \
                 when ZooKeeper loses data. See its log.",
            ),
        }
    }

    /// The condition of the pool's waiting pods. Their team cannot follow the advice that is meant for the admin.
    pub fn pod_condition(&self, pool: &str) -> Condition {
        let message = match self {
            Self::NotFound => format!(
                "Pool {pool} does not exist. Check the pod's label, or ask for the pool to be created."
            ),
            Self::ZooKeeperUnavailable { .. } => format!(
                "Pool {pool} cannot reach ZooKeeper, and has no spare id for this pod. The pod starts when ZooKeeper is back."
            ),
            _ => format!(
                "Pool {pool} is not ready ({}). The pod starts when the pool's admin has put that right.",
                self.condition().reason
            ),
        };
        Condition::new_false(Reason::PoolNotReady, message)
    }
}
