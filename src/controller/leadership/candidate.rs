//! This replica as the elector sees it: a term runs exactly while it is active.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;
use zookeeper_client::CreateMode;

use super::cluster_lock::ClusterLock;
use super::epoch;
use super::paths::Paths;
use super::supervisor::{self, LeaveReason};
use crate::controller::replica::Replica;
use crate::elector::{self, Application};
use crate::model::pool_state::Blocker;
use crate::model::spares::take::Reach;
use crate::zk::{self, Session};

pub struct Candidate {
    replica: Arc<Replica>,
    paths: Paths,
    leave_reasons: mpsc::UnboundedSender<LeaveReason>,
    lock: Arc<ClusterLock>,
    term: Option<AbortOnDropHandle<()>>,
}

impl Candidate {
    pub fn new(
        replica: Arc<Replica>,
        lock: Arc<ClusterLock>,
        leave_reasons: mpsc::UnboundedSender<LeaveReason>,
    ) -> Self {
        Self { paths: Paths::new(&replica.cluster), replica, lock, leave_reasons, term: None }
    }

    /// Shows this replica to `machineid status` and `machineid failover`.
    async fn announce(&self, session: &Session) {
        self.replica.blocker.send_replace(None);
        let parent = self.paths.replicas();
        let options = CreateMode::Ephemeral.with_acls(session.acl());
        let path = format!("{parent}/{}", self.replica.name);
        let announce = async {
            session.ensure(&parent).await?;
            // The node of an earlier session would vanish when that expires.
            if session.stat(&path).await?.is_some() {
                session.call("write", &path, session.client().delete(&path, None)).await.ok();
            }
            session.call("write", &path, session.client().create(&path, &[], &options)).await
        };
        if let Err(error) = announce.await {
            tracing::warn!("cannot list this replica as a candidate: {error}");
        }
    }
}

impl Application for Candidate {
    async fn become_active(&mut self, session: &Session) -> anyhow::Result<()> {
        let epoch = epoch::new_path(&self.paths.epochs());
        epoch::replace(session, &self.paths.epochs(), Some(&epoch)).await?;
        let term = supervisor::lead(self.replica.clone(), self.lock.clone(), session.clone(), epoch);
        let leave_reasons = self.leave_reasons.clone();
        let lead = async move {
            let panicked = |_| LeaveReason::Stuck("its term as the active replica has panicked".into());
            leave_reasons.send(AssertUnwindSafe(term).catch_unwind().await.unwrap_or_else(panicked)).ok();
        };
        self.replica.reach.set(Reach::Active);
        self.term = Some(AbortOnDropHandle::new(tokio::spawn(lead)));
        self.announce(session).await;
        Ok(())
    }

    async fn become_standby(&mut self, session: &Session) {
        tracing::info!("this replica is a standby");
        self.replica.reach.set(Reach::Standby);
        self.announce(session).await;
    }

    async fn enter_neutral(&mut self) {
        self.replica.reach.set(Reach::CutOff);
        if let Some(term) = self.term.take() {
            term.abort();
            term.await.ok();
            if self.replica.metrics.active.set(0) == 1 {
                tracing::info!("this replica is no longer active");
            }
            self.lock.release().await;
        }
    }

    async fn fence(&mut self, session: &Session, old_active: &[u8]) -> anyhow::Result<()> {
        tracing::info!(replica = ?String::from_utf8_lossy(old_active), "fencing the last active replica");
        Ok(epoch::replace(session, &self.paths.epochs(), None).await?)
    }

    async fn unavailable(&mut self, error: &zk::Error) {
        self.replica.blocker.send_replace(Some(Blocker::ZooKeeperUnavailable { cause: error.to_string() }));
    }

    async fn fatal(&mut self, error: elector::Error) {
        self.leave_reasons.send(LeaveReason::Fatal(error)).ok();
    }
}
