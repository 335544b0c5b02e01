//! Which replica acts. The `candidate` starts a term when it is elected, and the `supervisor` then
//! keeps one task for each pool until the term ends.

mod candidate;
mod epoch;
mod paths;
mod supervisor;

pub use candidate::Candidate;
pub use paths::Paths;
pub use supervisor::LeaveReason;
