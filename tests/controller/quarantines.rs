//! Ids come back on time: no failover, dead node or slow pod keeps them longer than it must.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::node::Node;
use crate::support::eventually;
use crate::world::World;

#[tokio::test]
async fn neither_a_failover_nor_an_outage_starts_the_wait_for_a_deleted_node_again() {
    let world = World::start().await;
    let operator = world.operator().await;
    let pool = world.pool("spot", json!({"machineBits": 1, "quarantine": "20s"})).await;
    pool.launch("stays", "node").await;
    let id = pool.launch("lost", "deleted").await;
    pool.remove("lost").await;
    pool.add("next").await;
    eventually("the time of return", async || {
        pool.until_told("next", "PoolExhausted").await.contains("1 leased, 1 quarantined until 2")
    })
    .await;
    assert!(pool.status().await.quarantined_ids[0].waits_for.contains("so until about 2"));

    operator.kill();
    tokio::time::sleep(Duration::from_secs(20)).await;
    let restarted = Instant::now();
    operator.respawn();
    assert_eq!(pool.id("next").await, id);
    assert!(restarted.elapsed() < Duration::from_secs(20));

    // This time nothing can be recorded before ZooKeeper is back.
    pool.start("next", "deleted-later").await;
    world.zookeeper.kill();
    pool.until("Ready", "ZooKeeperUnavailable").await;
    pool.remove("next").await;
    pool.add("last").await;
    tokio::time::sleep(Duration::from_secs(20)).await;
    world.zookeeper.restart().await;
    let restarted = Instant::now();
    assert_eq!(pool.id("last").await, id);
    assert!(restarted.elapsed() < Duration::from_secs(20));
}

#[tokio::test]
async fn a_long_dead_node_and_a_slow_pod_hold_back_only_their_own_ids() {
    let world = World::start().await;
    let operator = world.operator().await;
    let pool = world.pool("graveyard", json!({"machineBits": 3})).await;
    let _heartbeat = Node::join(&pool.client, "node").await.heartbeat();
    let dead = Node::join(&pool.client, "dead").await;
    let ghost = pool.launch("ghost", "dead").await;
    dead.mark_not_ready().await;
    pool.remove("ghost").await;
    pool.add_with("slow", json!({"spec": {"terminationGracePeriodSeconds": 86_400}})).await;
    let slow = pool.start("slow", "node").await;
    pool.until_counts((1, 1, 6)).await;
    eventually("the witness to name both", async || {
        let at_risk = pool.status().await.witness?.details?.at_risk?;
        (at_risk.leases.len() == 2 && at_risk.node_alive_at > dead.joined + 5000).then_some(())
    })
    .await;

    // Nobody sees this pod go, so it could be on any node that was alive when it got its id.
    pool.add("unscheduled").await;
    pool.id("unscheduled").await;
    operator.kill();
    pool.remove("unscheduled").await;
    operator.respawn();
    pool.until_counts((1, 2, 5)).await;
    pool.until_counts((1, 1, 6)).await;

    world.zookeeper.wipe().await;
    pool.event("graveyard", "Recovered").await;
    assert_eq!(pool.until_counts((1, 1, 6)).await.quarantined_ids[0].id, i64::from(ghost));
    pool.assert_untouched(&[("slow", slow)]).await;
}
