//! What makes a store the only writer of one cluster's leases.

use crate::lease::{Dir, Key, Ledger, Name};

/// A znode that every transaction checks, and that the next active replica deletes.
#[derive(Clone, Debug)]
pub struct Fence {
    /// The znode's path.
    pub epoch: String,
    /// The cluster's UID.
    pub cluster: Name,
}

impl Fence {
    /// The key of the cluster's record.
    pub(super) fn cluster_record(&self) -> Key {
        Dir::Clusters.key(self.cluster.clone())
    }

    /// Whether a znode is part of one of the cluster's leases, which nobody else creates.
    pub(super) fn covers(&self, key: &Key, ledger: &Ledger) -> bool {
        matches!(key.dir, Dir::Held | Dir::Stable | Dir::Holders)
            && ledger.holder_record(&key.name).is_some_and(|record| *record.cluster == *self.cluster)
    }
}
