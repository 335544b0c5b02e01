//! etcd is restored from a snapshot: in place, or as a clone beside the original.

use machineid::api::names;
use serde_json::json;

use crate::node::Node;
use crate::pool::Pool;
use crate::support::{ControlPlane, eventually, throughout};
use crate::world::{World, activation_of};

#[tokio::test]
async fn what_a_restored_api_server_shows_beats_what_the_replica_remembers() {
    let world = World::start().await;
    let _operator = world.operator().await;
    let freed = world.pool("freed", json!({"machineBits": 1})).await;
    let reused = world
        .pool("reused", json!({"machineBits": 1, "reserved": [{"from": 0, "to": 0}], "quarantine": "1h"}))
        .await;
    let _node = Node::join(&freed.client, "node").await;
    let id = freed.launch("a", "node").await;
    freed.launch("other", "node").await;
    reused.launch("a", "node").await;
    let rebound = world.pool("rebound", json!({"quarantine": "1h"})).await;
    rebound.add("a").await;
    rebound.id("a").await;
    let snapshot = world.plane.snapshot();

    freed.stop("a").await;
    freed.until_counts((1, 0, 1)).await;
    reused.stop("a").await;
    reused.launch("vanishes", "node").await;
    rebound.start("a", "node").await;
    let session = world.zookeeper.session().await;
    eventually("the node on record", async || {
        rebound.ledger(&session).await.holders().any(|holder| holder.record().unwrap().node.is_some())
    })
    .await;
    world.plane.restore(&snapshot).await;
    world.chart.admitting().await;

    // Its id was only released, so it gets its lease back.
    freed.add("b").await;
    freed.until_told("b", "PoolExhausted").await;
    freed.until_told("a", "Leased").await;
    assert_eq!(freed.ledger(&session).await.holders_of(id).next().unwrap().record().unwrap().pod, "a");
    freed.assert_untouched(&[("a", id)]).await;

    // Its id went to a pod that etcd has forgotten and that may still run, so it is replaced.
    assert!(reused.until_told("a", "Conflict").await.contains("reused/vanishes"));
    eventually("the deletion", async || reused.pods.get("a").await.unwrap().metadata.deletion_timestamp)
        .await;

    // It may still run on the node that etcd has forgotten, so it must not start again.
    eventually("the deletion", async || rebound.pods.get_opt("a").await.unwrap().is_none()).await;
    rebound.until_counts((0, 1, 3)).await;

    // The pool's spec goes back with etcd too, and its status can still be written.
    freed.change(json!({"machineBits": 2})).await;
    freed.id("b").await;
    freed.until_counts((3, 0, 1)).await;
}

#[tokio::test]
async fn a_clone_stays_out_of_the_originals_election() {
    let world = World::start().await;
    let original = world.operator().await;
    let pool = world.pool("cloned", json!({})).await;
    pool.launch("before", "node").await;
    let plane = ControlPlane::clone_of(&world.plane.snapshot()).await;
    let later = pool.launch("later", "node").await;

    let clone = world.chart.operator(&world.zookeeper.connect()).kubeconfig(plane.kubeconfig()).start().await;
    let cloned = Pool::open(plane.client().await, "cloned");
    assert!(cloned.until("Ready", "ClonedCluster").await.contains("stays out"));
    assert!(clone.log().contains("cloned from"));

    // As the active replica, it would take the original's newer pod for dead.
    original.kill();
    clone.respawn();
    clone.ready().await;
    throughout(std::time::Duration::from_secs(10), "the clone to stay out", async || {
        !clone.is_active().await
    })
    .await;
    let ledger = pool.ledger(&world.zookeeper.session().await).await;
    assert_eq!(ledger.holders_of(later).next().unwrap().record().unwrap().end, None);
    assert_eq!(pool.annotation("later", names::ID).await, Some(later.to_string()));

    plane.kubectl(&["delete", "lease", "machineid-active"]).await.ok();
    activation_of(&clone).await;
}
