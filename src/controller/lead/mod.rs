//! The tasks that run gather, decide and apply while this replica is the active one.
//!
//! A `candidate` starts a `term` when it is elected. The term runs a `worker` for each pool that
//! can be served, and has `explain` speak for the others.

mod calls;
mod candidate;
mod epoch;
mod explain;
mod term;
mod turns;
mod worker;

use std::sync::Arc;

use kube::Client;
use tokio::sync::watch;

pub use self::candidate::{Candidate, Notice};
pub use self::explain::explain_outage;
use super::Metrics;
use super::gather::{Index, Pools};
use crate::api::MachineIdNamespace;
use crate::lease::Name;

/// What a replica has, whether it is active or not.
pub struct Replica {
    pub client: Client,
    pub name: String,
    pub cluster: Name,
    pub index: Index,
    pub pools: watch::Receiver<Pools>,
    pub metrics: Metrics,
}

impl Replica {
    fn pool(&self, name: &str) -> Option<Arc<MachineIdNamespace>> {
        self.pools.borrow().as_ref()?.get(name).cloned()
    }
}
