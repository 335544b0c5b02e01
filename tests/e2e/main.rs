//! The chart on a cluster with real kubelets, judged by what the containers themselves write.

#[path = "../support/mod.rs"]
pub mod support;

mod journal;
mod replicas;
mod scene;
mod workload;

mod chaos;
mod copies;
mod endings;
mod first_use;
mod lost_nodes;
mod outages;
mod shapes;
mod stateful_sets;
