//! Direct reads from the API server. Unlike a cache, they can prove that something is gone.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::ops::Range;

use futures::future::try_join_all;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Node;
use kube::api::{Api, ListParams};
use kube::{Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;

use super::{Census, NodeReading, Pod, Scope, SlimPod};
use crate::api::names;
use crate::controller::error::{KubeError, call};
use crate::lease::{Millis, server_time};

/// With more nodes than this, one list is cheaper than a request for each.
const MAX_SINGLE_READS: usize = 20;

/// A StatefulSet's namespace and name.
pub type SetName = (String, String);

/// The pods that a StatefulSet wants.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SetReading {
    /// Their ordinals.
    pub ordinals: Range<i64>,
    /// The pool that they draw from.
    pub pool: Option<String>,
}

/// The pod with this name and UID, whatever its labels, if it exists.
pub async fn read_pod(
    client: Client,
    namespace: &str,
    name: &str,
    uid: &str,
) -> Result<Option<Pod>, KubeError> {
    let pods = Api::<SlimPod>::namespaced(client, namespace);
    let found = call("read", format!("pod {namespace}/{name}"), pods.get_opt(name)).await?;
    Ok(found.map(|pod| Pod::of(pod, server_time())).filter(|pod| *pod.uid == *uid))
}

/// What a StatefulSet wants; nothing if it is gone or going.
pub async fn read_set(client: Client, (namespace, name): &SetName) -> Result<SetReading, KubeError> {
    let sets = Api::<StatefulSet>::namespaced(client, namespace);
    let set = call("read", format!("StatefulSet {namespace}/{name}"), sets.get_opt(name)).await?;
    let spec = set.filter(|set| set.metadata.deletion_timestamp.is_none()).and_then(|set| set.spec);
    Ok(spec.map_or_else(SetReading::default, |spec| {
        let start = i64::from(spec.ordinals.and_then(|ordinals| ordinals.start).unwrap_or(0));
        SetReading {
            ordinals: start..start + i64::from(spec.replicas.unwrap_or(1)),
            pool: spec.template.metadata.and_then(|metadata| metadata.labels?.remove(names::POOL_LABEL)),
        }
    }))
}

/// The nodes in `scope`, with their Leases.
pub async fn read_nodes(client: Client, scope: Scope) -> Result<Census, KubeError> {
    let started = server_time();
    let (nodes, leases) = (Api::all(client.clone()), Api::namespaced(client, "kube-node-lease"));
    let (mut nodes, renewals) =
        futures::try_join!(read_each(&nodes, &scope, health), read_each(&leases, &scope, renewal))?;
    for (name, node) in &mut nodes {
        (node.renewed, node.renews_every) = renewals.get(name).copied().unwrap_or_default();
    }
    Ok(Census { scope, started, finished: server_time(), nodes })
}

async fn read_each<K, T>(
    api: &Api<K>,
    scope: &Scope,
    digest: fn(K) -> T,
) -> Result<BTreeMap<String, T>, KubeError>
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug,
{
    let entry = |object: K| (object.name_any(), digest(object));
    if let Scope::Named(names) = scope
        && names.len() <= MAX_SINGLE_READS
    {
        let reads =
            names.iter().map(|name| call("read", format!("{} {name}", K::kind(&())), api.get_opt(name)));
        return Ok(try_join_all(reads).await?.into_iter().flatten().map(entry).collect());
    }
    let (mut found, mut params) = (BTreeMap::new(), ListParams::default().limit(200));
    loop {
        let page = call("list", K::plural(&()), api.list(&params)).await?;
        found.extend(page.items.into_iter().map(entry));
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(found);
        }
    }
}

fn health(node: Node) -> NodeReading {
    let mut taints = node.spec.into_iter().filter_map(|spec| spec.taints).flatten();
    let mut conditions = node.status.into_iter().filter_map(|status| status.conditions).flatten();
    let ready = conditions.find(|condition| condition.type_ == "Ready" && condition.status == "True");
    NodeReading {
        created: node.metadata.creation_timestamp.map_or(0, |time| time.0.as_millisecond()),
        ready_since: ready.map(|ready| ready.last_transition_time.map_or(0, |time| time.0.as_millisecond())),
        out_of_service: taints.any(|taint| taint.key == "node.kubernetes.io/out-of-service"),
        ..NodeReading::default()
    }
}

/// When a Lease was renewed, and how often it is: a kubelet renews four times in its duration.
fn renewal(lease: Lease) -> (Option<Millis>, Millis) {
    let spec = lease.spec.unwrap_or_default();
    (
        spec.renew_time.map(|time| time.0.as_millisecond()),
        Millis::from(spec.lease_duration_seconds.unwrap_or(40)) * 250,
    )
}
