//! A write to ZooKeeper, and what the log says once it is made.

use super::pod::PodRef;
use super::request::Request;
use crate::lease::{Holder, HolderRecord, Ledger};

/// A request, with its meaning for the log.
#[derive(Clone, Debug)]
pub struct Write {
    /// What the store is asked.
    pub request: Request,
    /// What happens by it, if an id or the pool changes state.
    pub event: Option<Event>,
    /// The pod that it happens to.
    pub pod: Option<PodRef>,
}

/// What can happen to an id or a pool.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Event {
    Leased,
    Released,
    Quarantined {
        waits_for: String,
    },
    Restored,
    Reserved,
    /// An id that was in no znode is released.
    Found {
        id: u32,
    },
    HistoryLost,
    Recovered,
}

impl Write {
    /// A write that the log does not mention.
    pub fn quiet(request: Request) -> Self {
        Self { request, event: None, pod: None }
    }

    /// A write about the pool, or an id that no pod holds.
    pub fn for_pool(request: Request, event: Event) -> Self {
        Self { request, event: Some(event), pod: None }
    }

    /// A write about the pod that `record` names.
    pub fn for_pod(request: Request, event: Event, record: &HolderRecord) -> Self {
        Self { request, event: Some(event), pod: Some(record.into()) }
    }

    /// Rewrites a lease's holder record if it differs from `record`, or else renews the lease if
    /// `renewal_due`.
    pub fn update(
        ledger: &Ledger,
        holder: &Holder,
        record: &HolderRecord,
        renewal_due: bool,
    ) -> Option<Self> {
        let record = (holder.record() != Some(record)).then(|| record.clone());
        let is_needed = record.is_some() || renewal_due;
        (is_needed && ledger.is_writable(holder.instance))
            .then(|| Self::quiet(Request::Renew { lease: holder.lease(), record }))
    }
}
