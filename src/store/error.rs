//! The ways a call to the store fails.

use crate::lease::BadName;
use crate::zk;

/// A failed call to the store.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error(transparent)]
    BadName(#[from] BadName),
    #[error("znode {path} is gone, so another replica has taken over; nothing was written")]
    Fenced { path: String },
    #[error("znode {path} is gone or has changed, so ZooKeeper has lost history; nothing more was written")]
    HistoryLost { path: String },
    #[error("other writers kept changing {path}; try again")]
    Contended { path: String },
    #[error(transparent)]
    ZooKeeper(#[from] zk::Error),
}
