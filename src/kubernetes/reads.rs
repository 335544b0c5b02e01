//! Live reads. Unlike a cache, they can prove that something is gone.

use std::collections::BTreeMap;
use std::fmt::Debug;

use futures::future::try_join_all;
use k8s_openapi::api::apps::v1 as apps;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{self as core, Namespace};
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;

use super::call::{KubeError, call};
use super::list::Query;
use crate::api::names;
use crate::api::slim_pod::SlimPod;
use crate::clock::{self, Millis};
use crate::model::node::{Node, NodeScope, NodeSnapshot};
use crate::model::observations::{PodRead, StatefulSet};
use crate::model::pod::{NamespacedName, Pod, PodRef};

/// With more nodes than this, one list is cheaper than a request for each.
const MAX_SINGLE_READS: usize = 20;
const NODE_LEASES: &str = "kube-node-lease";

/// The cluster's identity: the UID of its `kube-system` namespace. It is no setting, because two
/// clusters installed from one values file would take each other's pods for dead.
pub async fn cluster_uid(client: &Client) -> Result<String, KubeError> {
    let namespaces = Api::<Namespace>::all(client.clone());
    let namespace = call("read", "namespace kube-system", namespaces.get("kube-system")).await?;
    Ok(namespace.metadata.uid.unwrap_or_default())
}

/// The pod with this name and UID, whatever its labels.
pub async fn read_pod(client: Client, pod: &PodRef) -> Result<PodRead, KubeError> {
    let started = clock::now();
    let pods = Api::<SlimPod>::namespaced(client, &pod.namespace);
    let found = call("read", format!("pod {pod}"), pods.get_opt(&pod.name)).await?;
    let found = found.map(|found| Pod::of(&found, clock::now()));
    Ok(PodRead { started, pod: found.filter(|found| found.uid == pod.uid) })
}

/// What a StatefulSet wants; nothing if it is gone or going.
pub async fn read_stateful_set(client: Client, set: &NamespacedName) -> Result<StatefulSet, KubeError> {
    let sets = Api::<apps::StatefulSet>::namespaced(client, &set.namespace);
    let found =
        call("read", format!("StatefulSet {}/{}", set.namespace, set.name), sets.get_opt(&set.name)).await?;
    let Some(spec) = found.filter(|set| set.metadata.deletion_timestamp.is_none()).and_then(|set| set.spec)
    else {
        return Ok(StatefulSet::default());
    };
    let start = i64::from(spec.ordinals.and_then(|ordinals| ordinals.start).unwrap_or(0));
    Ok(StatefulSet {
        ordinals: start..start + i64::from(spec.replicas.unwrap_or(1)),
        pool: spec.template.metadata.and_then(|metadata| metadata.labels?.remove(names::POOL_LABEL)),
    })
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
    match scope {
        NodeScope::Named(names) if names.len() <= MAX_SINGLE_READS => {
            let reads =
                names.iter().map(|name| call("read", format!("{} {name}", K::kind(&())), api.get_opt(name)));
            try_join_all(reads).await?.into_iter().flatten().for_each(keep);
        }
        _ => _ = Query::new(api.clone().into_client(), api.namespace()).list(keep).await?,
    }
    Ok(found)
}

fn node(node: core::Node) -> Node {
    let mut taints = node.spec.into_iter().filter_map(|spec| spec.taints).flatten();
    let mut conditions = node.status.into_iter().filter_map(|status| status.conditions).flatten();
    let ready = conditions.find(|condition| condition.type_ == "Ready" && condition.status == "True");
    Node {
        created: node.metadata.creation_timestamp.map_or(0, |time| time.0.as_millisecond()),
        ready_since: ready.map(|ready| ready.last_transition_time.map_or(0, |time| time.0.as_millisecond())),
        out_of_service: taints.any(|taint| taint.key == "node.kubernetes.io/out-of-service"),
        ..Node::default()
    }
}
