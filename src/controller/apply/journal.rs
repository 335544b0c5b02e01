//! One log line for each change of holder, and an Event for those that an admin should see.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::runtime::events::EventType;

use super::Events;
use crate::controller::decide::{Happening, News};
use crate::controller::words::joined;
use crate::lease::Lease;

/// The record of one pool.
pub struct Journal {
    pub pool: ObjectReference,
    pub events: Events,
}

impl Journal {
    /// Tells `news` of a write that was made, and that yielded `leases`.
    pub fn record(&self, news: &News, leases: &[Lease]) {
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
