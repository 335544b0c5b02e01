//! Gathers facts about pods and leases, decides, and applies the decisions.

mod paths;

pub use paths::Paths;
