//! Which replica acts. The `candidate` starts a term when it is elected, and the `supervisor` then
//! keeps one task for each pool until the term ends.

mod candidate;
mod clone_check;
mod cluster_lock;
mod epoch;
mod paths;
mod supervisor;

pub use candidate::Candidate;
pub use clone_check::wait_until_allowed;
pub use cluster_lock::ClusterLock;
pub use paths::Paths;
pub use supervisor::LeaveReason;
