//! When may one `machineid exec` free the lease of another on the same host?

use super::Proof;
use crate::clock::Millis;
use crate::lease::{Holder, Host, Ledger, ProcessRecord};
use crate::model::{allocation, process};

/// What a process can find out about its own host.
pub trait HostView {
    /// Which host it is.
    fn host(&self) -> &Host;
    /// When the kernel started.
    fn booted_at(&self) -> Millis;
    /// Whether it is certain that no process of this PID namespace carries the mark of `process`.
    fn has_ended(&self, process: &ProcessRecord) -> bool;
}

/// The leases whose holders ran on this host, and are gone with all their descendants.
pub fn abandoned(ledger: &Ledger, view: &impl HostView, now: Millis) -> Vec<Proof> {
    let Ok(config) = process::may_claim(ledger, now) else { return Vec::new() };
    // Lost history may have given the id to a pod that nobody remembers.
    if allocation::distrusted_until(ledger).is_some() {
        return Vec::new();
    }
    let here = view.host();
    let is_gone = |holder: &Holder| {
        let Some((_, theirs)) = holder.process() else { return false };
        if theirs.host.boot == here.boot {
            return theirs.host.pid_namespace == here.pid_namespace && view.has_ended(theirs);
        }
        // An exact copy of this machine would look the same, but would go on renewing.
        here.machine.is_some()
            && theirs.host.machine == here.machine
            && holder.stamp < view.booted_at()
            && process::is_silent(holder, &config, now)
    };
    // CosId refuses a release that is dated ahead.
    let gone = ledger.holders().filter(|holder| holder.stamp < now && is_gone(holder));
    gone.map(|holder| Proof { lease: holder.lease(), unused_after: now, has_rested: false }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lease::{ClusterRecord, PublishedPool};
    use crate::model::fixture::*;

    const RUNNING: u64 = 1;

    impl HostView for Host {
        fn host(&self) -> &Host {
            self
        }

        fn booted_at(&self) -> Millis {
            NOW - 1000
        }

        fn has_ended(&self, process: &ProcessRecord) -> bool {
            process.mark != RUNNING
        }
    }

    #[test]
    fn only_this_hosts_own_dead_are_freed() {
        let here = Host { name: "vm".into(), machine: Some("m".into()), boot: "b".into(), pid_namespace: 1 };
        let rebooted = Host { boot: "earlier".into(), ..here.clone() };
        let container = |host: &Host| Host { machine: None, ..host.clone() };
        let is_freed = |from: &Host, host: &Host, mark, stamp, cluster: ClusterRecord| {
            let published =
                PublishedPool { expire_after: EXPIRE_AFTER, serving_at: Some(NOW), ..Default::default() };
            let process = ProcessRecord { host: host.clone(), mark, ..ProcessRecord::default() };
            let snapshot = pool()
                .cluster("here", ClusterRecord { pool: Some(published), ..cluster }, NOW)
                .held_at(7, process.holder_record(0), stamp);
            !abandoned(&snapshot.ledger, from, NOW).is_empty()
        };
        let sound = ClusterRecord::default;
        assert!(is_freed(&here, &here, 2, NOW - 1, sound()));
        assert!(is_freed(&here, &rebooted, RUNNING, LONG_AGO, sound()));
        assert!(!is_freed(&here, &here, RUNNING, LONG_AGO, sound()));
        assert!(!is_freed(&here, &here, 2, LONG_AGO, recovering()));
        assert!(!is_freed(&here, &Host { pid_namespace: 2, ..here.clone() }, 2, LONG_AGO, sound()));
        assert!(!is_freed(&here, &rebooted, 2, NOW - 2000, sound()));
        assert!(!is_freed(&here, &Host { machine: Some("n".into()), ..rebooted.clone() }, 2, 0, sound()));
        assert!(!is_freed(&container(&here), &container(&rebooted), 2, LONG_AGO, sound()));
    }
}
