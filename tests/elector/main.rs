//! The elector against a real ZooKeeper, each candidate behind a proxy of its own.

#[path = "../support/mod.rs"]
pub mod support;

mod candidate;
mod faults;
mod machine;
mod operations;
