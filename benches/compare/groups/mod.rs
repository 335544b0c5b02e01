//! What is measured. Each group starts the servers that it needs, besides ZooKeeper.

mod burst;
mod exec;
mod footprint;
mod handover;
mod latency;
mod overhead;
mod scale;
mod steady;
mod store;

use clap::ValueEnum;
pub use handover::candidate;
use serde::{Deserialize, Serialize};

use crate::Effort;
use crate::results::Row;
use crate::support::ZooKeeper;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
pub enum Group {
    /// One pod at a time, also while ZooKeeper is down
    Latency,
    /// One pod beside a tenant that floods the API server
    Tenant,
    /// 1,000 pods at once, also beside a full and a broken pool
    Burst,
    /// 1,000 pods at once over slow links
    Delay,
    /// What the chart costs pods and Deployments that ask for no id
    Overhead,
    /// The operator's processor time and memory with 10,000 pods
    Scale,
    /// 100,000 pods come and go
    Churn,
    /// A start with 1,200 pods of 200 KB
    Large,
    /// 100 pools recover among 5,000 nodes
    Recovery,
    /// Memory, writes at rest and failover, with 1,000 leases
    Steady,
    /// `machineid exec` beside a JVM with CosId
    Exec,
    /// The lease store beside CosId's
    Store,
    /// The elector beside Hadoop's
    Handover,
}

impl Group {
    pub async fn measure(self, zookeeper: &ZooKeeper, effort: Effort) -> Vec<Row> {
        match self {
            Self::Latency => latency::alone(zookeeper, effort).await,
            Self::Tenant => latency::beside_a_tenant(zookeeper, effort).await,
            Self::Burst => burst::on_loopback(zookeeper, effort).await,
            Self::Delay => burst::with_delay(zookeeper, effort).await,
            Self::Overhead => overhead::measure(zookeeper, effort).await,
            Self::Scale => scale::many_pods(zookeeper, effort).await,
            Self::Churn => scale::churn(zookeeper, effort).await,
            Self::Large => footprint::large_pods(zookeeper, effort).await,
            Self::Recovery => footprint::recovery(effort).await,
            Self::Steady => steady::measure(zookeeper, effort).await,
            Self::Exec => exec::measure(zookeeper, effort).await,
            Self::Store => store::measure(zookeeper, effort).await,
            Self::Handover => handover::measure(zookeeper, effort).await,
        }
    }
}
