//! Real servers for the tests. Each ends with its handle, and none outlives the test process.
#![allow(dead_code)] // Each test binary uses a part.

mod backup;
mod cluster;
mod control_plane;
mod credentials;
mod ensemble;
mod install;
mod kubernetes;
mod operations;
mod operator;
mod port;
mod process;
mod proxy;
mod tools;
mod wait;
mod zookeeper;

pub use backup::Backup;
pub use cluster::Cluster;
pub use control_plane::ControlPlane;
pub use credentials::{Authority, secure_zookeeper};
pub use ensemble::Ensemble;
pub use install::Installation;
pub use kubernetes::Kubernetes;
pub use operations::SingleOperations;
pub use operator::{Operator, OperatorBuilder, binary};
pub use port::{Port, exchange, http_get};
pub use process::{Process, Signal, scratch};
pub use proxy::Proxy;
pub use tools::{Output, repository, run, script, tool};
pub use wait::{eventually, eventually_within, throughout};
pub use zookeeper::{Chroot, ZooKeeper, session};
