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
    /// Ids held back because the end of their last holder is unproven, or their history is lost.
    #[serde(default)]
    pub quarantined: i64,
    /// Ids of other clusters and CosId clients, and reserved ids.
    #[serde(default)]
    pub external: i64,
    /// Ids that can be handed out. With leased, quarantined and external, they add up to the capacity.
    #[serde(default)]
    pub available: i64,
    /// Those of the available ids that this cluster can hand out without ZooKeeper.
    #[serde(default)]
    pub spare: i64,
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
    /// This cluster's spare ids, and the pods that have taken some.
    pub spares: Option<SpareList>,
}

/// The ids that replicas may hand out without ZooKeeper. It changes only by conditional updates.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct SpareList {
    /// The cluster's UID, the pool's UID, and the token in the Lease machineid-spares. With others, it is void.
    pub issued_for: String,
    /// The witness's store id, under which ZooKeeper has the ids on record.
    pub store_id: String,
    /// Stands for the active replica that keeps the list.
    pub keeper: String,
    /// How often the list has changed.
    pub revision: i64,
    /// The ids that no pod has taken.
    pub free: Vec<i64>,
    /// The ids that pods have taken, until ZooKeeper has them as those pods'.
    pub taken: Vec<RememberedLease>,
}

/// A pod's hold on an id, kept where ZooKeeper cannot lose it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct RememberedLease {
    /// The id.
    pub id: i64,
    /// The pod's namespace.
    pub namespace: String,
    /// The pod's name.
    pub pod: String,
    /// The pod's UID.
    pub uid: String,
    /// The pod's node, if it is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    /// Since when the id is the pod's, in epoch milliseconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<i64>,
    /// The pod's grace period.
    pub grace_seconds: i64,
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
    /// What keeps a dead node or a slow pod from holding up a whole recovery.
    pub at_risk: Option<AtRisk>,
}

/// The pods that could be on a dead node or are slow to stop, and what holds for all the others.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct AtRisk {
    /// Their leases; at most 64.
    pub leases: Vec<RememberedLease>,
    /// Every other pod's node was alive at this time or later, in epoch milliseconds.
    pub node_alive_at: i64,
    /// The longest grace period of the other pods.
    pub grace_seconds: i64,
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
