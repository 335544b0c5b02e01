//! What deciding produces.

use crate::api::Bits;
use crate::controller::gather::{Pod, SetName, Standpoint};
use crate::lease::{Holding, Ledger, Millis, Name, Note, Request};

/// A write to ZooKeeper.
#[derive(Clone, Debug)]
pub struct Change {
    /// The write.
    pub request: Request,
    /// What it means, if an id changes hands or state.
    pub news: Option<News>,
}

impl From<Request> for Change {
    fn from(request: Request) -> Self {
        Self { request, news: None }
    }
}

impl Change {
    pub(super) fn about(request: Request, happening: Happening, note: &Note) -> Self {
        Self { request, news: Some(News { happening, pod: Some(Target::from(note)) }) }
    }

    pub(super) fn of_pool(request: Request, happening: Happening) -> Self {
        Self { request, news: Some(News { happening, pod: None }) }
    }
}

/// Something that the log tells once it is written.
#[derive(Clone, Debug)]
pub struct News {
    /// What happened.
    pub happening: Happening,
    /// To which pod's id, if any.
    pub pod: Option<Target>,
}

/// What can happen to an id or a pool.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Happening {
    Leased,
    Released,
    Quarantined {
        waits_for: String,
    },
    Restored,
    Reserved,
    /// An id that was in no node is released.
    Found {
        id: u32,
    },
    HistoryLost,
    Recovered,
}

/// One pod, by name and UID.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Target {
    pub namespace: String,
    pub name: String,
    pub uid: Name,
}

impl From<&Pod> for Target {
    fn from(pod: &Pod) -> Self {
        Self { namespace: pod.namespace.clone(), name: pod.name.clone(), uid: pod.uid.clone() }
    }
}

impl From<&Note> for Target {
    fn from(note: &Note) -> Self {
        Self { namespace: note.namespace.clone(), name: note.pod.clone(), uid: note.uid.as_str().into() }
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}/{}", self.namespace, self.name)
    }
}

/// A call to the API server about one pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Action {
    /// The pod.
    pub pod: Target,
    /// The version of the pod that the decision rests on.
    pub version: String,
    /// The call.
    pub deed: Deed,
}

/// What is done to a pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Deed {
    /// Read it.
    Read,
    /// Write its ids and lift its gate, if it is still at the version.
    Grant(Grant),
    /// Write its condition.
    Tell(Standpoint),
    /// Write its condition and delete it.
    Evict(Standpoint),
}

/// What a pod is given.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    /// Its ids, in order; at least one.
    pub ids: Vec<u32>,
    /// From when they are its own.
    pub not_before: Millis,
    /// The slices of the first id that it refers to.
    pub slices: Vec<Bits>,
    /// The gates that stay.
    pub other_gates: Vec<String>,
    /// Since when it has waited.
    pub waiting_since: Millis,
}

impl Action {
    pub(super) fn on(pod: &Pod, deed: Deed) -> Self {
        Self { pod: pod.into(), version: pod.version.clone(), deed }
    }

    pub(super) fn read(pod: impl Into<Target>) -> Self {
        Self { pod: pod.into(), version: String::new(), deed: Deed::Read }
    }

    /// Writes a pod's condition, unless it says so already.
    pub fn tell(pod: &Pod, standpoint: &Standpoint) -> Option<Self> {
        (pod.told.as_ref() != Some(standpoint)).then(|| Self::on(pod, Deed::Tell(standpoint.clone())))
    }
}

/// Where a pod stands while there is more to do for it than to renew.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    /// It is gated, and lacks this many ids. With none lacking, it only needs its patch.
    Waiting { lacks: u32 },
    /// It runs with an id that the ledger would give to another.
    Unrecorded,
    /// It holds its ids, and time alone can change the verdict.
    Observed,
    /// It has ended. A pod of the `bequeaths` name should wait for its ids.
    Ended { bequeaths: Option<(String, String)>, kept_for: Option<SetName> },
    /// It is gone, and may still run on the node.
    Quarantined { node: Option<String> },
}

/// The decision about one pod.
#[derive(Debug, Default)]
pub(super) struct Verdict {
    pub changes: Vec<Change>,
    pub action: Option<Action>,
    pub standing: Option<Standing>,
}

impl Verdict {
    /// Keeps a lease: rewrites its note if it differs, and otherwise renews it if that is due.
    pub fn keep(&mut self, ledger: &Ledger, lease: &Holding, note: &Note, renewing: bool) {
        let note = (lease.note != Some(note)).then(|| note.clone());
        if (note.is_some() || renewing) && ledger.is_writable(lease.instance) {
            self.changes.push(Request::Renew { lease: lease.lease(), note }.into());
        }
    }
}
