//! Who is in the election, and the two orders that change it.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use crate::controller::Paths;
use crate::elector::Election;
use crate::zk::{self, Op, Session};

/// Enough for a frozen active's session to expire, with any usual timeout.
const FAILOVER_PATIENCE: Duration = Duration::from_secs(90);
const POLL: Duration = Duration::from_millis(100);

/// A cluster's replicas that have a session.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Candidates {
    /// The pod that holds the lock.
    pub active: Option<String>,
    /// The other pods.
    pub standbys: Vec<String>,
}

impl Candidates {
    pub(super) async fn read(session: &Session, cluster: &str) -> Result<Self, zk::Error> {
        let paths = Paths::new(cluster);
        let data = Election::new(paths.election()).active_data(session).await?;
        let active = data.map(|data| String::from_utf8_lossy(&data).into_owned());
        let mut standbys = session.children(&[paths.replicas()]).await?.concat();
        standbys.retain(|name| Some(name) != active.as_ref());
        standbys.sort();
        Ok(Self { active, standbys })
    }

    pub(super) fn names(self) -> Vec<String> {
        self.active.into_iter().chain(self.standbys).collect()
    }
}

/// A completed failover.
#[derive(Debug, Serialize, Deserialize)]
pub struct Failover {
    /// The pod that was active.
    pub from: String,
    /// The pod that is active.
    pub to: String,
}

/// A completed reset.
#[derive(Debug, Serialize, Deserialize)]
pub struct Reset {
    /// The election's znode.
    pub path: String,
    /// Whether there was anything to delete.
    pub deleted: bool,
}

/// Takes the active's epoch away, which fences it at once and makes it step down.
pub(super) async fn fail_over(session: &Session, cluster: &str) -> Result<Failover> {
    let parent = Paths::new(cluster).epochs();
    let epochs = async || session.children(&[&parent]).await.map(|names| names.concat());
    // Read first, so that a replica that takes over meanwhile is not deposed too.
    session.sync(&parent).await?;
    let old = epochs().await?;
    let Candidates { active, standbys } = Candidates::read(session, cluster).await?;
    let from = active.context("no replica is active; see `machineid status`")?;
    ensure!(!standbys.is_empty(), "{from} is active and has no standby to take over; raise replicaCount");
    let ops: Vec<_> =
        old.iter().map(|name| Op::Delete { path: format!("{parent}/{name}"), version: None }).collect();
    match session.commit(&ops).await {
        Ok(_) if !ops.is_empty() => {}
        Ok(_) | Err(zk::Error::Conflict { .. }) => bail!("a replica is just taking over; try again"),
        Err(error) => return Err(error.into()),
    }

    let deadline = Instant::now() + FAILOVER_PATIENCE;
    while Instant::now() < deadline {
        if !epochs().await?.is_empty()
            && let Some(to) = Candidates::read(session, cluster).await?.active
        {
            ensure!(to != from, "{from} stepped down and won again; see the logs of {}", standbys.join(", "));
            return Ok(Failover { from, to });
        }
        sleep(POLL).await;
    }
    bail!("{from} is fenced, but no replica took over in {FAILOVER_PATIENCE:?}; see `machineid status`")
}

pub(super) async fn reset(session: &Session, cluster: &str) -> Result<Reset> {
    let present = Candidates::read(session, cluster).await?.names();
    ensure!(
        present.is_empty(),
        "the election has candidates ({}); scale the operator to 0 first",
        present.join(", ")
    );
    let election = Election::new(Paths::new(cluster).election());
    let deleted = election.parent_exists(session).await?;
    election.clear(session).await?;
    Ok(Reset { path: election.parent().to_owned(), deleted })
}
