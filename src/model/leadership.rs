//! Which replica of a cluster may act, whatever ZooKeeper each of them uses.
//!
//! An election in ZooKeeper only orders the replicas that use that ZooKeeper. So its winner also
//! holds a Kubernetes Lease. At each renewal it writes a random heartbeat, first to the Lease and
//! then to ZooKeeper. Whoever finds the same heartbeat in both shares both with the active replica.

use std::collections::BTreeSet;

use crate::clock::Millis;

/// A replica takes over a Lease that it has seen unchanged for this long.
pub const LEASE_DURATION: Millis = 30_000;
/// The holder stops acting when it has not renewed for this long.
pub const RENEW_DEADLINE: Millis = 20_000;
/// The time between renewals.
pub const RENEW_INTERVAL: Millis = 2000;
/// How many heartbeats the Lease keeps, so that a slow reader still finds a match.
pub const HEARTBEATS_KEPT: usize = 4;
/// How many foreign heartbeats prove that another cluster's operator is at work.
const FOREIGN_HEARTBEATS: usize = 3;

/// What the Lease says.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ActiveLease {
    /// The replica that holds it.
    pub holder: Option<String>,
    /// The holder's ZooKeeper.
    pub address: String,
    /// The last heartbeats, the newest first.
    pub heartbeats: Vec<String>,
    /// Whether a replica has found this cluster to be a copy of another.
    pub is_clone: bool,
}

impl ActiveLease {
    fn has_heartbeat(&self, in_zookeeper: Option<&str>) -> bool {
        self.heartbeats.iter().any(|heartbeat| Some(heartbeat.as_str()) == in_zookeeper)
    }

    /// Whether the winner of the election at `address` may take the Lease.
    pub fn may_be_taken(&self, address: &str, in_zookeeper: Option<&str>, unchanged_for: Millis) -> bool {
        // In the same ZooKeeper, the election has already fenced the holder.
        let same_zookeeper = self.address == address && self.has_heartbeat(in_zookeeper);
        self.holder.is_none() || same_zookeeper || unchanged_for >= LEASE_DURATION
    }
}

/// Whether a replica may join the election.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CloneVerdict {
    /// No other cluster with this UID is at work.
    Join,
    /// It cannot be told yet.
    LookAgain,
    /// The replicas in the election belong to another cluster with this UID.
    StayOut,
}

/// Finds out whether this cluster was cloned from another's etcd, and so has that cluster's UID.
#[derive(Debug, Default)]
pub struct CloneCheck {
    foreign_heartbeats: BTreeSet<String>,
    quiet_since: Option<Millis>,
}

impl CloneCheck {
    /// Takes in one look: ZooKeeper's heartbeat and whether the election has candidates, and then the Lease.
    pub fn look(
        &mut self,
        in_zookeeper: Option<&str>,
        has_candidates: bool,
        lease: &ActiveLease,
        now: Millis,
    ) -> CloneVerdict {
        if lease.is_clone {
            return CloneVerdict::StayOut;
        }
        let Some(foreign) = in_zookeeper.filter(|_| !lease.has_heartbeat(in_zookeeper)) else {
            return CloneVerdict::Join;
        };
        // One foreign heartbeat proves nothing: this cluster's own etcd may have been restored.
        let is_new = self.foreign_heartbeats.insert(foreign.to_owned());
        if self.foreign_heartbeats.len() >= FOREIGN_HEARTBEATS {
            return CloneVerdict::StayOut;
        }
        if is_new || has_candidates {
            self.quiet_since = None;
        }
        let quiet_for = now - *self.quiet_since.get_or_insert(now);
        if quiet_for >= 2 * RENEW_INTERVAL { CloneVerdict::Join } else { CloneVerdict::LookAgain }
    }
}

#[cfg(test)]
mod tests {
    use CloneVerdict::*;

    use super::*;

    fn held() -> ActiveLease {
        let heartbeats = vec!["new".into(), "old".into()];
        ActiveLease { holder: Some("a".into()), address: "zk".into(), heartbeats, is_clone: false }
    }

    #[test]
    fn a_held_lease_is_taken_at_once_only_within_one_zookeeper() {
        assert!(held().may_be_taken("zk", Some("old"), 0));
        assert!(ActiveLease { holder: None, ..held() }.may_be_taken("other", None, 0));
        for (address, heartbeat) in [("other", Some("new")), ("zk", Some("foreign")), ("zk", None)] {
            assert!(!held().may_be_taken(address, heartbeat, LEASE_DURATION - 1));
            assert!(held().may_be_taken(address, heartbeat, LEASE_DURATION));
        }
    }

    #[test]
    fn only_heartbeats_that_keep_coming_from_elsewhere_prove_a_clone() {
        let verdicts = |heartbeats: [Option<&str>; 3], has_candidates| {
            let mut check = CloneCheck::default();
            let mut times = (0..).step_by(RENEW_INTERVAL as usize);
            heartbeats.map(|heartbeat| check.look(heartbeat, has_candidates, &held(), times.next().unwrap()))
        };
        assert_eq!(verdicts([None, Some("x"), Some("new")], true), [Join, LookAgain, Join]);
        assert_eq!(verdicts([Some("x"), Some("y"), Some("z")], true), [LookAgain, LookAgain, StayOut]);
        assert_eq!(verdicts([Some("x"); 3], true), [LookAgain; 3]);
        assert_eq!(verdicts([Some("x"); 3], false), [LookAgain, LookAgain, Join]);
    }
}
