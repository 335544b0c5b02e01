//! Spare ids, with which pods start while ZooKeeper cannot serve.
//!
//! 1. The active replica leases rested ids to the cluster, and then lists them in the pool's status ([`stock`]).
//! 2. Any replica may mark a listed id as a pod's by a conditional update, and then give it to the pod ([`take`]).
//! 3. The active replica moves the id to that pod's lease, and only then clears the entry ([`settle`]).
//! 4. An id that is no longer wanted leaves the list first, and ZooKeeper later.
//!
//! No id is freed while it is on the list. A restored etcd brings back an old list, so a list counts
//! only while replicas keep confirming it ([`validity`]).

pub mod settle;
pub mod stock;
pub mod take;
#[cfg(test)]
mod tests;
pub mod validity;

use std::collections::{BTreeMap, BTreeSet};

use super::pod::{DEFAULT_GRACE_SECONDS, grace_period};
use crate::api::{RememberedLease, SpareList};
use crate::clock::Millis;
use crate::lease::{Holder, Instance, Ledger, Name};

/// What the active replica knows of one spare lease of its cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SpareState {
    /// No pod has had it, and it is on its way onto the list.
    Listing,
    /// It is on the list, free or taken.
    Listed,
    /// This replica took it off the list while no pod had it.
    Unlisted {
        /// When the list was first seen without it.
        since: Millis,
    },
    /// It is not on the list, and nothing says why. A pod that nobody remembers may run with it.
    Unaccounted {
        /// When that was first seen.
        since: Millis,
    },
}

/// The spare list in the pool's status, and what a list must say to count.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StoredSpares {
    /// The list as it is stored.
    pub list: Option<SpareList>,
    /// See [`validity::issued_for`]. `None` while this replica has no current confirmation.
    pub issued_for: Option<String>,
    /// The store id of the witness that is stored beside the list.
    pub store_id: String,
}

impl StoredSpares {
    /// The list, if it counts.
    pub fn valid(&self) -> Option<&SpareList> {
        // Release 0.1.0 renews the witness after lost history, but does not record the spare ids again.
        let counts = |list: &&SpareList| {
            Some(&list.issued_for) == self.issued_for.as_ref() && list.store_id == self.store_id
        };
        self.list.as_ref().filter(counts)
    }
}

/// What the active replica knows of its cluster's spare ids.
#[derive(Debug, Default)]
pub struct Spares {
    stored: StoredSpares,
    /// Every id on the stored list, whether that counts or not.
    listed: BTreeSet<u32>,
    /// By instance. It is empty until the list names this replica as its keeper.
    states: BTreeMap<Name, SpareState>,
    /// Names this replica as the keeper, and numbers its leases.
    keeper: u64,
    leases_made: u64,
    was_keeper: bool,
    /// The stored list is older than one that this replica has seen, so etcd was restored.
    is_rolled_back: bool,
    newest_revision: i64,
    /// The longest grace period that a pod with an unaccounted id is taken to have. A restored etcd knows
    /// nothing of that pod, so it is at least Kubernetes' default.
    pub longest_grace: u32,
}

impl Spares {
    /// For a replica that has just become active.
    pub fn new(seed: u64) -> Self {
        Self { keeper: seed, longest_grace: DEFAULT_GRACE_SECONDS, ..Self::default() }
    }

    /// Takes in the pool's status, and returns whether anything has changed.
    pub fn set_stored(&mut self, stored: StoredSpares) -> bool {
        if stored == self.stored {
            return false;
        }
        let list = stored.list.clone().unwrap_or_default();
        let has_gone_back = list.revision < self.newest_revision && stored.list != self.stored.list;
        self.newest_revision = self.newest_revision.max(list.revision);
        self.listed = ids(list.free.iter().copied().chain(list.taken.iter().map(|taken| taken.id))).collect();
        self.stored = stored;
        if has_gone_back || (self.was_keeper && !self.is_keeper()) {
            self.forget();
        }
        self.is_rolled_back = (self.is_rolled_back || has_gone_back) && list.keeper != self.keeper_name();
        self.was_keeper = self.is_keeper();
        let graces = list.taken.iter().map(|taken| grace_period(taken.grace_seconds));
        self.longest_grace = graces.fold(self.longest_grace, u32::max);
        true
    }

    /// Starts anew, because somebody else has kept the list meanwhile or ZooKeeper has lost history.
    pub fn forget(&mut self) {
        self.keeper = fastrand::Rng::with_seed(self.keeper).u64(..);
        self.was_keeper = false;
        self.states.clear();
    }

    /// Brings the states up to date with the ledger and the list.
    pub fn update_states(&mut self, cluster: &str, ledger: &Ledger, now: Millis) {
        if !self.is_keeper() {
            return;
        }
        let state = |holder: &Holder| match self.state(holder) {
            _ if self.listed.contains(&holder.id) => SpareState::Listed,
            Some(SpareState::Listed) => SpareState::Unlisted { since: now },
            Some(state) => state,
            None => SpareState::Unaccounted { since: now },
        };
        self.states =
            leases(cluster, ledger).map(|holder| (holder.instance.clone(), state(&holder))).collect();
    }

    /// Whether the stored list has `id`, so that some replica might hand it out.
    pub fn is_listed(&self, id: u32) -> bool {
        self.listed.contains(&id)
    }

    /// The state of one of this cluster's spare leases, once this replica keeps the list.
    pub fn state(&self, holder: &Holder) -> Option<SpareState> {
        self.states.get(holder.instance).copied()
    }

    /// The list, if it counts.
    pub fn list(&self) -> Option<&SpareList> {
        self.stored.valid().filter(|_| !self.is_rolled_back)
    }

    /// The spare ids that a pod has taken.
    pub fn taken_by<'a>(&'a self, uid: &'a str) -> impl Iterator<Item = &'a RememberedLease> {
        self.list().into_iter().flat_map(|list| &list.taken).filter(move |taken| taken.uid == uid)
    }

    /// Whether some id waits for every node.
    pub fn has_unaccounted(&self) -> bool {
        self.states.values().any(|state| matches!(state, SpareState::Unaccounted { .. }))
    }

    /// Only the keeper adds to the list. Its first write voids those that earlier keepers still have under way.
    fn is_keeper(&self) -> bool {
        self.stored.valid().is_some_and(|list| list.keeper == self.keeper_name())
    }

    fn keeper_name(&self) -> String {
        format!("{:016x}", self.keeper)
    }
}

/// The spare leases of `cluster`.
pub fn leases<'a>(cluster: &'a str, ledger: &'a Ledger) -> impl Iterator<Item = Holder<'a>> {
    ledger.holders_under(Instance::spare_prefix(cluster)).filter(move |holder| holder.is_spare_of(cluster))
}

/// Those of some stored numbers that can be ids.
pub fn ids(stored: impl IntoIterator<Item = i64>) -> impl Iterator<Item = u32> {
    stored.into_iter().filter_map(|id| u32::try_from(id).ok())
}
