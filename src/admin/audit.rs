//! `machineid check`.

use std::time::Duration;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use super::Admin;
use crate::api::MachineIdNamespace;
use crate::model::audit::{Finding, Suspicions};
use crate::zk::Session;

/// A finding must show in this many looks, so that a change under way is not taken for one.
const LOOKS: usize = 5;
const BETWEEN_LOOKS: Duration = Duration::from_secs(1);
const PARALLEL_POOLS: usize = 8;

/// The result of a check.
#[derive(Debug, Serialize, Deserialize)]
pub struct Audit {
    /// The pools that were checked.
    pub pools: Vec<String>,
    /// What is wrong.
    pub findings: Vec<Finding>,
}

impl Admin {
    pub(super) async fn audit(&self, session: &Session, pool: Option<&str>) -> Result<Audit> {
        let pools = match pool {
            Some(name) => vec![self.pool(name).await?],
            None => self.pools().await?,
        };
        let audits = stream::iter(&pools).map(|pool| self.audit_pool(session, pool));
        let findings = audits.buffered(PARALLEL_POOLS).try_concat().await?;
        Ok(Audit { pools: pools.iter().map(ResourceExt::name_any).collect(), findings })
    }

    async fn audit_pool(&self, session: &Session, pool: &MachineIdNamespace) -> Result<Vec<Finding>> {
        let look = async || {
            self.snapshot(session, pool).await.map(|(snapshot, _)| Suspicions::of(&snapshot.observe()))
        };
        let mut suspicions = look().await?;
        for _ in 1..LOOKS {
            if suspicions.is_empty() {
                break;
            }
            tokio::time::sleep(BETWEEN_LOOKS).await;
            suspicions.confirm(&look().await?);
        }
        Ok(suspicions.into_findings(&pool.name_any()))
    }
}
