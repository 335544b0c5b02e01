//! When may this id be freed?
//!
//! A lease is released or transferred only with a [`Proof`], and only this file can make one.
//!
//! | The holder | Its id is free |
//! |---|---|
//! | a pod that runs, or may yet | never |
//! | a pod that is deleted before it has a node | at once |
//! | a pod whose kubelet reports every container stopped for good | `reuseDelay` after that |
//! | a pod that is gone without such a report | after a quarantine ([`quarantine_wait`]) and `reuseDelay` |
//! | a stopped pod that its StatefulSet still wants | when the next pod of that name is there to take it |
//! | a pod of another cluster | when that cluster's operator says so |
//! | a CosId client that is not stable | with `reclaimExpired`, when it has not renewed for `expireAfter` and `reuseDelay` |
//! | a reservation | when no cluster reserves the id |
//!
//! After ZooKeeper has lost history, nothing is freed during the pause. Until the recovery is over,
//! only the ids of pods that this replica has itself seen live are.

#[cfg(test)]
mod tests;

use std::fmt;

use super::allocation;
use super::lease_state::{LeaseState, has_rested};
use super::node::NodeHealth;
use super::observations::Observations;
use super::pool_state::PoolState;
use crate::clock::Millis;
use crate::lease::{Holder, HolderRecord, Lease};
use crate::text::duration;

/// Evidence that one version of a lease may end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Proof {
    lease: Lease,
    unused_after: Millis,
    has_rested: bool,
}

/// What must happen before an id can be freed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WaitingFor {
    /// Its holder must stop.
    HolderToStop,
    /// The API server must say what became of the pod. The cache never proves absence.
    LiveRead,
    /// The quarantine must end.
    Quarantine(NodeWait),
    /// `reuseDelay` must pass since the pod stopped.
    ReuseDelay {
        /// The last moment at which it could have run.
        stopped_at: Millis,
    },
    /// The StatefulSet must make the next pod of the name, or stop wanting one.
    Successor,
    /// The pool must recover from lost history.
    Recovery,
    /// The clock must pass the lease's stamp, for CosId refuses a release that is dated ahead.
    Clock,
    /// The pod's own cluster must free it.
    OtherCluster,
    /// Every cluster must take the id out of `spec.reserved`.
    Unreserved,
    /// Someone must repair the holder record.
    Repair,
}

/// Whether `holder`'s lease may end now.
pub fn may_release(holder: &Holder, pool: &PoolState, seen: &Observations) -> Result<Proof, WaitingFor> {
    let proof = Proof { lease: holder.lease(), unused_after: seen.now, has_rested: true };
    let own_pod = holder.record_in(seen.cluster);
    if holder.record().is_some() && own_pod.is_none() {
        return Err(WaitingFor::OtherCluster);
    }
    let ledger_is_trusted = || {
        // Lost history may have given the id of any other record to a pod that nobody remembers.
        let seen_live = own_pod.is_some_and(|pod| seen.reads.seen_live.contains(pod.uid.as_str()));
        pool.allows_releases() && (seen_live || allocation::distrusted_until(seen.ledger).is_none())
    };
    match LeaseState::of(holder, seen) {
        // The pod has not started, and the id stays in its other znode, so this frees nothing.
        LeaseState::Claimed if seen.ledger.is_contested(holder.id) => Ok(proof),
        LeaseState::Claimed | LeaseState::Active => Err(WaitingFor::HolderToStop),
        LeaseState::Unconfirmed => Err(WaitingFor::LiveRead),
        LeaseState::Malformed => Err(WaitingFor::Repair),
        LeaseState::Quarantined { since } => {
            let record = seen.updated_record(own_pod.ok_or(WaitingFor::OtherCluster)?);
            Err(end_of_quarantine(&record, since, ledger_is_trusted(), seen))
        }
        LeaseState::Resting { stopped_at } if !has_rested(stopped_at, seen) => {
            Err(WaitingFor::ReuseDelay { stopped_at })
        }
        LeaseState::Reserved if seen.ledger.is_reserved(holder.id) => Err(WaitingFor::Unreserved),
        LeaseState::Lapsed if holder.stable || !seen.config.reclaim_expired => Err(WaitingFor::HolderToStop),
        _ if !ledger_is_trusted() => Err(WaitingFor::Recovery),
        _ if holder.stamp >= seen.now => Err(WaitingFor::Clock),
        LeaseState::Kept { .. } => Err(WaitingFor::Successor),
        LeaseState::Resting { .. } => Ok(proof),
        // A hand-configured machine may have run until now.
        LeaseState::Reserved | LeaseState::Lapsed => Ok(Proof { has_rested: false, ..proof }),
    }
}

