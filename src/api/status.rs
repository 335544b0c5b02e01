//! What the operator reports about a pool, and what it keeps there out of ZooKeeper's reach.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The state of a pool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MachineIdNamespaceStatus {
    /// How many ids the pool has.
    #[serde(default)]
    pub capacity: i64,
    /// Ids of this cluster's pods, with those that rest or are kept for a StatefulSet.
    #[serde(default)]
    pub leased: i64,
    /// Ids held back because the end of their last holder is unproven.
    #[serde(default)]
    pub quarantined: i64,
    /// Ids of other clusters and CosId clients, and reserved ids.
    #[serde(default)]
    pub external: i64,
    /// Ids that can be handed out.
    #[serde(default)]
    pub available: i64,
    /// Pods that wait for an id.
    #[serde(default)]
    pub waiting: i64,
    /// The generation of the spec that this status describes.
    pub observed_generation: Option<i64>,
    /// Ready, Exhausted, Consistent and Agreed.
    #[serde(default)]
    pub conditions: Vec<Condition>,
    /// The 20 ids that have been in quarantine longest.
    #[serde(default)]
    pub quarantined_ids: Vec<QuarantinedId>,
    /// What ZooKeeper must still know. If it does not, it has lost history.
    pub witness: Option<Witness>,
}

/// An id in quarantine.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct QuarantinedId {
    /// The id.
    pub id: i64,
    /// Its last holder, as namespace/name.
    pub pod: String,
    /// What has to happen before it is released.
    pub waits_for: String,
}

/// A recent state of the pool's znodes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Witness {
    /// The random id in this cluster's znode.
    pub store_id: String,
    /// The last write to that znode, in hexadecimal: JSON tools round large numbers.
    pub zxid: String,
    /// How many ids had ever been handed out.
    pub issued: i64,
    /// The longest grace period of the pool's pods.
    pub grace_seconds: i64,
}
