//! The flags that lead an admin command to its cluster, and whoever answers it there.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde::de::DeserializeOwned;

use super::object_name;
use crate::admin::{Admin, AdminRequest, Remote};
use crate::zk;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The Kubernetes client has no deadline of its own.
const PATIENCE: Duration = Duration::from_secs(180);

/// kubectl's flags. They may stand before or after the command.
#[derive(Clone, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Kubernetes", about = None, long_about = None)]
pub(super) struct KubeFlags {
    /// The kubeconfig file to use, in place of $KUBECONFIG or ~/.kube/config
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig's context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,

    /// The operator's namespace; without it, all are searched
    #[arg(short, long, value_name = "NAME", value_parser = object_name)]
    namespace: Option<String>,
}

impl KubeFlags {
    pub fn or(self, other: Self) -> Self {
        Self {
            kubeconfig: self.kubeconfig.or(other.kubeconfig),
            context: self.context.or(other.context),
            namespace: self.namespace.or(other.namespace),
        }
    }

    async fn config(&self) -> Result<Config> {
        let options = KubeConfigOptions { context: self.context.clone(), ..Default::default() };
        let mut config = match &self.kubeconfig {
            Some(path) => Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
            None if self.context.is_some() => Config::from_kubeconfig(&options).await?,
            None => Config::infer().await?,
        };
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        Ok(config)
    }
}

pub(super) enum Backend {
    Direct(Admin),
    Remote(Remote),
}

impl Backend {
    /// Goes to ZooKeeper itself if it is told where that is, and else through an operator's pod.
    pub async fn open(kube: &KubeFlags, zookeeper: &zk::Settings) -> Result<Self> {
        let connector =
            zookeeper.zookeeper.as_ref().map(|_| zookeeper.connector(zk::Metrics::default())).transpose()?;
        in_time(async {
            let mut config = kube.config().await.context("cannot load the kubeconfig")?;
            // Retries would hide for minutes that no replica is ready.
            config.default_retry = connector.is_some();
            let client = Client::try_from(config).context("cannot load the kubeconfig")?;
            Ok(match connector {
                Some(connector) => Self::Direct(Admin::new(client, connector).await?),
                None => Self::Remote(Remote::new(client, kube.namespace.clone())),
            })
        })
        .await
    }

    pub async fn ask<T: DeserializeOwned>(&self, request: &AdminRequest) -> Result<T> {
        let answer = match self {
            Self::Direct(admin) => in_time(admin.answer(request)).await?,
            Self::Remote(remote) => in_time(remote.answer(request)).await?,
        };
        serde_json::from_value(answer)
            .context("cannot read the operator's answer; use the operator's version")
    }
}

async fn in_time<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let late = || format!("no answer in {}; check the API server", humantime::format_duration(PATIENCE));
    tokio::time::timeout(PATIENCE, work).await.with_context(late)?
}
