//! What the admin commands find out and do.
//!
//! A [`AdminRequest`] and its answer are plain JSON, so the command line treats an [`Admin`] in its own
//! process and one in an operator's pod, behind a [`Remote`], alike.

pub mod audit;
pub mod election;
pub mod leases;
pub mod release;
mod remote;
mod snapshot;
pub mod status;
pub mod viewer;
pub mod who;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, to_value};

pub use remote::Remote;

use crate::kubernetes::cluster_uid;
use crate::zk::Connector;

/// One question or order.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[allow(missing_docs)]
pub enum AdminRequest {
    /// Answered by a [`status::Status`].
    Status,
    /// Answered by a [`leases::Leases`]. With `all`, it has the released ids too.
    Leases { pool: String, all: bool },
    /// Answered by a [`who::Holders`]: all that are on record, or those at a moment in epoch milliseconds.
    Who { pool: String, id: u32, at: Option<i64> },
    /// Answered by an [`audit::Audit`] of one pool or all.
    Check { pool: Option<String> },
    /// Answered by a [`release::Plan`], which is carried out only if its token is the `confirmed` one.
    Release { pool: String, target: release::Target, confirmed: Option<String> },
    /// Answered by an [`election::Failover`].
    Failover,
    /// Answered by an [`election::Reset`].
    ResetElection,
}

impl AdminRequest {
    /// Whether it changes nothing, so that a viewer may ask it.
    pub fn is_read_only(&self) -> bool {
        match self {
            Self::Status | Self::Leases { .. } | Self::Who { .. } | Self::Check { .. } => true,
            Self::Release { .. } | Self::Failover | Self::ResetElection => false,
        }
    }
}

/// Answers requests from ZooKeeper and the API server.
pub struct Admin {
    client: kube::Client,
    connector: Connector,
    /// The UID of the `kube-system` namespace.
    cluster: String,
}

impl Admin {
    /// Finds out which cluster `client` leads to.
    pub async fn new(client: kube::Client, connector: Connector) -> Result<Self> {
        Ok(Self { cluster: cluster_uid(&client).await?, client, connector })
    }

    /// Meets `request`.
    pub async fn answer(&self, request: &AdminRequest) -> Result<Value> {
        let zookeeper = &self.connector;
        Ok(match request {
            AdminRequest::Status => to_value(self.status().await?),
            AdminRequest::Leases { pool, all } => {
                to_value(zookeeper.visit(async |session| self.leases(session, pool, *all).await).await?)
            }
            AdminRequest::Who { pool, id, at } => {
                to_value(zookeeper.visit(async |session| self.who(session, pool, *id, *at).await).await?)
            }
            AdminRequest::Check { pool } => {
                to_value(zookeeper.visit(async |session| self.audit(session, pool.as_deref()).await).await?)
            }
            AdminRequest::Release { pool, target, confirmed } => {
                let confirmed = confirmed.as_deref();
                to_value(
                    zookeeper
                        .visit(async |session| self.release(session, pool, target, confirmed).await)
                        .await?,
                )
            }
            AdminRequest::Failover => to_value(
                zookeeper.visit(async |session| election::fail_over(session, &self.cluster).await).await?,
            ),
            AdminRequest::ResetElection => to_value(
                zookeeper.visit(async |session| election::reset(session, &self.cluster).await).await?,
            ),
        }?)
    }
}
