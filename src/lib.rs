//! Leases Snowflake machine ids to Kubernetes pods from ZooKeeper.
//!
//! Imports point one way, from the first of these lines to the last:
//!
//! - [`cli`]: flags and output.
//! - [`admin`] and `exec`, then [`controller`] and [`webhook`]: the programs.
//! - [`kubernetes`], [`store`] and [`elector`]: their I/O.
//! - [`model`]: every decision, without I/O.
//! - [`api`] and [`lease`]: what is stored in Kubernetes and in ZooKeeper.
//! - [`zk`] and [`clock`].
#![deny(missing_docs)]

pub mod admin;
pub mod api;
pub mod cli;
pub mod clock;
pub mod controller;
pub mod elector;
#[cfg(target_os = "linux")]
pub mod exec;
pub mod kubernetes;
pub mod lease;
mod listen;
pub mod model;
pub mod store;
mod text;
pub mod webhook;
pub mod zk;
