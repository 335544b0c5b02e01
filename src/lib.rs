//! Leases Snowflake machine ids to Kubernetes pods from ZooKeeper.
//!
//! Imports point one way: [`cli`] to [`admin`], [`controller`] and [`webhook`], those to [`api`],
//! [`lease`] and [`elector`], and the last two to [`zk`].
#![deny(missing_docs)]

pub mod admin;
pub mod api;
pub mod cli;
pub mod controller;
pub mod elector;
pub mod lease;
pub mod webhook;
pub mod zk;