/// A quarantine does not free the id. It ends with the pod known to have stopped, and the id then rests.
fn end_of_quarantine(
    pod: &HolderRecord,
    since: Millis,
    ledger_is_trusted: bool,
    seen: &Observations,
) -> WaitingFor {
    if let Some(wait) = quarantine_wait(pod.node.as_deref(), since, pod.grace_seconds, seen) {
        WaitingFor::Quarantine(wait)
    } else if !ledger_is_trusted {
        WaitingFor::Recovery
    } else if !seen.has_fresh_read(&pod.uid) {
        WaitingFor::LiveRead
    } else {
        WaitingFor::ReuseDelay { stopped_at: seen.now }
    }
}

/// What a quarantine waits for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum NodeWait {
    /// The node, or every node if it is not known, must stay healthy for this long.
    StayHealthy { node: Option<String>, span: Millis },
    /// The node must stay deleted or out of service for this long.
    StayOff { node: String, span: Millis },
    /// The node must come back, or be declared off.
    Silent { node: String },
}

/// What must still happen before a pod that was gone at `since` has surely stopped, if anything.
///
/// A healthy kubelet stops such a pod within `quarantine` and its grace period. A node that has been
/// deleted or out of service for `quarantine` is off. With no `node`, the pod could be on any.
pub fn quarantine_wait(
    node: Option<&str>,
    since: Millis,
    grace_seconds: u32,
    seen: &Observations,
) -> Option<NodeWait> {
    let since = since.clamp(0, Millis::MAX / 2);
    let quarantine = seen.config.quarantine;
    let healthy_span = quarantine + Millis::from(grace_seconds) * 1000;
    let stay_healthy = || NodeWait::StayHealthy { node: node.map(str::to_owned), span: healthy_span };
    let wait_on = |name: &str, health: &NodeHealth| match health.off_for(since) {
        Some(off_for) if off_for >= quarantine => None,
        Some(_) => Some(NodeWait::StayOff { node: name.to_owned(), span: quarantine }),
        None if health.healthy_for(since) >= Some(healthy_span) => None,
        None if health.is_silent() => Some(NodeWait::Silent { node: name.to_owned() }),
        None => Some(stay_healthy()),
    };
    if let Some(name) = node {
        return seen.nodes.get(name).map_or_else(|| Some(stay_healthy()), |health| wait_on(name, health));
    }
    // A node that joined later never had the pod. Creation times have whole seconds.
    let candidates =
        seen.nodes.iter().filter(|(_, health)| health.created() <= since + seen.config.reuse_delay + 1000);
    let waits = candidates.filter_map(|(name, health)| wait_on(name, health));
    let most_telling = waits.min_by_key(|wait| !matches!(wait, NodeWait::Silent { .. }));
    // Nodes that were deleted before the first read need their time too.
    most_telling.or_else(|| (seen.nodes.all_read_for(since) < Some(quarantine)).then(stay_healthy))
}

impl Proof {
    /// The holder itself has stopped using the id, at `last_use`.
    pub fn given_up_by_holder(lease: Lease, last_use: Millis) -> Self {
        Self { unused_after: last_use.max(lease.watermark), lease, has_rested: false }
    }

    /// An admin has confirmed that the holder has stopped. It may have run until `now`.
    pub fn confirmed_by_admin(holder: &Holder, now: Millis) -> Self {
        Self { lease: holder.lease(), unused_after: now, has_rested: false }
    }

    /// The lease that may end.
    pub fn lease(&self) -> &Lease {
        &self.lease
    }

    /// The holder did not use the id after this moment.
    pub fn unused_after(&self) -> Millis {
        self.unused_after
    }

    /// Whether `reuseDelay` has already passed since the holder stopped.
    pub fn has_rested(&self) -> bool {
        self.has_rested
    }
}

/// Completes the sentence "The id waits for …".
impl fmt::Display for NodeWait {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::StayHealthy { node: Some(node), span } => {
                write!(formatter, "node {node} to stay Ready and renew its Lease for {}", duration(*span))
            }
            Self::StayHealthy { node: None, span } => {
                write!(formatter, "every node to stay Ready and renew its Lease for {}", duration(*span))
            }
            Self::StayOff { node, span } => {
                write!(
                    formatter,
                    "node {node} to have been deleted or out of service for {}",
                    duration(*span)
                )
            }
            Self::Silent { node } => write!(
                formatter,
                "node {node}, which is silent; bring it back, or once it is off, delete the Node or taint it \
                 node.kubernetes.io/out-of-service"
            ),
        }
    }
}
