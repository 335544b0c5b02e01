//! A pool's life, and its reserved ids.

use serde_json::json;

use crate::support::eventually;
use crate::world::World;

#[tokio::test]
async fn a_second_pool_on_one_namespace_is_not_ready() {
    let world = World::shared().await;
    let first = world.pool("twin-b", json!({"cosidNamespace": "twins"})).await;
    let second = world.apply("twin-a", json!({"cosidNamespace": "twins"})).await;
    assert!(second.until("Ready", "DuplicateNamespace").await.contains("twin-b"));
    second.add("pod").await;
    assert!(second.until_told("pod", "PoolNotReady").await.contains("DuplicateNamespace"));
    assert_eq!(first.launch("pod", "node").await, 0);
}

#[tokio::test]
async fn a_deleted_pool_serves_on_and_goes_with_its_last_lease_and_leaves_its_znodes() {
    let world = World::shared().await;
    let pool = world.pool("deleted", json!({})).await;
    let id = pool.launch("pod", "node").await;
    // This is what `kubectl replace` does to it.
    let dropped = kube::api::Patch::Merge(json!({"metadata": {"finalizers": null}}));
    pool.api.patch("deleted", &Default::default(), &dropped).await.unwrap();
    eventually("the finalizer", async || pool.api.get("deleted").await.unwrap().has_finalizer()).await;
    pool.api.delete("deleted", &Default::default()).await.unwrap();
    assert!(pool.until("Ready", "Terminating").await.contains("goes on serving"));
    pool.event("deleted", "Terminating").await;
    assert_ne!(pool.launch("replacement", "node").await, id);
    pool.stop("replacement").await;
    let (session, deleted_at) = (world.zookeeper.session().await, machineid::clock::now());
    eventually("a renewal", async || {
        pool.ledger(&session).await.holders().any(|lease| lease.stamp > deleted_at)
    })
    .await;

    pool.stop("pod").await;
    eventually("the pool to go", async || pool.api.get_opt("deleted").await.unwrap().is_none()).await;
    eventually("the cluster to leave", async || pool.ledger(&session).await.clusters().is_empty()).await;
    assert!(pool.ledger(&session).await.released().contains_key(&id));
}

#[tokio::test]
async fn a_reserved_id_in_use_is_taken_when_its_holder_ends_and_freed_when_unreserved() {
    let world = World::shared().await;
    let pool = world.pool("reserved", json!({"reserved": [{"from": 2, "to": 2}]})).await;
    assert_eq!(pool.until_counts((0, 0, 3)).await.external, 1);
    assert_eq!(pool.launch("last", "node").await, 3);
    let id = pool.launch("pod", "node").await;
    pool.change(json!({"reserved": [{"from": 0, "to": 2}]})).await;
    assert!(pool.until("Consistent", "ReservedIdInUse").await.contains(&id.to_string()));
    pool.add("next").await;
    pool.stop("pod").await;
    eventually("three placeholders", async || pool.status().await.external == 3).await;
    pool.keeps_waiting("next", 1).await;

    pool.change(json!({"reserved": [{"from": 0, "to": 1}]})).await;
    assert_eq!(pool.id("next").await, 2);
}

#[tokio::test]
async fn a_wide_pool_costs_what_it_uses() {
    let world = World::shared().await;
    let top = i32::MAX;
    let pool =
        world.pool("wide", json!({"machineBits": 31, "reserved": [{"from": top - 1, "to": top}]})).await;
    assert_eq!(pool.launch("pod", "node").await, 0);
    pool.until_counts((1, 0, (1 << 31) - 3)).await;
    let ledger = pool.ledger(&world.zookeeper.session().await).await;
    assert_eq!((ledger.holders().count(), ledger.released().len()), (3, 0));

    // The counter has yet to reach those ids, so releasing them would hand them out twice.
    pool.change(json!({"reserved": []})).await;
    pool.until_counts((1, 0, (1 << 31) - 1)).await;
    let session = world.zookeeper.session().await;
    eventually("the placeholders to go", async || pool.ledger(&session).await.holders().count() == 1).await;
    assert!(pool.ledger(&session).await.released().is_empty());
}
