//! One log line for each change of holder, and an Event for those that an admin should see.

use std::collections::{BTreeMap, HashSet};

use k8s_openapi::api::core::v1::ObjectReference;
use kube::runtime::events::EventType;

use super::Events;
use crate::controller::decide::{Happening, News, Target};
use crate::controller::words::joined;
use crate::lease::{End, Lease, Ledger, Name};

/// The record of one pool.
pub struct Journal {
    pool: ObjectReference,
    events: Events,
    /// The pods whose claim was logged and whose gate is not lifted yet.
    claimed: HashSet<Name>,
    /// The ids in quarantine, which `machineid release` may free, and their last holders.
    quarantined: BTreeMap<u32, Target>,
}

impl Journal {
    pub fn new(pool: ObjectReference, events: Events) -> Self {
        Self { pool, events, claimed: HashSet::new(), quarantined: BTreeMap::new() }
    }

    /// Makes up for the lines of quarantines that someone else has ended, after a reading.
    pub fn review(&mut self, ledger: &Ledger, cluster: &str) {
        for (id, pod) in std::mem::take(&mut self.quarantined) {
            let still_held =
                ledger.holders(id).any(|lease| lease.note.is_some_and(|note| note.uid == *pod.uid));
            // An id that is in no node was lost, not released.
            if !still_held && (ledger.released().contains_key(&id) || ledger.holders(id).next().is_some()) {
                tracing::info!(pool = self.pool.name, id, %pod, uid = &*pod.uid, "id released");
            }
        }
        for (id, note) in ledger.held().filter_map(|lease| Some((lease.id, lease.note?))) {
            if note.cluster == cluster && matches!(note.end, Some(End::Unproven { .. })) {
                self.quarantined.insert(id, note.into());
            }
        }
    }

    /// Makes up for the line of a claim whose reply was lost.
    pub fn granted(&mut self, pod: &Target, ids: &[u32]) {
        if !self.claimed.remove(&pod.uid) {
            ids.iter()
                .for_each(|id| tracing::info!(pool = self.pool.name, id, %pod, uid = &*pod.uid, "id leased"));
        }
    }

    pub fn evicted(&self, pod: &Target, why: &str) {
        tracing::error!(pool = self.pool.name, %pod, uid = &*pod.uid, "{why}");
        self.events.tell_pool(
            self.pool.clone(),
            Some(pod),
            EventType::Warning,
            "Conflict",
            &format!("Pod {pod}: {why}"),
        );
    }

    /// Tells `news` of a write that was made, and that yielded `leases`.
    pub fn record(&mut self, news: &News, leases: &[Lease]) {
        match &news.pod {
            Some(pod) if news.happening == Happening::Leased => self.claimed.insert(pod.uid.clone()),
            Some(pod) => self.claimed.remove(&pod.uid),
            None => false,
        };
        for lease in leases {
            match (&news.happening, &news.pod) {
                (Happening::Quarantined { .. }, Some(pod)) => self.quarantined.insert(lease.id, pod.clone()),
                _ => self.quarantined.remove(&lease.id),
            };
        }
        let pool = self.pool.name.as_deref().unwrap_or_default();
        let (pod, uid) = news.pod.as_ref().map(|pod| (tracing::field::display(pod), &*pod.uid)).unzip();
        let log = |what: &str| {
            leases.iter().for_each(|lease| tracing::info!(pool, id = lease.id, pod, uid, "id {what}"))
        };
        let event = |type_, reason, note: &str| {
            self.events.tell_pool(self.pool.clone(), news.pod.as_ref(), type_, reason, note)
        };
        let ids = || joined(leases.iter().map(|lease| lease.id), ",");
        match &news.happening {
            Happening::Leased => log("leased"),
            Happening::Released => log("released"),
            Happening::Restored => log("restored"),
            Happening::Reserved => log("reserved"),
            Happening::Found { id } => tracing::info!(pool, id, "id recovered"),
            Happening::Quarantined { waits_for } => {
                log("quarantined");
                let pod = joined(&news.pod, "");
                let note =
                    format!("Pod {pod} is gone but may still run. Id {} waits for {waits_for}.", ids());
                event(EventType::Warning, "Quarantined", &note);
            }
            Happening::HistoryLost => {
                let note = "ZooKeeper was wiped or restored. Running pods keep their ids, and the pool pauses for expireAfter.";
                tracing::warn!(pool, "{note}");
                event(EventType::Warning, "HistoryLost", note);
            }
            Happening::Recovered => {
                let note = "The pool has recovered from lost history.";
                tracing::info!(pool, "{note}");
                event(EventType::Normal, "Recovered", note);
            }
        }
    }
}
