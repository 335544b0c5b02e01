//! The ways a pod ends, and when its id comes back.

use k8s_openapi::api::apps::v1::StatefulSet;
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use machineid::api::names;
use machineid::clock;
use serde_json::{Value, json};

use crate::node::Node;
use crate::pool::{Pool, from};
use crate::support::eventually;
use crate::world::World;

/// A pool with one id to give, which `holder` runs with on `node`, and `next` waits for.
async fn contended(name: &str, node: &str, mut spec: Value) -> Pool {
    json_patch::merge(&mut spec, &json!({"machineBits": 1, "reserved": [{"from": 0, "to": 0}]}));
    let pool = World::shared().await.pool(name, spec).await;
    pool.launch("holder", node).await;
    pool.add("next").await;
    pool.until_told("next", "PoolExhausted").await;
    pool
}

#[tokio::test]
async fn the_id_of_a_pod_that_never_had_a_node_is_free_at_once() {
    let spec = json!({"machineBits": 1, "reuseDelay": "1h", "quarantine": "1h"});
    let pool = World::shared().await.pool("unbound", spec).await;
    for name in ["a", "b", "c"] {
        pool.add(name).await;
    }
    let id = pool.id("a").await;
    pool.pods.delete("a", &Default::default()).await.unwrap();
    assert_eq!(pool.id("c").await, id);
}

#[tokio::test]
async fn a_finished_pod_that_still_exists_gives_its_id_back_after_the_delay() {
    let pool = contended("finished", "node", json!({"reuseDelay": "2s", "quarantine": "1h"})).await;
    let ended = clock::now();
    pool.finish_at("holder", ended).await;
    assert_eq!(pool.id("next").await, 1);
    assert!(pool.not_before("next").await >= ended + 2000);
    pool.until_told("holder", "Released").await;
}

#[tokio::test]
async fn a_node_clock_that_runs_ahead_delays_the_release_and_postdates_no_stamp() {
    let world = World::shared().await;
    let pool = world.pool("ahead", json!({})).await;
    let id = pool.launch("holder", "node").await;
    let last_moment = clock::now() + 4000;
    pool.finish_at("holder", last_moment).await;
    let session = world.zookeeper.session().await;
    let released =
        eventually("the release", async || pool.ledger(&session).await.released().get(&id).cloned()).await;
    assert!(released.value.stamp >= last_moment + 1000);
    assert!(released.value.stamp <= released.mtime);
}

#[tokio::test]
async fn a_container_between_restarts_keeps_its_id() {
    let pool = contended("restarts", "node", json!({"reuseDelay": "0s"})).await;
    pool.report("holder", "Running", json!({"terminated": {"exitCode": 1}})).await;
    pool.keeps_waiting("next", 3).await;
}

#[tokio::test]
async fn a_force_deleted_pod_is_quarantined_until_its_node_has_been_back_long_enough() {
    let pool = contended("forced", "forced", json!({})).await;
    let node = Node::join(&pool.client, "forced").await;
    pool.remove("holder").await;
    assert!(pool.event("forced", "Quarantined").await.contains("forced/holder"));
    pool.keeps_waiting("next", 8).await;
    let shown = pool.until_counts((0, 1, 0)).await.quarantined_ids;
    assert_eq!((shown[0].id, shown[0].pod.as_str()), (1, "forced/holder"));
    assert!(shown[0].waits_for.contains("node forced"), "{shown:?}");

    let (back, _heartbeat) = (clock::now(), node.heartbeat());
    assert_eq!(pool.id("next").await, 1);
    assert!(pool.not_before("next").await >= back + 6000);
}

#[tokio::test]
async fn a_pod_failed_by_the_garbage_collector_is_quarantined_until_its_node_has_been_off_long_enough() {
    let pool = contended("collected", "collected", json!({})).await;
    let node = Node::join(&pool.client, "collected").await;
    let conditions = json!([{"type": "DisruptionTarget", "status": "True", "reason": "DeletionByPodGC"}]);
    let status = json!({"status": {"phase": "Failed", "conditions": conditions, "containerStatuses": null}});
    pool.pods.patch_status("holder", &Default::default(), &Patch::Strategic(status)).await.unwrap();
    pool.until_counts((0, 1, 0)).await;

    let off = clock::now();
    node.taint_out_of_service().await;
    assert_eq!(pool.id("next").await, 1);
    assert!(pool.not_before("next").await >= off + 5000);
}

#[tokio::test]
async fn a_pod_that_loses_its_label_keeps_its_id_until_it_is_really_gone() {
    let pool = contended("unlabelled", "unlabelled", json!({})).await;
    let node = Node::join(&pool.client, "unlabelled").await;
    let _heartbeat = node.heartbeat();
    pool.edit("holder", json!({"metadata": {"labels": {names::POOL_LABEL: null}}})).await;
    pool.keeps_waiting("next", 10).await;
    pool.until_counts((1, 0, 0)).await;

    pool.stop("holder").await;
    node.delete().await;
    assert_eq!(pool.id("next").await, 1);
}

#[tokio::test]
async fn a_stateful_pod_s_id_is_kept_for_its_name_while_the_set_wants_it() {
    let pool = World::shared().await.pool("stateful", json!({"quarantine": "10s", "reuseDelay": "2s"})).await;
    let _silent = Node::join(&pool.client, "stateful").await;
    let labels = json!({names::POOL_LABEL: "stateful"});
    let template =
        json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "app", "image": "app"}]}});
    let spec = json!({"replicas": 1, "selector": {"matchLabels": labels}, "template": template});
    let sets = Api::<StatefulSet>::namespaced(pool.client.clone(), "stateful");
    let set = sets
        .create(&Default::default(), &from(json!({"metadata": {"name": "db"}, "spec": spec})))
        .await
        .unwrap();
    let owner = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "uid": set.uid(), "controller": true});
    let launch = async || {
        pool.add_with("db-0", json!({"metadata": {"ownerReferences": [owner]}})).await;
        pool.start("db-0", "stateful").await
    };

    let id = launch().await;
    let ended = clock::now();
    pool.stop("db-0").await;
    assert_eq!(launch().await, id);
    assert!(pool.not_before("db-0").await >= ended + 2000);

    pool.stop("db-0").await;
    tokio::time::sleep(std::time::Duration::from_secs(5)).await;
    assert_ne!(pool.launch("other", "stateful").await, id);
    assert_eq!(launch().await, id);

    pool.remove("db-0").await;
    assert_ne!(launch().await, id);
    pool.until_counts((2, 1, 1)).await;

    sets.patch("db", &Default::default(), &Patch::Merge(json!({"spec": {"replicas": 0}}))).await.unwrap();
    pool.stop("db-0").await;
    pool.until_counts((1, 1, 2)).await;
}

#[tokio::test]
async fn a_final_phase_that_the_kubelet_did_not_write_proves_nothing() {
    let pool = contended("unreported", "unreported", json!({"quarantine": "1h"})).await;
    pool.report("holder", "Running", json!({"terminated": {"exitCode": 1}})).await;
    // On an out-of-service node, the garbage collector writes this and nothing else.
    let as_collector =
        PatchParams { field_manager: Some("kube-controller-manager".into()), ..Default::default() };
    let failed = Patch::Strategic(json!({"status": {"phase": "Failed"}}));
    pool.pods.patch_status("holder", &as_collector, &failed).await.unwrap();
    pool.until_counts((0, 1, 0)).await;
    pool.keeps_waiting("next", 3).await;
}
