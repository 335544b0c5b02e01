//! The Kubernetes Lease that the active replica holds besides ZooKeeper's lock.
//! [`leadership`](crate::model::leadership) has the rules.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::paths::Paths;
use crate::clock::{self, Millis};
use crate::controller::replica::{Heartbeat, Replica};
use crate::kubernetes::{KubeError, NamedLease};
use crate::model::leadership::{
    ActiveLease, CloneCheck, CloneVerdict, HEARTBEATS_KEPT, LEASE_DURATION, RENEW_DEADLINE, RENEW_INTERVAL,
};
use crate::zk::{self, Op, Session};

const NAME: &str = "machineid-active";
const ADDRESS: &str = "machineid.dev/zookeeper";
const HEARTBEATS: &str = "machineid.dev/heartbeats";
const CLONE: &str = "machineid.dev/clone";
const POLL: Duration = Duration::from_millis(500);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Kube(#[from] KubeError),
    #[error(transparent)]
    ZooKeeper(#[from] zk::Error),
}

pub struct ClusterLock {
    lease: NamedLease,
    paths: Paths,
    holder: String,
    address: String,
    /// The Lease as this replica last wrote it, while it holds it.
    held: Mutex<Option<Lease>>,
}

impl ClusterLock {
    pub fn new(replica: &Replica) -> Self {
        Self {
            lease: NamedLease::new(replica.client.clone(), &replica.namespace, NAME),
            paths: Paths::new(&replica.cluster),
            holder: replica.name.clone(),
            address: replica.zookeeper.clone(),
            held: Mutex::new(None),
        }
    }

    /// Takes one look for the clone check, and marks the cluster if it is a clone.
    pub async fn check_for_clone(
        &self,
        session: &Session,
        check: &mut CloneCheck,
    ) -> Result<CloneVerdict, Error> {
        let heartbeat = self.read_heartbeat(session).await?;
        let has_candidates = !session.children(&[self.paths.replicas()]).await?.concat().is_empty();
        let mut lease = self.lease.read().await?;
        let verdict = check.look(heartbeat.as_deref(), has_candidates, &parse(&lease), clock::now());
        if verdict == CloneVerdict::StayOut
            && lease.annotations_mut().insert(CLONE.into(), "true".into()).is_none()
        {
            self.lease.write(lease).await?;
        }
        Ok(verdict)
    }

    /// What a clone's pools and log say.
    pub fn clone_message(&self) -> String {
        format!(
            "Another cluster with this cluster's UID uses the same ZooKeeper, so one was cloned from the other's \
             etcd. This one stays out. Only if the other cluster and all its pods are gone for good, delete the {}.",
            self.lease
        )
    }

    /// Waits until this replica, which has won the election in its ZooKeeper, holds the Lease.
    pub async fn acquire(&self, session: &Session) -> Result<(), Error> {
        let mut last_seen = ActiveLease::default();
        let mut unchanged_since = Instant::now();
        loop {
            let heartbeat = self.read_heartbeat(session).await?;
            let lease = self.lease.read().await?;
            let seen = parse(&lease);
            if seen != last_seen {
                unchanged_since = Instant::now();
            }
            let unchanged_for = unchanged_since.elapsed().as_millis() as Millis;
            if self.is_mine(&seen) || seen.may_be_taken(&self.address, heartbeat.as_deref(), unchanged_for) {
                match self.renew(lease, session).await {
                    Err(Error::Kube(error)) if error.is_race() => continue,
                    result => return result,
                }
            }
            if seen.holder != last_seen.holder {
                tracing::warn!(
                    "this replica stays inactive, because replica {} holds the {} and uses other ZooKeeper data \
                     ({}) than this one ({}). Two actives would hand out the same ids. Finish the rollout, or \
                     roll it back",
                    seen.holder.as_deref().unwrap_or_default(),
                    self.lease,
                    seen.address,
                    self.address,
                );
            }
            last_seen = seen;
            sleep(POLL).await;
        }
    }

    /// Renews the Lease until it is lost, and returns how.
    pub async fn hold(&self, session: &Session, renewed: &Heartbeat) -> String {
        let deadline = Duration::from_millis(RENEW_DEADLINE as u64);
        loop {
            sleep(Duration::from_millis(RENEW_INTERVAL as u64)).await;
            let started = Instant::now();
            match timeout(deadline.saturating_sub(renewed.age()), self.renew_if_mine(session)).await {
                Ok(Ok(true)) => renewed.beat_at(started),
                Ok(Ok(false)) => return format!("another replica has taken the {}", self.lease),
                Ok(Err(error)) if renewed.age() < deadline => tracing::warn!("{error}; trying again"),
                Ok(Err(_)) | Err(_) => {
                    return format!("it cannot reach the API server to renew the {}", self.lease);
                }
            }
        }
    }

    /// Lets a replica with another ZooKeeper take over without waiting. The caller must have stopped acting.
    pub async fn release(&self) {
        let Some(mut lease) = self.held.lock().take() else { return };
        lease.spec.get_or_insert_default().holder_identity = None;
        // If this fails, the Lease expires.
        timeout(POLL, self.lease.write(lease)).await.ok();
    }

    async fn renew_if_mine(&self, session: &Session) -> Result<bool, Error> {
        let lease = self.lease.read().await?;
        if !self.is_mine(&parse(&lease)) {
            return Ok(false);
        }
        self.renew(lease, session).await.map(|()| true)
    }

    async fn renew(&self, mut lease: Lease, session: &Session) -> Result<(), Error> {
        let heartbeat = format!("{:016x}", fastrand::u64(..));
        let mut heartbeats = parse(&lease).heartbeats;
        heartbeats.insert(0, heartbeat.clone());
        heartbeats.truncate(HEARTBEATS_KEPT);
        lease.annotations_mut().insert(HEARTBEATS.into(), heartbeats.join(","));
        lease.annotations_mut().insert(ADDRESS.into(), self.address.clone());
        let spec = lease.spec.get_or_insert_default();
        spec.holder_identity = Some(self.holder.clone());
        spec.lease_duration_seconds = Some((LEASE_DURATION / 1000) as i32);
        spec.renew_time = Some(MicroTime(Timestamp::now()));
        let written = self.lease.write(lease).await?;
        *self.held.lock() = Some(written);

        let path = self.paths.heartbeat();
        session.ensure(&path).await?;
        session.commit(&[Op::Set { path, data: heartbeat.into(), version: None }]).await?;
        Ok(())
    }

    fn is_mine(&self, lease: &ActiveLease) -> bool {
        lease.holder.as_ref() == Some(&self.holder) && lease.address == self.address
    }

    async fn read_heartbeat(&self, session: &Session) -> Result<Option<String>, zk::Error> {
        session.sync("/").await?;
        let node = session.get(&self.paths.heartbeat()).await?.filter(|node| !node.data.is_empty());
        Ok(node.map(|node| String::from_utf8_lossy(&node.data).into_owned()))
    }
}

fn parse(lease: &Lease) -> ActiveLease {
    let annotation = |name: &str| lease.annotations().get(name);
    ActiveLease {
        holder: lease
            .spec
            .as_ref()
            .and_then(|spec| spec.holder_identity.clone())
            .filter(|name| !name.is_empty()),
        address: annotation(ADDRESS).cloned().unwrap_or_default(),
        heartbeats: annotation(HEARTBEATS)
            .iter()
            .flat_map(|list| list.split(','))
            .map(str::to_owned)
            .collect(),
        is_clone: annotation(CLONE).is_some(),
    }
}
