//! What the README tells a new user to do.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Pod;
use kube::api::{ListParams, LogParams};
use kube::{Api, ResourceExt};

use crate::replicas;
use crate::scene::{condition, container_id, own_cluster};
use crate::support::eventually;

/// Waits until `count` pods have printed an id, and checks that each pod shows the same one.
async fn printed_ids(pods: &Api<Pod>, count: usize) -> BTreeMap<String, String> {
    eventually(&format!("{count} pods to print their ids"), async || {
        let mut ids = BTreeMap::new();
        for pod in pods.list(&ListParams::default()).await.ok()? {
            condition(&pod, "machineid.dev/Leased").filter(|leased| leased.status == "True")?;
            let log = pods.logs(&pod.name_any(), &LogParams::default()).await.ok()?;
            let id = log.strip_prefix("my machine id is ")?.trim().to_owned();
            assert_eq!(pod.annotations()["machineid.dev/id"], id);
            assert_eq!(pod.labels()["machineid.dev/id"], id);
            ids.insert(pod.name_any(), id);
        }
        (ids.len() == count).then_some(ids)
    })
    .await
}

#[tokio::test]
async fn containers_print_distinct_ids_before_and_after_a_failover() {
    let cluster = own_cluster(1).await;
    cluster.create_restricted_namespace("shop").await;
    cluster.kubectl(&["apply", "--namespace=shop", "--filename=examples/hello"]).await.ok();
    let pods = Api::namespaced(cluster.client().await, "shop");
    let before = printed_ids(&pods, 3).await;

    let active = replicas::active(&cluster).await;
    cluster.control("signal-container", &["KILL", container_id(&active).unwrap()]).await.ok();
    cluster.kubectl(&["scale", "--namespace=shop", "deployment/hello", "--replicas=6"]).await.ok();

    let after = printed_ids(&pods, 6).await;
    assert!(before.iter().all(|(pod, id)| after[pod] == *id), "{before:?} became {after:?}");
    let ids: BTreeSet<u32> = after.values().map(|id| id.parse().unwrap()).collect();
    assert_eq!(ids.len(), 6, "{after:?}");
    assert_ne!(container_id(&replicas::active(&cluster).await), container_id(&active));
}
