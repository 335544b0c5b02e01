//! The operations of a candidate.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::{mpsc, oneshot};

use super::driver::{Command, Driver, Request};
use super::{Application, Election, Error};
use crate::zk::Connector;

/// One candidate. Clones share it, and dropping the last is like `quit(true)` without the wait.
///
/// The operations on znodes use a session of their own, so they neither need nor delay the candidate.
#[derive(Clone)]
pub struct Elector {
    connector: Connector,
    election: Election,
    requests: mpsc::UnboundedSender<Request>,
    joined: Arc<AtomicBool>,
}

impl Elector {
    /// Spawns a candidate for the election under the znode `parent`. It stays out until [`Self::join`].
    pub fn new(connector: Connector, parent: impl Into<String>, application: impl Application) -> Self {
        let election = Election::new(parent);
        let (requests, receiver) = mpsc::unbounded_channel();
        let joined = Arc::<AtomicBool>::default();
        let driver = Driver::new(connector.clone(), election.clone(), application);
        tokio::spawn(driver.run(receiver, joined.clone()));
        Self { connector, election, requests, joined }
    }

    /// Enters the election with `data` that names this candidate, unless it is in already.
    ///
    /// It does not wait for ZooKeeper: the candidate keeps trying, and creates the parent when needed.
    pub async fn join(&self, data: impl Into<Vec<u8>>) -> Result<(), Error> {
        let data = data.into();
        if data.is_empty() {
            return Err(Error::EmptyData);
        }
        self.request(Command::Join(data)).await
    }

    /// Leaves the election. With `need_fence` an active leaves its breadcrumb, so the next one fences it.
    ///
    /// It returns when the lock is gone and the session closed, or in an outage when the session expires.
    pub async fn quit(&self, need_fence: bool) {
        // A driver that has stopped has dropped its session.
        self.request(Command::Quit { need_fence }).await.ok();
    }

    /// The data of the active candidate, or `None` if there is no active.
    pub async fn active_data(&self) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.connector.visit(async |session| self.election.active_data(session).await).await?)
    }

    /// Whether the election's parent znode exists.
    pub async fn parent_exists(&self) -> Result<bool, Error> {
        Ok(self.connector.visit(async |session| self.election.parent_exists(session).await).await?)
    }

    /// Creates the parent and its ancestors where they are missing.
    pub async fn ensure_parent(&self) -> Result<(), Error> {
        Ok(self.connector.visit(async |session| session.ensure(self.election.parent()).await).await?)
    }

    /// Deletes the parent and all below it, unless this candidate has joined or any holds the lock.
    pub async fn clear_parent(&self) -> Result<(), Error> {
        if self.joined.load(Ordering::Relaxed) {
            return Err(Error::InUse(self.election.parent().to_owned()));
        }
        self.connector.visit(async |session| self.election.clear(session).await).await
    }

    async fn request(&self, command: Command) -> Result<(), Error> {
        let (done, finished) = oneshot::channel();
        self.requests.send((command, done)).map_err(|_| Error::Stopped)?;
        finished.await.ok();
        Ok(())
    }
}
