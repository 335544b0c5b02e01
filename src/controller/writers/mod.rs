//! Writes to the API server, and the log of who held what.

mod events;
mod limiter;
mod log;
mod pods;
mod pools;

use kube::Client;

pub use self::events::Events;
pub use self::limiter::Limiter;
pub use self::log::LeaseLog;
pub use self::pods::{OperationResult, PodWriter};
pub use self::pools::PoolWriter;

/// The writers for one pool. They share its budget of Events.
#[derive(Clone)]
pub struct Writers {
    pub pods: PodWriter,
    pub pools: PoolWriter,
    pub events: Events,
}

impl Writers {
    pub fn new(client: Client, replica: &str) -> Self {
        let events = Events::new(client.clone(), replica);
        Self {
            pods: PodWriter::new(client.clone(), events.clone()),
            pools: PoolWriter::new(client, events.clone()),
            events,
        }
    }
}
