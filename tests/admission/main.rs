//! The CRD, the webhook, the admission policies and the chart, against a real API server.

#[path = "../support/mod.rs"]
pub mod support;

mod certificate;
mod chart;
mod crd;
mod fixture;
mod later_webhooks;
mod manifests;
mod monitoring;
mod policies;
mod requests;
mod viewers;
mod webhook;
