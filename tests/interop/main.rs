//! One pool among pods, the published CosId and several clusters.

#[path = "../java/mod.rs"]
pub mod java;
#[path = "../controller/pool.rs"]
pub mod pool;
#[path = "../exec/program.rs"]
pub mod program;
#[path = "../support/mod.rs"]
pub mod support;

mod adoption;
mod churn;
mod clusters;
mod commands;
mod cosid;
mod reserved;
mod same_bytes;
mod site;
mod takeover;
