//! `machineid exec` and `machineid who` as a user runs them, beside pods, on a real API server and ZooKeeper.

#[path = "../support/mod.rs"]
pub mod support;

#[path = "../controller/pool.rs"]
pub mod pool;
#[path = "../controller/world.rs"]
pub mod world;

mod endings;
mod faults;
pub mod program;
mod running;
mod site;
mod who;
