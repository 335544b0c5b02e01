//! Writes to the API server, and the log of who held what.

mod events;
mod journal;
mod pods;
mod pool;

pub use events::Events;
pub use journal::Journal;
pub use pods::{Done, PodWriter};
pub use pool::{PoolWriter, explained, status};
