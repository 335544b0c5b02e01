//! TLS, credentials, ACLs and chroots, each against a real server.

#[path = "../support/mod.rs"]
pub mod support;

mod address;
mod credentials;
mod operator;
mod secured;
mod tls;
