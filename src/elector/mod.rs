//! An active/standby election on ZooKeeper, after Hadoop's `ActiveStandbyElector`.
//!
//! Candidates race to create an ephemeral lock. The winner fences whoever left a breadcrumb, leaves
//! its own, and only then is active. [`machine`] decides every step, and a driver task performs them.

mod application;
mod driver;
mod election;
mod handle;
pub mod machine;

pub use application::Application;
pub use election::Election;
pub use handle::Elector;

use crate::zk;

/// Why an operation of the elector failed, or why it left the election for good.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// A candidate without data could not be told from another.
    #[error("cannot join the election without data that names the candidate")]
    EmptyData,
    /// The election's znodes are in use.
    #[error("cannot clear {0} while a candidate is in the election; stop every candidate first")]
    InUse(String),
    /// The driver is gone, because the application panicked or the runtime is shutting down.
    #[error("the elector has stopped")]
    Stopped,
    /// ZooKeeper failed or refused.
    #[error(transparent)]
    ZooKeeper(#[from] zk::Error),
}
