//! Reading from the API server, for the controller, the webhook and the admin commands alike.

mod call;
mod list;
mod named_lease;
mod nodes;
mod pool_cache;
mod reads;
mod watch;

pub use call::{KubeError, call};
pub use list::Query;
pub use named_lease::NamedLease;
pub use nodes::read_nodes;
pub use pool_cache::{PoolCache, Pools};
pub use reads::{cluster_uid, read_pod, read_stateful_set};
pub use watch::{Change, WatchEnd, retry_pauses};
