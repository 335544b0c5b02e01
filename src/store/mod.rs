//! Reads and writes one pool in ZooKeeper.
//!
//! `refresh` keeps the ledger current, `plan` turns the model's requests into a transaction without
//! any I/O, and `commit` sends that and tries again when it loses a race.

mod commit;
mod connection;
mod error;
mod fence;
mod history;
mod operations;
mod plan;
mod process;
mod refresh;

pub use connection::Connection;
pub use error::Error;
pub use fence::Fence;
pub use operations::server_time;
pub use process::{Applicant, Renewal};

use crate::lease::{Dir, Key, Layout, Ledger};
use crate::zk::Session;

/// One pool in ZooKeeper.
///
/// After an error or a cancelled call its ledger may show writes that did not happen. The next
/// call puts that right before anything else.
pub struct Store<C = Session> {
    connection: C,
    ledger: Ledger,
    fence: Option<Fence>,
    /// The znodes for which the ledger shows a write of unknown outcome.
    unconfirmed: Vec<Key>,
    /// When the children of each parent last changed, as of the last refresh.
    listed_at: Option<Vec<Option<i64>>>,
    reads: u64,
}

impl<C: Connection> Store<C> {
    /// The store for the CosId namespace `namespace`. It reads nothing yet.
    pub fn new(connection: C, namespace: &str) -> Result<Self, Error> {
        let ledger = Ledger::new(Layout::new(namespace)?);
        Ok(Self { connection, ledger, fence: None, unconfirmed: Vec::new(), listed_at: None, reads: 0 })
    }

    /// Makes every transaction depend on `fence`.
    pub fn fenced(self, fence: Fence) -> Self {
        Self { fence: Some(fence), ..self }
    }

    /// The pool as last read and since written.
    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// The same, for a caller that is done with the store.
    pub fn into_ledger(self) -> Ledger {
        self.ledger
    }

    /// A number that rises whenever znodes are read, which may show what others wrote.
    pub fn reads(&self) -> u64 {
        self.reads
    }

    /// Whether CosId 5 keeps leases under this namespace's name.
    pub async fn used_by_cosid5(&self) -> Result<bool, Error> {
        Ok(self.connection.children_changed_at(&self.ledger.layout().cosid5()).await?.is_some())
    }

    /// Creates the pool's parent znodes where they are missing.
    pub async fn create_parents(&self) -> Result<(), Error> {
        for dir in Dir::PARENTS {
            self.connection.ensure(&self.ledger.layout().dir(dir)).await?;
        }
        Ok(())
    }
}
