//! The chart from install to uninstall, on a cluster with a real kubelet.

#[path = "../support/mod.rs"]
pub mod support;

mod address_families;
mod bundled;
mod churn;
mod release;
mod secured;
mod workload;
