//! Reads Nodes and their Leases. Only the few fields that matter are parsed.

use std::collections::BTreeMap;
use std::fmt::Debug;

use futures::future::try_join_all;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use kube::{Api, Client, Resource, ResourceExt};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::call::{KubeError, call};
use super::list::Query;
use crate::clock::{self, Millis};
use crate::model::node::{Node, NodeScope, NodeSnapshot};

/// With more nodes than this, one list is cheaper than a request for each.
const MAX_SINGLE_READS: usize = 20;
const NODE_LEASES: &str = "kube-node-lease";

#[derive(Clone, Debug, Deserialize, kube::Resource)]
#[resource(inherit = core::Node)]
struct SlimNode {
    #[serde(deserialize_with = "name_and_age")]
    metadata: ObjectMeta,
    #[serde(default)]
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Spec {
    taints: Vec<core::Taint>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Vec<core::NodeCondition>,
}

fn name_and_age<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<ObjectMeta, D::Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Metadata {
        name: Option<String>,
        creation_timestamp: Option<Time>,
    }
    let Metadata { name, creation_timestamp } = Metadata::deserialize(deserializer)?;
    Ok(ObjectMeta { name, creation_timestamp, ..ObjectMeta::default() })
}

/// The nodes in `scope`, with their Leases.
pub async fn read_nodes(client: Client, scope: NodeScope) -> Result<NodeSnapshot, KubeError> {
    let started = clock::now();
    let (mut nodes, leases) = futures::try_join!(
        read_each(Api::all(client.clone()), &scope, node),
        read_each(Api::namespaced(client, NODE_LEASES), &scope, |lease: Lease| lease
            .spec
            .unwrap_or_default()),
    )?;
    for (name, node) in &mut nodes {
        if let Some(lease) = leases.get(name) {
            node.renewed = lease.renew_time.as_ref().map(|time| time.0.as_millisecond());
            // A kubelet renews four times in its Lease's duration.
            node.renew_interval = Millis::from(lease.lease_duration_seconds.unwrap_or(40)) * 250;
        }
    }
    Ok(NodeSnapshot { scope, started, finished: clock::now(), nodes })
}

async fn read_each<K, T>(
    api: Api<K>,
    scope: &NodeScope,
    digest: fn(K) -> T,
) -> Result<BTreeMap<String, T>, KubeError>
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let mut found = BTreeMap::new();
    let keep = |object: K| _ = found.insert(object.name_any(), digest(object));
    if scope.all || scope.named.len() > MAX_SINGLE_READS {
        Query::new(api.clone().into_client(), api.namespace()).list(keep).await?;
    } else {
        let reads = scope
            .named
            .iter()
            .map(|name| call("read", format!("{} {name}", K::kind(&())), api.get_opt(name)));
        try_join_all(reads).await?.into_iter().flatten().for_each(keep);
    }
    Ok(found)
}

fn node(node: SlimNode) -> Node {
    let millis = |time: &Option<Time>| time.as_ref().map(|time| time.0.as_millisecond());
    let created = millis(&node.metadata.creation_timestamp).unwrap_or(0);
    let ready = node.status.conditions.iter().find(|condition| condition.type_ == "Ready");
    Node {
        created,
        is_ready: ready.is_some_and(|ready| ready.status == "True"),
        ready_changed: ready.and_then(|ready| millis(&ready.last_transition_time)).unwrap_or(created),
        out_of_service: node.spec.taints.iter().any(|taint| taint.key == "node.kubernetes.io/out-of-service"),
        ..Node::default()
    }
}
