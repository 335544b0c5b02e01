//! What can be asked of the store, and what it answers.

use super::allocation::Sources;
use super::release::Proof;
use crate::lease::{ClusterRecord, HolderRecord, Instance, Lease, Name};

/// A change to a pool's znodes. One that names a lease does nothing unless that version is current.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Request {
    /// Takes ids.
    Claim(Claim),
    /// Raises a lease's stamp, and replaces its holder record if one is given.
    Renew { lease: Lease, record: Option<HolderRecord> },
    /// Ends a lease and frees its id.
    Release(Proof),
    /// Ends a lease and gives its id straight to another instance.
    Transfer { proof: Proof, to: Instance, record: HolderRecord },
    /// Records an id that is already in use.
    Restore(Restore),
    /// Gives an id that nobody holds to its reservation.
    Reserve { id: u32 },
    /// Moves the counter past `id`, the next new one, and releases the id unless it is held.
    Skip { id: u32 },
    /// Releases an id that was handed out and is in no znode.
    Recover { id: u32 },
    /// Deletes the holder record and the stable mark of an instance that has no lease.
    DeleteOrphan { instance: Name },
    /// Writes a cluster's record, and raises the counter to at least `issued`.
    Register { cluster: Name, record: ClusterRecord, issued: u32 },
    /// Deletes a cluster's record.
    Unregister { cluster: Name },
}

/// A request for one id for each of some instances: all or none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim {
    /// The instances.
    pub instances: Vec<Instance>,
    /// The highest id that they can use.
    pub max: u32,
    /// Where the ids may come from.
    pub sources: Sources,
    /// What to write beside each lease.
    pub record: Option<HolderRecord>,
}

/// Writes a lease for an id that is in use, takes the id out of the released ones and moves the
/// counter past it. The id stays held, so deleting other leases on it frees nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Restore {
    /// The lease's name.
    pub instance: Instance,
    /// The id.
    pub id: u32,
    /// What to write beside the lease. A spare id has nothing.
    pub record: Option<HolderRecord>,
    /// The other leases on the id that are deleted.
    pub displace: Vec<Lease>,
    /// The other leases on the id that stay.
    pub beside: Vec<Name>,
}

impl Request {
    /// How many leases it may write or delete.
    pub fn leases(&self) -> usize {
        match self {
            Self::Claim(claim) => claim.instances.len(),
            Self::Restore(restore) => 1 + restore.displace.len(),
            _ => 1,
        }
    }
}

/// The leases that a request wrote or ended, or `None` if it could not be met.
pub type Outcome = Option<Vec<Lease>>;
