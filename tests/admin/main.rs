//! The admin commands as a user runs them, on a real API server and a real ZooKeeper.

#[path = "../support/mod.rs"]
pub mod support;

#[path = "../controller/pool.rs"]
pub mod pool;
#[path = "../controller/world.rs"]
pub mod world;

mod election;
mod reading;
mod releasing;
mod site;
mod usage;
mod with_kubelet;
