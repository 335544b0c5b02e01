//! The ways a call to the store fails.

use crate::zk;

/// A failed call to the store.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error(
        "{name:?} cannot name a znode; use 1 to 255 bytes without '/' or control characters, other than '.' and '..'"
    )]
    BadName { name: String },
    #[error("znode {path} is gone, so another replica has taken over; nothing was written")]
    Fenced { path: String },
    #[error("znode {path} is gone, so ZooKeeper has lost history; nothing more was written")]
    Forgotten { path: String },
    #[error("other writers kept changing {path}; try again")]
    Contended { path: String },
    #[error(transparent)]
    ZooKeeper(#[from] zk::Error),
}
