//! Every decision about a pool, as a function of pods, nodes, znodes and the time. There is no client,
//! no runtime and no clock in here.
//!
//! | Question | Module |
//! |---|---|
//! | When may this id be freed? | [`release`] |
//! | When may a pod start with this id? | [`grant`] |
//! | What state is this id in? | [`lease_state`] |
//! | Why is this pool not serving? | [`pool_state`] |
//! | Which id is next, and for which pod? | [`allocation`], [`queue`], [`claims`] |
//! | How does a pod get an id without ZooKeeper? | [`spares`] |
//! | When may `machineid exec` take an id, and keep it? | [`process`] |
//! | What is written next? | [`reconcile`] |

pub mod allocation;
pub mod at_risk;
pub mod audit;
pub mod claims;
pub mod condition;
pub mod config;
pub mod conflict;
pub mod counts;
#[cfg(test)]
pub(crate) mod fixture;
pub mod grant;
pub mod history;
pub mod leadership;
pub mod lease_state;
pub mod node;
pub mod observations;
pub mod operation;
pub mod pod;
pub mod pod_cache;
pub mod pool_pods;
pub mod pool_state;
pub mod process;
pub mod queue;
pub mod reconcile;
pub mod recovery;
pub mod release;
pub mod request;
pub mod spares;
pub mod status;
pub mod upkeep;
pub mod work_queue;
pub mod write;
