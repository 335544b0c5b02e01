//! Live reads. Unlike a cache, they can prove that something is gone.

use k8s_openapi::api::apps::v1 as apps;
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client};

use super::call::{KubeError, call};
use crate::api::names;
use crate::api::slim_pod::SlimPod;
use crate::clock;
use crate::model::observations::{PodRead, StatefulSet};
use crate::model::pod::{NamespacedName, Pod, PodRef};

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
