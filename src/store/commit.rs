//! Commits planned transactions, and reads again what they find stale.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

use super::plan::{Planner, Transaction};
use super::{Connection, Error, Store};
use crate::clock::Millis;
use crate::lease::{ClusterRecord, Dir, StampedId};
use crate::model::request::{Outcome, Request};
use crate::zk;

/// How long one call may spend pausing between lost races.
const RACE_TIMEOUT: Duration = Duration::from_secs(20);

enum Attempt {
    Committed,
    LostRace { path: String },
}

impl<C: Connection> Store<C> {
    /// Meets `requests` in order, in as few transactions as their size allows, and returns an
    /// outcome for each. A lost race is tried again. After an error, some may have been met.
    pub async fn apply(&mut self, requests: &[Request], now: Millis) -> Result<Vec<Outcome>, Error> {
        let mut outcomes = Vec::with_capacity(requests.len());
        while outcomes.len() < requests.len() {
            outcomes.extend(self.apply_some(&requests[outcomes.len()..], now).await?);
        }
        Ok(outcomes)
    }

    /// Meets as many of `requests` as fit in one transaction.
    async fn apply_some(&mut self, requests: &[Request], now: Millis) -> Result<Vec<Outcome>, Error> {
        let mut pauses = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(1))
            .with_max_delay(Duration::from_millis(100))
            .with_total_delay(Some(RACE_TIMEOUT))
            .without_max_times()
            .with_jitter()
            .build();
        let mut just_refreshed = self.listed_at.is_none() && self.refresh().await?;
        self.read_unconfirmed().await?;
        let registration = self.registration().cloned();
        loop {
            // Nobody else writes the cluster's record, so a change means that older data has come back.
            if let Some(fence) = self.fence.as_ref().filter(|_| self.registration() != registration.as_ref())
            {
                return Err(Error::HistoryLost { path: self.ledger.layout().path(&fence.cluster_record()) });
            }
            let planner =
                Planner::new(&mut self.ledger, self.fence.as_ref(), self.connection.overhead(), now);
            let mut transaction = planner.plan(requests);
            self.unconfirmed.append(&mut transaction.keys);

            let path = if transaction.needs_refresh && !just_refreshed {
                just_refreshed = self.refresh().await?;
                if just_refreshed {
                    continue;
                }
                self.ledger.layout().dir(Dir::Released)
            } else {
                just_refreshed = false;
                self.add_history(&mut transaction).await?;
                match self.attempt(&transaction).await? {
                    Attempt::Committed => return Ok(transaction.outcomes),
                    Attempt::LostRace { path } => path,
                }
            };
            self.connection.back_off(pauses.next().ok_or(Error::Contended { path })?).await;
            self.read_unconfirmed().await?;
        }
    }

    async fn attempt(&mut self, transaction: &Transaction) -> Result<Attempt, Error> {
        let nodes = self.read(transaction.expected.keys()).await?;
        let found = nodes.iter().map(|node| StampedId::parse(&node.as_ref()?.data));
        if !found.eq(transaction.expected.values().copied().map(Some)) {
            return Ok(Attempt::LostRace { path: self.ledger.layout().dir(Dir::Held) });
        }
        match self.connection.commit(&transaction.ops).await {
            Ok(zxid) => {
                for key in self.unconfirmed.drain(..).filter(|key| key.dir == Dir::Clusters) {
                    self.ledger.set_cluster_zxid(&key.name, zxid.unwrap_or_default());
                }
                Ok(Attempt::Committed)
            }
            Err(zk::Error::Conflict { index: 0, path }) if self.fence.is_some() => {
                Err(Error::Fenced { path })
            }
            Err(zk::Error::Conflict { index, path }) => {
                if let Some(zk::Op::Create { .. }) = transaction.ops.get(index)
                    && let Some((parent, _)) = path.rsplit_once('/')
                {
                    self.connection.ensure(parent).await?;
                }
                Ok(Attempt::LostRace { path })
            }
            Err(error) => Err(error.into()),
        }
    }

    /// The fenced cluster's record.
    fn registration(&self) -> Option<&ClusterRecord> {
        Some(&self.ledger.clusters().get(&self.fence.as_ref()?.cluster)?.value)
    }
}
