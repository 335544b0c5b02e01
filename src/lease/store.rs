//! Commits planned transactions, and reads again what they find stale.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

use super::refresh::Marks;
use super::{Dir, Error, Fence, Key, Layout, Ledger, Millis, Outcome, Request};
use crate::zk::{self, Session};

/// How long one call may spend pausing between lost races.
const PATIENCE: Duration = Duration::from_secs(20);

/// One namespace in ZooKeeper.
///
/// After an error or a cancelled call its ledger may show writes that did not happen. The next
/// call puts that right before anything else.
pub struct Store {
    pub(super) session: Session,
    pub(super) ledger: Ledger,
    pub(super) fence: Option<Fence>,
    pub(super) marks: Option<Marks>,
}

impl Store {
    /// The store for `namespace`. It reads nothing yet.
    pub fn new(session: Session, namespace: &str) -> Result<Self, Error> {
        let mut ledger = Ledger::new(Layout::new(namespace)?);
        ledger.overhead = session.overhead();
        Ok(Self { session, ledger, fence: None, marks: None })
    }

    /// Makes every transaction depend on `fence`.
    pub fn fenced(self, fence: Fence) -> Self {
        Self { fence: Some(fence), ..self }
    }

    /// The namespace as last read and since written.
    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// Whether CosId 5 keeps leases under this namespace's name.
    pub async fn used_by_cosid5(&self) -> Result<bool, Error> {
        Ok(self.session.stat(&self.ledger.layout.cosid5()).await?.is_some())
    }

    /// Meets `requests` in order, in as few transactions as their size allows, and returns an
    /// outcome for each. A lost race is tried again. After an error, some may have been met.
    pub async fn apply(&mut self, requests: &[Request], now: Millis) -> Result<Vec<Outcome>, Error> {
        let mut outcomes = Vec::with_capacity(requests.len());
        while outcomes.len() < requests.len() {
            outcomes.extend(self.transact(&requests[outcomes.len()..], now).await?);
        }
        Ok(outcomes)
    }

    async fn transact(&mut self, requests: &[Request], now: Millis) -> Result<Vec<Outcome>, Error> {
        let mut pauses = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(1))
            .with_max_delay(Duration::from_millis(100))
            .with_total_delay(Some(PATIENCE))
            .without_max_times()
            .with_jitter()
            .build();
        let mut fresh = self.marks.is_none() && self.refresh().await?;
        self.reread().await?;
        let enrolled = self.enrolment();
        loop {
            if let Some(key) = enrolled.as_ref().filter(|_| self.enrolment().is_none()) {
                return Err(Error::Forgotten { path: self.ledger.layout.path(key) });
            }
            let transaction = self.ledger.plan(requests, self.fence.as_ref(), now);
            let contested = if transaction.needs_refresh && !fresh {
                fresh = self.refresh().await?;
                if fresh {
                    continue;
                }
                self.ledger.layout.dir(Dir::Released)
            } else {
                let assumed = self.read(transaction.assumes.iter().map(|(key, _)| key)).await?;
                let lost_at = match transaction.holds_for(&assumed) {
                    true => self.commit(&transaction.ops).await?,
                    false => Some(self.ledger.layout.dir(Dir::Held)),
                };
                let Some(path) = lost_at else { return Ok(transaction.outcomes) };
                fresh = false;
                path
            };
            tokio::time::sleep(pauses.next().ok_or(Error::Contended { path: contested })?).await;
            self.reread().await?;
        }
    }

    /// Returns the path at which the transaction lost a race, if it did.
    async fn commit(&mut self, ops: &[zk::Op]) -> Result<Option<String>, Error> {
        match self.session.commit(ops).await {
            Ok(zxid) => self.ledger.confirm(zxid),
            Err(zk::Error::Conflict { index: 0, path }) if self.fence.is_some() => {
                return Err(Error::Fenced { path });
            }
            Err(zk::Error::Conflict { index, path }) => {
                if let (Some(zk::Op::Create { .. }), Some((parent, _))) =
                    (ops.get(index), path.rsplit_once('/'))
                    && self.session.stat(parent).await?.is_none()
                {
                    self.session.ensure(parent).await?;
                }
                return Ok(Some(path));
            }
            Err(error) => return Err(error.into()),
        }
        Ok(None)
    }

    /// Creates the namespace's parent nodes where they are missing.
    pub async fn create_parents(&self) -> Result<(), Error> {
        for dir in Dir::PARENTS {
            self.session.ensure(&self.ledger.layout.dir(dir)).await?;
        }
        Ok(())
    }

    /// The fenced cluster's node, if the ledger has it.
    fn enrolment(&self) -> Option<Key> {
        let cluster = &self.fence.as_ref()?.cluster;
        self.ledger.members.contains_key(cluster).then(|| Dir::Members.key(cluster.clone()))
    }
}
