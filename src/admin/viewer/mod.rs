//! Read-only requests from people who may not exec in the operator's pods.
//!
//! A request goes through the API server's proxy to the webhook's port. Any pod can reach that port, and
//! the proxy does not say who called. So the caller brings proof that RBAC approves: a short-lived token
//! of a service account with no rights, for an audience that only the operator accepts. The caller's own
//! credential, of whatever kind, goes no further than the API server.

mod client;
mod server;

pub(super) use client::ask;
pub use server::routes;

const PATH: &str = "/view";
/// The proxy removes the Authorization header.
const TOKEN_HEADER: &str = "machineid-viewer-token";
const SERVICE_ACCOUNT: &str = "machineid-viewer-token";
const AUDIENCE: &str = "machineid.dev/viewer";
