//! Keeps a cluster that was cloned from another's etcd out of that cluster's election.

use std::time::Duration;

use tokio::time::sleep;

use super::cluster_lock::{ClusterLock, Error};
use crate::controller::replica::Replica;
use crate::model::leadership::{CloneCheck, CloneVerdict};
use crate::model::pool_state::Blocker;
use crate::zk::{self, Connector, Session};

const POLL: Duration = Duration::from_millis(500);
const POLL_AS_CLONE: Duration = Duration::from_secs(5);

/// Returns when this replica may join the election.
pub async fn wait_until_allowed(replica: &Replica, lock: &ClusterLock, connector: &Connector) {
    loop {
        match connector.visit(async |session| look_until_allowed(replica, lock, session).await).await {
            Ok(()) => break,
            Err(Error::Kube(error)) => error.log(),
            Err(Error::ZooKeeper(error @ (zk::Error::Unreachable { .. } | zk::Error::Unknown { .. }))) => {
                let blocker = Blocker::ZooKeeperUnavailable { cause: error.to_string() };
                if !matches!(*replica.blocker.borrow(), Some(Blocker::ClonedCluster { .. })) {
                    set_blocker(replica, blocker);
                }
            }
            // ZooKeeper refuses this replica. The election runs into that too, and reports it.
            Err(Error::ZooKeeper(_)) => break,
        }
        sleep(POLL).await;
    }
    replica.blocker.send_replace(None);
}

async fn look_until_allowed(replica: &Replica, lock: &ClusterLock, session: &Session) -> Result<(), Error> {
    let mut check = CloneCheck::default();
    loop {
        match lock.check_for_clone(session, &mut check).await? {
            CloneVerdict::Join => return Ok(()),
            CloneVerdict::LookAgain => sleep(POLL).await,
            CloneVerdict::StayOut => {
                set_blocker(replica, Blocker::ClonedCluster { message: lock.clone_message() });
                // The Lease remembers the verdict, so deleting that starts the check anew.
                check = CloneCheck::default();
                sleep(POLL_AS_CLONE).await;
            }
        }
    }
}

fn set_blocker(replica: &Replica, blocker: Blocker) {
    if replica.blocker.send_replace(Some(blocker.clone())).as_ref() != Some(&blocker) {
        tracing::warn!("{}", blocker.condition().message);
    }
}
