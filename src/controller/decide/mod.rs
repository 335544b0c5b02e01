//! Every decision about one pool, as a function of pods, nodes, leases and the time. No I/O.

mod duty;
mod ended;
mod facts;
mod history;
mod living;
mod outbox;
mod pending;
mod queue;
mod report;
mod standings;
mod steward;
mod upkeep;
mod verdict;

pub(crate) use duty::{Duty, duties, not_ready};
pub use facts::Reading;
pub use outbox::Lane;
pub use report::Report;
pub use steward::Steward;
pub use verdict::{Action, Change, Deed, Grant, Happening, News, Target};
