//! The tasks for one pool: the `worker` that serves it, or `blocked`, which says why nobody does.

mod blocked;
mod calls;
mod worker;

pub use blocked::{report_blocked, report_while_out_of_election};
pub use worker::serve;
