//! Pods start with spare ids while ZooKeeper cannot serve.

use std::collections::BTreeSet;
use std::time::Duration;

use machineid::model::spares::validity::VALID_FOR;
use serde_json::json;

use crate::node::Node;
use crate::pool::{Pool, wanting};
use crate::support::{Proxy, eventually, eventually_within};
use crate::world::{World, activation_of};

/// Waits until no entry is left on the spare list, and each pod's id is its own lease.
async fn until_settled(world: &World, pool: &Pool, pods: &[(&str, u32)]) {
    let session = world.zookeeper.session().await;
    eventually("the spare ids to be settled", async || {
        let ledger = pool.ledger(&session).await;
        let is_its_own = |(pod, id): &(&str, u32)| {
            ledger.holders_of(*id).map(|holder| Some(holder.record()?.pod.as_str())).eq([Some(*pod)])
        };
        pods.iter().all(is_its_own) && pool.status().await.spares.is_some_and(|list| list.taken.is_empty())
    })
    .await;
    pool.assert_untouched(pods).await;
}

#[tokio::test]
async fn pods_start_during_an_outage_and_a_restart_until_the_spare_ids_run_out() {
    let world = World::start().await;
    let replicas = [world.operator().await, world.operator().await];
    let pool = world.pool("outage", json!({"machineBits": 4, "spare": 4})).await;
    let _node = Node::join(&pool.client, "node").await;
    let before = pool.launch("before", "node").await;
    pool.until_spare(4).await;
    pool.until_counts((1, 0, 15)).await;

    world.zookeeper.kill();
    let first = pool.launch("first", "node").await;
    pool.until_told("first", "Leased").await;
    for replica in &replicas {
        replica.kill();
        replica.respawn();
    }
    replicas[0].ready().await;
    replicas[1].ready().await;
    world.chart.admitting().await;
    pool.add_with("pair", wanting(2)).await;
    let pair = pool.id("pair").await;
    let vanishes = pool.launch("vanishes", "node").await;
    pool.remove("vanishes").await;
    pool.add("late").await;
    assert!(pool.until_told("late", "PoolNotReady").await.contains("no spare id"));
    assert_eq!(replicas[0].metric(r#"spares_taken{pool="outage"}"#).await, Some(4.0));
    assert_eq!(replicas[0].metric(r#"spares{pool="outage"}"#).await, Some(0.0));

    world.zookeeper.restart().await;
    let pods = [("before", before), ("first", first), ("pair", pair), ("late", pool.id("late").await)];
    until_settled(&world, &pool, &pods).await;
    assert_eq!(pods.iter().map(|(_, id)| *id).chain([vanishes]).collect::<BTreeSet<_>>().len(), 5);
    pool.until_spare(4).await;
    assert_eq!(pool.until_counts((5, 1, 10)).await.quarantined_ids[0].id, i64::from(vanishes));
}

#[tokio::test]
async fn a_pod_starts_behind_a_silent_network_and_its_second_id_comes_back() {
    let world = World::start().await;
    let network = Proxy::start(world.zookeeper.address()).await;
    let operator =
        world.chart.operator(&network.address().to_string()).set("session-timeout", "40s").start().await;
    world.chart.admitting().await;
    let pool = world.pool("silent", json!({"machineBits": 4, "spare": null, "expireAfter": "5m"})).await;
    pool.until_spare(1).await;

    // The claim for the pod hangs, and arrives when the pod has long started with a spare id.
    network.black_hole();
    let id = pool.launch("pod", "node").await;
    assert!(operator.is_active().await, "the pod waited for the session to end");
    network.resume();
    until_settled(&world, &pool, &[("pod", id)]).await;
    pool.until_counts((1, 0, 15)).await;
}

#[tokio::test]
async fn spare_ids_serve_during_the_pause_after_a_wipe() {
    let world = World::start().await;
    let _operator = world.operator().await;
    let pool = world.pool("wiped", json!({"machineBits": 5, "spare": null, "expireAfter": "1h"})).await;
    let before = pool.launch("before", "node").await;
    pool.until_spare(2).await;

    world.zookeeper.wipe().await;
    pool.until("Ready", "Recovering").await;
    let during = pool.launch("during", "node").await;
    assert_ne!(during, before);
    let session = world.zookeeper.session().await;
    eventually("two pods and a spare id on record", async || {
        let ledger = pool.ledger(&session).await;
        ledger.holders().filter(|holder| holder.record().is_some()).count() == 2
            && ledger.holders().count() == 3
    })
    .await;
    let status = pool.until_counts((2, 0, 30)).await;
    assert!(!status.is_ready());
    assert_eq!(status.troubles().filter(|condition| condition.type_ == "Exhausted").count(), 0);
}

#[tokio::test]
async fn a_restored_etcd_does_not_hand_out_a_spare_id_twice() {
    let world = World::start().await;
    let operator = world.operator().await;
    let pool = world.pool("restored", json!({"machineBits": 4, "spare": 1})).await;
    let _node = Node::join(&pool.client, "node").await;
    pool.until_spare(1).await;
    world.zookeeper.kill();
    let snapshot = world.plane.snapshot();
    let forgotten = pool.launch("forgotten", "node").await;

    world.plane.restore(&snapshot).await;
    world.chart.admitting().await;
    pool.add("next").await;
    pool.until_told("next", "PoolNotReady").await;
    eventually("the replica to see the old list", async || operator.log().contains("spare lists are void"))
        .await;
    pool.keeps_waiting("next", 2).await;

    world.zookeeper.restart().await;
    assert_ne!(pool.id("next").await, forgotten);
    pool.until_counts((1, 1, 14)).await;
}

#[tokio::test]
async fn spare_ids_make_no_pool_look_full_and_go_with_it() {
    let world = World::shared().await;
    let pool = world.pool("brim", json!({"machineBits": 2, "spare": 2})).await;
    pool.until_spare(2).await;
    pool.add_with("all", wanting(4)).await;
    pool.id("all").await;
    pool.until_counts((4, 0, 0)).await;
    pool.remove("all").await;
    pool.until_spare(2).await;

    pool.api.delete("brim", &Default::default()).await.unwrap();
    let soon = Duration::from_millis(VALID_FOR as u64);
    eventually_within(soon, "the pool to go", async || pool.api.get_opt("brim").await.unwrap().is_none())
        .await;
    assert_eq!(pool.ledger(&world.zookeeper.session().await).await.holders().count(), 0);
}

#[tokio::test]
async fn spare_ids_go_back_when_another_cluster_needs_them() {
    let (here, there) = tokio::join!(World::shared(), World::start());
    let operator = there.chart.start(&here.zookeeper.connect()).await;
    activation_of(&operator).await;
    let stocked = here.pool("common", json!({"machineBits": 2, "spare": 2})).await;
    stocked.until_spare(2).await;
    let needy = there.pool("common", json!({"machineBits": 2})).await;
    assert_eq!(needy.until_counts((0, 0, 4)).await.external, 0);
    needy.add_with("all", wanting(4)).await;
    stocked.until_spare(0).await;
    needy.id("all").await;
}
