//! The replicas, ZooKeeper's health and the pools, at a glance.

use std::time::Instant;

use anyhow::Result;
use futures::future::join_all;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use super::Admin;
use super::election::Candidates;
use crate::api::{MachineIdNamespace, MachineIdNamespaceStatus};
use crate::zk::{self, Connector};

/// The state of one cluster's operator.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// The cluster's UID.
    pub cluster: String,
    /// The active replica and the standbys; none if ZooKeeper does not tell.
    #[serde(flatten)]
    pub candidates: Candidates,
    /// ZooKeeper's health.
    pub zookeeper: ZooKeeper,
    /// The pools, by name.
    pub pools: Vec<Pool>,
}

/// ZooKeeper as the operator's settings reach it.
#[derive(Debug, Serialize, Deserialize)]
pub struct ZooKeeper {
    /// The connect string.
    pub connect: String,
    /// Why the election cannot be read.
    pub error: Option<String>,
    /// Each server of the connect string.
    pub servers: Vec<Server>,
}

/// One server's health.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Server {
    /// Its host and port.
    pub address: String,
    /// How long it took to catch up with its leader and answer.
    pub latency_millis: Option<f64>,
    /// Why it did not.
    pub error: Option<String>,
}

/// A pool, as the active replica last reported it.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pool {
    /// Its name.
    pub name: String,
    /// Its namespace in ZooKeeper.
    pub cosid_namespace: String,
    /// Its counts and conditions.
    #[serde(flatten)]
    pub status: MachineIdNamespaceStatus,
}

impl From<MachineIdNamespace> for Pool {
    fn from(pool: MachineIdNamespace) -> Self {
        Self {
            name: pool.name_any(),
            cosid_namespace: pool.cosid_namespace(),
            status: pool.status.unwrap_or_default(),
        }
    }
}

impl Admin {
    pub(super) async fn status(&self) -> Result<Status> {
        let (pools, candidates, servers) = tokio::join!(
            self.pools(),
            self.connector.visit(async |session| Candidates::read(session, &self.cluster).await),
            join_all(self.connector.each_server().map(probe)),
        );
        let error = candidates.as_ref().err().map(ToString::to_string);
        Ok(Status {
            cluster: self.cluster.clone(),
            candidates: candidates.unwrap_or_default(),
            zookeeper: ZooKeeper { connect: self.connector.address(), error, servers },
            pools: pools?.into_iter().map(Pool::from).collect(),
        })
    }
}

async fn probe(server: Connector) -> Server {
    let timed = server.visit(async |session| {
        let start = Instant::now();
        session.sync("/").await?;
        Ok::<_, zk::Error>(start.elapsed().as_secs_f64() * 1e3)
    });
    let latency = timed.await;
    let error = latency.as_ref().err().map(ToString::to_string);
    Server { address: server.address(), latency_millis: latency.ok(), error }
}
