//! The names under which leases are held. CosId calls such a name an instance.

use super::layout::{BadName, Name, check_name};
use crate::clock::Millis;

const RESERVATION_PREFIX: &str = "machineid-reserved-";
pub(super) const SPARE_PREFIX: &str = "machineid-spare-";

/// The name of one lease: of a process, or of one of a pod's ids.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instance {
    pub(super) name: Name,
    pub(super) stable: bool,
}

impl Instance {
    /// An instance called `name`. The lease of a `stable` one is never taken over.
    pub fn new(name: &str, stable: bool) -> Result<Self, BadName> {
        check_name(name)?;
        Ok(Self { name: name.into(), stable })
    }

    /// The instance that holds the reserved `id`, the same for every cluster.
    pub fn reservation(id: u32) -> Self {
        Self { name: format!("{RESERVATION_PREFIX}{id}").into(), stable: true }
    }

    /// An instance that holds a spare id of `cluster`. No two have the same `number`.
    pub fn spare(cluster: &str, number: u64) -> Self {
        Self { name: format!("{}{number:x}", Self::spare_prefix(cluster)).into(), stable: true }
    }

    /// What the names of all of a cluster's spare ids start with.
    pub fn spare_prefix(cluster: &str) -> String {
        [SPARE_PREFIX, cluster, "-"].concat()
    }

    /// The instance for a pod's lease with this number. Both UIDs come from the API server.
    pub fn of_pod(cluster: &str, pod_uid: &str, number: u32) -> Self {
        Self { name: format!("{}{number}", Self::pod_prefix(cluster, pod_uid)).into(), stable: true }
    }

    /// What the names of all of a pod's instances start with.
    pub fn pod_prefix(cluster: &str, pod_uid: &str) -> String {
        Self::cluster_prefix(cluster) + pod_uid + "-"
    }

    /// What the names of all of a cluster's pods' instances start with. Names are short because
    /// CosId lists them all in one reply, which its client limits to 1 MB.
    pub fn cluster_prefix(cluster: &str) -> String {
        ["k8s-", cluster.get(..8).unwrap_or(cluster), "-"].concat()
    }

    /// The instance for one id of one attempt of the process with `mark`.
    pub fn of_process(mark: u64, attempt: u32, number: u32) -> Self {
        Self { name: format!("{}{attempt}-{number}", Self::process_prefix(mark)).into(), stable: true }
    }

    /// What the names of all of a process's instances start with.
    pub fn process_prefix(mark: u64) -> String {
        format!("machineid-exec-{mark:016x}-")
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

pub(super) fn is_reservation(name: &str) -> bool {
    name.starts_with(RESERVATION_PREFIX)
}

/// The cluster whose spare id an instance holds, if it holds one.
pub(super) fn cluster_of_spare(name: &str) -> Option<&str> {
    Some(name.strip_prefix(SPARE_PREFIX)?.rsplit_once('-')?.0)
}

/// One version of a lease.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lease {
    /// Its name.
    pub instance: Instance,
    /// The machine id.
    pub id: u32,
    /// No earlier holder used the id after this moment. The word is CosId's.
    pub watermark: Millis,
    /// The stored stamp, which is the lease's version.
    pub stamp: Millis,
}
