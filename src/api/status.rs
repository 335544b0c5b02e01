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
    /// What release 0.1.0 does not write.
    pub details: Option<WitnessDetails>,
}

/// More about the same write as the witness.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct WitnessDetails {
    /// The witness's zxid. If the two differ, release 0.1.0 has written since, and these details are outdated.
    pub zxid: String,
    /// How often this cluster's znode has been written. Unlike a zxid, it goes back with the data.
    pub sequence: i64,
    /// The ZooKeeper that the operator used.
    pub address: String,
    /// The ZooKeeper that it used before, in case the change is rolled back.
    pub previous: Option<PreviousStore>,
}

/// The last witness of a ZooKeeper that the operator has been pointed away from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct PreviousStore {
    /// Its connect string.
    pub address: String,
    /// The random id in this cluster's znode there.
    pub store_id: String,
    /// How often that znode had been written.
    pub sequence: i64,
    /// No id was handed out from another ZooKeeper before this time, in epoch milliseconds.
    pub unused_elsewhere_until: i64,
}

impl Witness {
    /// The details, unless they are outdated.
    pub fn current_details(&self) -> Option<&WitnessDetails> {
        self.details.as_ref().filter(|details| details.zxid == self.zxid)
    }
}
