//! Leases ids to pods and takes them back. This is the I/O around the [`model`](crate::model).

pub mod audit;
mod leadership;
mod metrics;
mod node_watch;
mod pod_watch;
mod pool;
mod replica;
mod spares;
mod writers;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use backon::{ExponentialBuilder, Retryable};
use kube::Client;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

pub use self::leadership::Paths;
use self::leadership::{Candidate, ClusterLock, LeaveReason, wait_until_allowed};
pub use self::metrics::Metrics;
use self::pod_watch::PodWatch;
use self::replica::Replica;
use self::spares::SpareToken;
use crate::elector::Elector;
use crate::kubernetes::{PoolCache, cluster_uid};
use crate::zk::Connector;

/// Long enough for a standby to take the lock.
const REJOIN_AFTER: Duration = Duration::from_secs(1);

/// One replica's controller.
pub struct Controller {
    /// The API server.
    pub client: Client,
    /// ZooKeeper.
    pub connector: Connector,
    /// The pools. The caller keeps the cache current.
    pub pools: PoolCache,
    /// The replica's name in the election.
    pub name: String,
    /// The Kubernetes namespace in which the replicas keep their Leases.
    pub namespace: String,
    /// Where it counts.
    pub metrics: Metrics,
    /// Set, to the cause, if it stops making progress. It has then left the election for good.
    pub stuck: watch::Sender<Option<String>>,
}

impl Controller {
    /// Takes part in the election and acts while it is active. On `shutdown` it stops work, quits
    /// and closes its session.
    pub async fn run(self, shutdown: CancellationToken) -> anyhow::Result<()> {
        let pauses = ExponentialBuilder::new().with_max_delay(Duration::from_secs(5)).without_max_times();
        let identify = (|| cluster_uid(&self.client))
            .retry(pauses)
            .notify(|error, _| tracing::warn!("{error}; trying again"));
        let Some(cluster) = shutdown.run_until_cancelled(identify).await.transpose()? else { return Ok(()) };

        let (leave_sender, mut leave_reasons) = mpsc::unbounded_channel();
        let Self { client, connector, pools, name, namespace, metrics, stuck } = self;
        let paths = Paths::new(&cluster);
        let replica = Arc::new(Replica {
            pods: PodWatch::new(client.clone()),
            spare_token: SpareToken::new(client.clone(), &namespace, cluster.as_str().into()),
            nodes: Default::default(),
            reach: Default::default(),
            client,
            name,
            namespace,
            cluster: cluster.into(),
            zookeeper: connector.address(),
            blocker: watch::Sender::new(None),
            pools,
            limiter: Default::default(),
            metrics,
        });

        // Standbys watch too, so that a pod's last event is not lost in a failover.
        let mut watches = JoinSet::new();
        watches.spawn(pool::report_while_out_of_election(replica.clone()));
        let watcher = replica.clone();
        watches.spawn(async move { watcher.pods.run().await });
        let watcher = replica.clone();
        watches.spawn(async move { watcher.nodes.run(watcher.client.clone()).await });
        let confirmer = replica.clone();
        watches.spawn(async move { confirmer.spare_token.run().await });
        watches.spawn(spares::serve_all_pools(replica.clone()));

        let lock = Arc::new(ClusterLock::new(&replica));
        if shutdown.run_until_cancelled(wait_until_allowed(&replica, &lock, &connector)).await.is_none() {
            return Ok(());
        }
        let elector =
            Elector::new(connector, paths.election(), Candidate::new(replica.clone(), lock, leave_sender));
        loop {
            elector.join(replica.name.as_bytes()).await.context("cannot join the election")?;
            let reason = tokio::select! {
                () = shutdown.cancelled() => None,
                reason = leave_reasons.recv() => Some(reason.unwrap_or(LeaveReason::Stuck("the elector has stopped".into()))),
                _ = watches.join_next() => Some(LeaveReason::Stuck("a watch has stopped".into())),
            };
            elector.quit(matches!(reason, Some(LeaveReason::Stuck(_)))).await;
            match reason {
                None => return Ok(()),
                Some(LeaveReason::Fatal(error)) => bail!(error),
                Some(LeaveReason::StepDown(cause)) => {
                    tracing::info!("this replica steps down: {cause}");
                    shutdown.run_until_cancelled(tokio::time::sleep(REJOIN_AFTER)).await;
                }
                Some(LeaveReason::Stuck(cause)) => {
                    tracing::error!("this replica gives up and waits to be restarted: {cause}");
                    stuck.send_replace(Some(cause));
                    shutdown.cancelled().await;
                }
            }
            if shutdown.is_cancelled() {
                return Ok(());
            }
        }
    }
}
