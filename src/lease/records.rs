//! What operators keep beside CosId's nodes, as JSON. Every later release must read these.

use serde::{Deserialize, Serialize};

use super::process::{ProcessRecord, PublishedPool};
use crate::api::IdRange;
use crate::clock::Millis;

/// The pod or the process behind a lease.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HolderRecord {
    /// The UID of the cluster's `kube-system` namespace.
    pub cluster: String,
    /// The pod's namespace.
    pub namespace: String,
    /// The pod's name.
    pub pod: String,
    /// The pod's UID.
    pub uid: String,
    /// The pod's node, once it is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    /// Since when the id is the pod's. Release 0.1.0 does not write it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Millis>,
    /// The API server has forgotten a node that the pod was on, so the pod may run on any.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub rebound: bool,
    /// The longest grace period seen on the pod.
    pub grace_seconds: u32,
    /// The StatefulSet that the id is kept for when the pod ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stateful_set: Option<String>,
    /// The id has another live holder, and this pod is the one that has to go.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub yields: bool,
    /// Set once the pod is no longer known to be alive.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub end: Option<PodEnd>,
    /// The containers that have ids, each with its lowest, in order. They are recorded with the node.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub containers: Vec<(String, u32)>,
    /// Set if the holder is no pod, but a command under `machineid exec`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub process: Option<Box<ProcessRecord>>,
}

impl HolderRecord {
    /// Whether the pod has had a node, or went in a way that leaves this open.
    pub fn may_have_run(&self) -> bool {
        self.node.is_some() || self.rebound || matches!(self.end, Some(PodEnd::Unproven { .. }))
    }

    /// The pod as `namespace/name`.
    pub fn pod_name(&self) -> String {
        format!("{}/{}", self.namespace, self.pod)
    }
}

/// How a pod ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum PodEnd {
    /// It is known to have stopped. The id rests, or is kept for a StatefulSet.
    Stopped {
        /// The last moment at which it could have run; 0 if it never did.
        at: Millis,
    },
    /// It is gone, but may still run. The id is in quarantine.
    Unproven {
        /// When the API server confirmed that it was gone.
        since: Millis,
        /// What has to happen before the id is released, for people.
        waits_for: String,
        /// How far the wait has come.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        progress: Option<NodeProgress>,
    },
}

/// What has been seen of the node of a pod that is gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum NodeProgress {
    /// It is deleted or out of service.
    Off {
        /// When that was first seen.
        since: Millis,
    },
    /// It is Ready and renews its Lease.
    Healthy {
        /// For how long it had been, since the pod was gone.
        waited: Millis,
        /// When that was measured.
        at: Millis,
    },
}

impl NodeProgress {
    /// Whether its numbers are times, which can be added without overflow.
    pub fn is_plausible(&self) -> bool {
        let times = 0..Millis::MAX / 4;
        match self {
            Self::Off { since } => times.contains(since),
            Self::Healthy { waited, at } => times.contains(waited) && times.contains(at),
        }
    }
}

/// A cluster that draws from the pool. The node is also what the pool's witness points at.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterRecord {
    /// Random, and new after each loss of history.
    pub store_id: String,
    /// How often the record has been written. Release 0.1.0 does not count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sequence: Option<i64>,
    /// The width of the cluster's ids.
    pub machine_bits: u8,
    /// The ids that the cluster reserves.
    #[serde(default, with = "ranges_as_pairs")]
    pub reserved: Vec<IdRange>,
    /// One of its pods waits for ids that clusters keep as spares.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub needs_spares: bool,
    /// Set until the cluster is sure that no pod runs with an id whose record was lost.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recovery: Option<Recovery>,
    /// What `machineid exec` needs to know. Release 0.1.0 does not write it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pool: Option<PublishedPool>,
}

/// A cluster's recovery from lost history.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Recovery {
    /// When the loss was noticed.
    pub since: Millis,
    /// Ids released up to this moment may have been handed out again in the lost history.
    pub distrusts_until: Millis,
    /// The longest grace period among the pods of the lost history.
    pub grace_seconds: u32,
    /// Whether the pause is over.
    pub resumed: bool,
    /// The pause lasts only until the running pods are on record, because nobody else has lost anything.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub brief: bool,
}

mod ranges_as_pairs {
    use serde::{Deserialize, Deserializer, Serializer};

    use crate::api::IdRange;

    pub fn serialize<S: Serializer>(ranges: &[IdRange], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(ranges.iter().map(|range| [range.from, range.to]))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<IdRange>, D::Error> {
        let pairs = Vec::<[u32; 2]>::deserialize(deserializer)?;
        Ok(pairs.into_iter().map(|[from, to]| IdRange { from, to }).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reads_back<T: Serialize + for<'a> Deserialize<'a>>(stored: &str) {
        let value: T = serde_json::from_str(stored).unwrap();
        assert_eq!(serde_json::to_string(&value).unwrap(), stored);
    }

    /// These strings are in users' ZooKeepers. Add to them; never change them.
    #[test]
    fn stored_nodes_open_whole() {
        let pod = r#""cluster":"c","namespace":"shop","pod":"db-0","uid":"u""#;
        for rest in [
            r#""graceSeconds":30"#,
            r#""node":"n","graceSeconds":0,"statefulSet":"db","yields":true,"end":{"stopped":{"at":5}}"#,
            r#""graceSeconds":30,"end":{"unproven":{"since":5,"waitsFor":"node n"}}"#,
            r#""graceSeconds":30,"containers":[["app",3],["side",9]]"#,
            r#""graceSeconds":0,"process":{"host":{"name":"vm","machine":"m","boot":"b","pidNamespace":4},"command":"java","pid":12,"mark":5,"expireAfter":5000}"#,
        ] {
            reads_back::<HolderRecord>(&format!("{{{pod},{rest}}}"));
        }
        reads_back::<ClusterRecord>(r#"{"storeId":"s","machineBits":10,"reserved":[[0,15]]}"#);
        reads_back::<ClusterRecord>(
            r#"{"storeId":"s","machineBits":4,"reserved":[],"pool":{"name":"orders","expireAfter":5000,"reuseDelay":0,"reclaimExpired":false,"env":[{"name":"A","bits":{"offset":0,"width":2}}],"servingAt":1}}"#,
        );
        reads_back::<ClusterRecord>(
            r#"{"storeId":"s","machineBits":4,"reserved":[],"recovery":{"since":1,"distrustsUntil":2,"graceSeconds":30,"resumed":false}}"#,
        );
    }
}
