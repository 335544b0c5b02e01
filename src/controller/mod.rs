//! Leases ids to pods and takes them back: [`gather`] facts, [`decide`] without I/O, and apply.

mod apply;
pub mod decide;
mod error;
pub mod gather;
mod lead;
mod metrics;
mod paths;
mod words;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use backon::{ExponentialBuilder, Retryable};
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

pub use self::error::KubeError;
use self::gather::{Index, watch_pools};
use self::lead::{Candidate, Notice, Replica, explain_outage};
pub use self::metrics::Metrics;
pub use self::paths::Paths;
use crate::elector::Elector;
use crate::zk::Connector;

/// Long enough for a standby to take the lock.
const REJOIN_AFTER: Duration = Duration::from_secs(1);

/// One replica's controller.
pub struct Controller {
    /// The API server.
    pub client: Client,
    /// ZooKeeper.
    pub connector: Connector,
    /// The replica's name in the election.
    pub name: String,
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

        let (pools_sender, pools) = watch::channel(None);
        let (outage_sender, outage) = watch::channel(None);
        let (notice_sender, mut notices) = mpsc::unbounded_channel();
        let Self { client, connector, name, metrics, stuck } = self;
        let paths = Paths::new(&cluster);
        let replica = Arc::new(Replica {
            client: client.clone(),
            name,
            cluster: cluster.into(),
            index: Index::default(),
            pools,
            metrics,
        });

        // Standbys watch too, so that a pod's last word is not lost in a failover.
        let mut watches = JoinSet::new();
        watches.spawn(watch_pools(client.clone(), pools_sender));
        watches.spawn(explain_outage(replica.clone(), outage));
        let watcher = replica.clone();
        watches.spawn(async move { watcher.index.watch(client).await });

        let elector = Elector::new(
            connector,
            paths.election(),
            Candidate::new(replica.clone(), notice_sender, outage_sender),
        );
        loop {
            elector.join(replica.name.as_bytes()).await.context("cannot join the election")?;
            let notice = tokio::select! {
                () = shutdown.cancelled() => None,
                notice = notices.recv() => Some(notice.unwrap_or(Notice::Stuck("the elector has stopped".into()))),
                _ = watches.join_next() => Some(Notice::Stuck("a watch has stopped".into())),
            };
            elector.quit(matches!(notice, Some(Notice::Stuck(_)))).await;
            match notice {
                None => return Ok(()),
                Some(Notice::Fatal(error)) => bail!(error),
                Some(Notice::StepDown(cause)) => {
                    tracing::info!("this replica steps down: {cause}");
                    shutdown.run_until_cancelled(tokio::time::sleep(REJOIN_AFTER)).await;
                }
                Some(Notice::Stuck(cause)) => {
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

/// The cluster's identity: the UID of its `kube-system` namespace. It is no setting, because two
/// clusters installed from one values file would take each other's pods for dead.
pub async fn cluster_uid(client: &Client) -> Result<String, KubeError> {
    let namespaces = Api::<Namespace>::all(client.clone());
    let namespace = error::call("read", "namespace kube-system", namespaces.get("kube-system")).await?;
    Ok(namespace.metadata.uid.unwrap_or_default())
}
