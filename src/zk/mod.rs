//! ZooKeeper sessions whose calls have deadlines and tell a refusal from an unknown outcome.

mod error;
mod metrics;
mod op;
mod session;

pub use error::Error;
pub use metrics::Metrics;
pub use op::{Node, Op};
pub use session::Session;
