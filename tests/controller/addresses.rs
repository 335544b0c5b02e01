//! The operator is pointed at another ZooKeeper, or at an old one.

use std::time::Duration;

use serde_json::json;

use crate::support::{Signal, ZooKeeper, eventually, throughout};
use crate::world::{World, activation_of};

#[tokio::test]
async fn replicas_with_different_zookeepers_are_never_both_active_and_a_rollback_costs_no_pause() {
    let world = World::start().await;
    let right = world.operator().await;
    let pool = world.pool("moved", json!({"expireAfter": "1h"})).await;
    let first = pool.launch("first", "node").await;

    let mistyped = world.chart.start(&format!("{}/typo", world.zookeeper.connect())).await;
    mistyped
        .until("its reason", async || mistyped.log().contains(&format!("replica {} holds", right.name)))
        .await;
    throughout(Duration::from_secs(5), "one active", async || {
        right.is_active().await && !mistyped.is_active().await
    })
    .await;
    let second = pool.launch("second", "node").await;

    right.signal(Signal::TERM);
    activation_of(&mistyped).await;
    pool.until("Ready", "Recovering").await;

    right.respawn();
    right.ready().await;
    mistyped.signal(Signal::TERM);
    mistyped.exited().await;
    world.chart.admitting().await;
    let third = pool.launch("third", "node").await;
    pool.until("Consistent", "Consistent").await;
    assert_eq!([first, second, third], [0, 1, 2]);
    assert!(!right.log().contains("wiped or restored"));
}

#[tokio::test]
async fn a_new_pool_serves_at_once_on_the_oldest_zookeeper() {
    let (world, oldest) = tokio::join!(World::start(), ZooKeeper::start_oldest());
    let operator = world.chart.start(&oldest.connect()).await;
    let pool = world.pool("oldest", json!({"expireAfter": "15s"})).await;
    assert_eq!(pool.launch("a", "node").await, 0);
    let started = machineid::clock::now();
    let session = oldest.session().await;
    eventually("a renewal", async || {
        pool.ledger(&session).await.holders().any(|holder| holder.stamp > started + 4000)
    })
    .await;
    assert_eq!(pool.launch("b", "node").await, 1);
    assert!(!operator.log().contains("wiped or restored"), "a new pool was taken for lost history");
}
