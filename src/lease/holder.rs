//! A lease together with whoever holds it.

use super::instance::{Instance, Lease};
use super::layout::Name;
use super::process::ProcessRecord;
use super::records::HolderRecord;
use crate::clock::Millis;

/// Whoever holds one id, as the ledger shows it.
#[derive(Clone, Copy, Debug)]
pub struct Holder<'a> {
    /// The lease's name.
    pub instance: &'a Name,
    /// The machine id.
    pub id: u32,
    /// The stored stamp.
    pub stamp: Millis,
    /// When ZooKeeper last wrote the lease.
    pub mtime: Millis,
    /// Whether the lease has the stable mark.
    pub stable: bool,
    /// What kind of holder it is.
    pub kind: HolderKind<'a>,
}

/// What kind of holder a lease has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HolderKind<'a> {
    /// A pod of this cluster or another.
    Pod(&'a HolderRecord),
    /// A command under `machineid exec`.
    Process(&'a HolderRecord, &'a ProcessRecord),
    /// The stand-in for a hand-configured machine.
    Reservation,
    /// A cluster that keeps the id at hand for an outage.
    Spare {
        /// The cluster's UID.
        cluster: &'a str,
    },
    /// A program that uses CosId.
    CosIdClient,
    /// The holder record cannot be read.
    Unknown,
}

impl<'a> Holder<'a> {
    /// The lease at this version.
    pub fn lease(&self) -> Lease {
        let instance = Instance { name: self.instance.clone(), stable: self.stable };
        Lease { instance, id: self.id, watermark: self.stamp, stamp: self.stamp }
    }

    /// The holder record, if the holder is a pod.
    pub fn record(&self) -> Option<&'a HolderRecord> {
        match self.kind {
            HolderKind::Pod(record) => Some(record),
            _ => None,
        }
    }

    /// The holder record, if the holder is a pod of `cluster`.
    pub fn record_in(&self, cluster: &str) -> Option<&'a HolderRecord> {
        self.record().filter(|record| record.cluster == cluster)
    }

    /// Whether it is a spare id of `cluster`.
    pub fn is_spare_of(&self, cluster: &str) -> bool {
        self.kind == HolderKind::Spare { cluster }
    }

    /// The holder record and its process, if the holder is a command under `machineid exec`.
    pub fn process(&self) -> Option<(&'a HolderRecord, &'a ProcessRecord)> {
        match self.kind {
            HolderKind::Process(record, process) => Some((record, process)),
            _ => None,
        }
    }

    /// The last write. CosId 3.2 claims a released id without raising its stamp.
    pub fn renewed_at(&self) -> Millis {
        self.stamp.max(self.mtime)
    }
}
