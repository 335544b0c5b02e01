//! Reading from the API server, for the controller, the webhook and the admin commands alike.

mod call;
mod list;
mod named_lease;
mod pool_cache;
mod reads;
mod watch;

pub use call::{KubeError, call};
pub use list::Query;
pub use named_lease::NamedLease;
pub use pool_cache::{PoolCache, Pools};
pub use reads::{cluster_uid, read_nodes, read_pod, read_stateful_set};
pub use watch::{Change, WatchEnd, retry_pauses};
