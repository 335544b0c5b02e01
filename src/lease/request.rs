//! What can be asked of the store, and what it answers.

use super::layout::check_name;
use super::{Error, Member, Millis, Name, Note};

const PLACEHOLDER_PREFIX: &str = "machineid-reserved-";

/// Whoever holds a lease: one process, or one of a pod's ids.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instance {
    pub(super) name: Name,
    pub(super) stable: bool,
}

impl Instance {
    /// An instance called `name`. The lease of a `stable` one is never taken over.
    pub fn new(name: &str, stable: bool) -> Result<Self, Error> {
        check_name(name)?;
        Ok(Self { name: name.into(), stable })
    }

    /// The instance that holds the reserved `id`, the same for every cluster.
    pub fn placeholder(id: u32) -> Self {
        Self { name: format!("{PLACEHOLDER_PREFIX}{id}").into(), stable: true }
    }

    /// The instance in `slot` of those whose names start with `prefix`, a valid name.
    pub(crate) fn in_slot(prefix: &str, slot: u32) -> Self {
        Self { name: format!("{prefix}{slot}").into(), stable: true }
    }

    /// Its name in ZooKeeper.
    pub fn name(&self) -> &Name {
        &self.name
    }

    /// Whether its lease is never taken over.
    pub fn is_stable(&self) -> bool {
        self.stable
    }
}

pub(super) fn is_placeholder(name: &str) -> bool {
    name.starts_with(PLACEHOLDER_PREFIX)
}

/// One version of a lease.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lease {
    /// Its holder.
    pub instance: Instance,
    /// The machine id.
    pub id: u32,
    /// No earlier holder used the id after this moment.
    pub watermark: Millis,
    /// The stored stamp, which is the lease's version.
    pub stamp: Millis,
}

/// Where a claim may find an id. It tries them in this order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sources {
    /// The instance's own lease.
    pub own: bool,
    /// Ids released at or before this moment, and those that this store released for a pod.
    pub released_before: Option<Millis>,
    /// Ids never handed out.
    pub new: bool,
    /// Leases that are not stable and have lapsed.
    pub expired: Option<Cutoff>,
}

/// When a lease counts as lapsed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cutoff {
    /// Its stamp is at or before this moment.
    pub stamped: Millis,
    /// The server last wrote it at or before this moment.
    pub written: Millis,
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
    pub note: Option<Note>,
}

/// A change to a namespace. One that names a lease does nothing unless that version is current.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Request {
    /// Takes ids.
    Claim(Claim),
    /// Raises a lease's stamp, and replaces its note if one is given.
    Renew { lease: Lease, note: Option<Note> },
    /// Ends a lease. With `keep`, the id stays the instance's and only the stamp rises.
    Release { lease: Lease, watermark: Millis, keep: bool },
    /// Moves a lease to another instance.
    Transfer { lease: Lease, to: Instance, note: Note },
    /// Records that `instance` uses `id`, takes the id out of the released ones, moves the counter
    /// past it, and deletes the leases in `displace`. `beside` names the id's other holders.
    Restore { instance: Instance, id: u32, note: Note, displace: Vec<Lease>, beside: Vec<Name> },
    /// Gives an id that nobody holds to its placeholder.
    Reserve { id: u32 },
    /// Moves the counter past `id`, the next new one, and releases the id unless it is held.
    Skip { id: u32 },
    /// Releases an id that was handed out and is in no node.
    Recover { id: u32 },
    /// Deletes the note and the stable mark of an instance that has no lease.
    Tidy { instance: Name },
    /// Writes a cluster's node, and raises the counter to at least `issued`.
    Enrol { cluster: Name, member: Member, issued: u32 },
    /// Deletes a cluster's node.
    Dismiss { cluster: Name },
}

impl Request {
    /// How many leases it may write or delete.
    pub(super) fn leases(&self) -> usize {
        match self {
            Self::Claim(claim) => claim.instances.len(),
            Self::Restore { displace, .. } => 1 + displace.len(),
            _ => 1,
        }
    }
}

/// The leases that a request wrote or ended, or `None` if it could not be met.
pub type Outcome = Option<Vec<Lease>>;
