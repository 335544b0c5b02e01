//! The operator as a process, on a real API server and a real ZooKeeper. The tests play the kubelet.

#[path = "../support/mod.rs"]
pub mod support;

mod abdication;
mod addresses;
mod endings;
mod failover;
mod fairness;
mod footprint;
mod formats;
mod history;
mod leasing;
mod node;
mod outages;
mod pool;
mod pools;
mod quarantines;
mod records;
mod restores;
mod settings;
mod spares;
mod world;
