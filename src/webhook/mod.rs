//! Admission: gives a labelled pod its gate and its variables.
//!
//! Every replica serves it, and it never touches ZooKeeper. `mutation` decides, `review` gathers what
//! it needs, `certificate` and `trust` keep the API server able to call, and `server` listens.
//! `binding` keeps a scheduler from overwriting a pod's id.

mod binding;
mod certificate;
mod metrics;
mod mutation;
mod review;
mod server;
mod settings;
mod trust;
mod warnings;

pub use metrics::Metrics;
pub use server::{Error, serve};
pub use settings::Settings;
