//! One log line for each change of holder, and an Event for those that an admin should see.

use std::collections::{BTreeMap, HashSet};

use k8s_openapi::api::core::v1::ObjectReference;
use kube::runtime::events::EventType;

use super::events::Events;
use crate::api::Reason;
use crate::lease::{Lease, Ledger, Name, PodEnd};
use crate::model::pod::PodRef;
use crate::model::write::{Event, Write};
use crate::text::joined;

/// The log of one pool.
pub struct LeaseLog {
    pool: ObjectReference,
    events: Events,
    /// The pods whose claim was logged and whose gate is not lifted yet.
    claimed: HashSet<Name>,
    /// The ids in quarantine, which `machineid release` may free, and their last holders.
    quarantined: BTreeMap<u32, PodRef>,
}

impl LeaseLog {
    pub fn new(pool: ObjectReference, events: Events) -> Self {
        Self { pool, events, claimed: HashSet::new(), quarantined: BTreeMap::new() }
    }

    /// Logs the quarantines that someone else has ended. Call it after reading the ledger.
    pub fn review(&mut self, ledger: &Ledger, cluster: &str) {
        for (id, pod) in std::mem::take(&mut self.quarantined) {
            let still_held =
                ledger.holders_of(id).any(|holder| holder.record().is_some_and(|it| it.uid == *pod.uid));
            // An id that is in no znode was lost, not released.
            let is_lost = !ledger.released().contains_key(&id) && ledger.holders_of(id).next().is_none();
            if !still_held && !is_lost {
                self.line("released", id, Some(&pod));
            }
        }
        for holder in ledger.holders() {
            if let Some(record) =
                holder.record_in(cluster).filter(|it| matches!(it.end, Some(PodEnd::Unproven { .. })))
            {
                self.quarantined.insert(holder.id, record.into());
            }
        }
    }

    /// Logs a grant whose claim was not logged, because its reply was lost.
    pub fn granted(&mut self, pod: &PodRef, ids: &[u32]) {
        if !self.claimed.remove(&pod.uid) {
            ids.iter().for_each(|id| self.line("leased", *id, Some(pod)));
        }
    }

    /// Logs the spare ids that a pod has started with.
    pub fn spares_granted(pool: &str, pod: &PodRef, ids: &[u32]) {
        for id in ids {
            tracing::info!(pool, id, %pod, uid = &*pod.uid, spare = true, "id leased");
        }
    }

    pub fn deleted(&self, pod: &PodRef, why: &str) {
        tracing::error!(pool = self.pool.name, %pod, uid = &*pod.uid, "{why}");
        self.event(Some(pod), EventType::Warning, Reason::Conflict, &format!("Pod {pod}: {why}"));
    }

    /// Logs a write that was made, and that yielded `leases`.
    pub fn record(&mut self, write: &Write, leases: &[Lease]) {
        let Some(event) = &write.event else { return };
        let pod = write.pod.as_ref();
        self.remember(event, pod, leases);
        let lines = |verb| leases.iter().for_each(|lease| self.line(verb, lease.id, pod));
        match event {
            Event::Leased => lines("leased"),
            Event::Released => lines("released"),
            Event::Restored => lines("restored"),
            Event::Reserved => lines("reserved"),
            Event::Found { id } => self.line("recovered", *id, None),
            Event::Quarantined { waits_for } => {
                lines("quarantined");
                let ids = joined(leases.iter().map(|lease| lease.id), ",");
                let note = format!(
                    "Pod {} is gone but may still run. Id {ids} waits for {waits_for}.",
                    joined(pod, "")
                );
                self.event(pod, EventType::Warning, Reason::Quarantined, &note);
            }
            Event::HistoryLost => {
                let note = "ZooKeeper was wiped or restored. Running pods keep their ids, and the pool pauses for expireAfter.";
                tracing::warn!(pool = self.pool.name, "{note}");
                self.event(None, EventType::Warning, Reason::HistoryLost, note);
            }
            Event::Recovered => {
                let note = "The pool has recovered from lost history.";
                tracing::info!(pool = self.pool.name, "{note}");
                self.event(None, EventType::Normal, Reason::Recovered, note);
            }
        }
    }

    fn remember(&mut self, event: &Event, pod: Option<&PodRef>, leases: &[Lease]) {
        for lease in leases {
            self.quarantined.remove(&lease.id);
        }
        let Some(pod) = pod else { return };
        self.claimed.remove(&pod.uid);
        match event {
            Event::Leased => _ = self.claimed.insert(pod.uid.clone()),
            Event::Quarantined { .. } => {
                self.quarantined.extend(leases.iter().map(|lease| (lease.id, pod.clone())))
            }
            _ => {}
        }
    }

    fn line(&self, verb: &str, id: u32, pod: Option<&PodRef>) {
        let uid = pod.map(|pod| &*pod.uid);
        tracing::info!(pool = self.pool.name, id, pod = pod.map(tracing::field::display), uid, "id {verb}");
    }

    fn event(&self, pod: Option<&PodRef>, type_: EventType, reason: Reason, note: &str) {
        self.events.on_pool(self.pool.clone(), pod, type_, reason.into(), note);
    }
}
