//! Cuts, freezes and lost history.

use machineid::clock;
use serde_json::json;

use crate::program::{Program, signal, until_said};
use crate::support::{Proxy, Signal, eventually};
use crate::world::World;

#[tokio::test]
async fn in_an_outage_only_the_expiring_command_stops_and_a_pod_gets_its_id() {
    let world = World::shared().await;
    let pool = world.pool("outage", json!({"machineBits": 1})).await;
    let proxy = Proxy::start(world.zookeeper.address()).await;
    let by_proxy = proxy.address().to_string();
    let lasting = Program::start(&by_proxy, "outage").await;
    let expiring = Program::start(&by_proxy, "outage --expire").await;
    pool.add("first").await;
    proxy.black_hole();

    assert_eq!(pool.id("first").await, expiring.id);
    assert!(expiring.is_gone());
    assert_eq!(expiring.exec.exited().await.code(), Some(125));
    assert!(expiring.exec.log().contains("could not be renewed"));
    pool.add("second").await;
    pool.until_told("second", "PoolExhausted").await;
    world.until_states("outage", &["Silent", "Leased"]).await;
    proxy.resume();
    world.until_states("outage", &["Leased", "Leased"]).await;
    assert!(lasting.exec.status().is_none());
}

#[tokio::test]
async fn an_expiring_command_stops_in_time_while_exec_or_its_guard_is_frozen() {
    let world = World::shared().await;
    let pool = world.pool("frozen", json!({"machineBits": 1})).await;
    let proxy = Proxy::start(world.zookeeper.address()).await;
    let frozen = world.program("frozen --expire").await;
    let unguarded = Program::start(&proxy.address().to_string(), "frozen --expire").await;
    frozen.exec.freeze();
    signal(unguarded.guard, Signal::STOP);
    proxy.cut();

    for pod in ["first", "second"] {
        let id = pool.launch(pod, "node").await;
        assert!(if id == frozen.id { frozen.is_gone() } else { unguarded.is_gone() }, "id {id}");
    }
    frozen.exec.thaw();
    assert_eq!(frozen.exec.exited().await.code(), Some(125));
    world.until_states("frozen", &["Leased", "Leased"]).await;
}

#[tokio::test]
async fn a_claim_whose_reply_is_lost_leaves_no_lease_behind() {
    let world = World::shared().await;
    world.pool("lost-reply", json!({})).await;
    let proxy = Proxy::start(world.zookeeper.address()).await;
    proxy.swallow_reply_to("machineid-exec-");
    let process = Program::spawn(&proxy.address().to_string(), "lost-reply --session-timeout 2s");
    proxy.swallowed().await;
    proxy.resume();
    let program = Program::started(process).await;
    assert_eq!(program.id, 1);
    world.until_states("lost-reply", &["Leased"]).await;
}

#[tokio::test]
async fn after_a_wipe_a_lease_is_recorded_again_unless_its_id_has_another_holder() {
    let world = World::start().await;
    let _operator = world.operator().await;
    world.chart.admitting().await;
    let pool = world.pool("wiped", json!({"machineBits": 1})).await;
    let proxy = Proxy::start(world.zookeeper.address()).await;
    let connected = world.program("wiped").await;
    let cut_off = Program::start(&proxy.address().to_string(), "wiped").await;
    eventually("the witness to know both ids", async || pool.status().await.witness.unwrap().issued == 2)
        .await;
    proxy.cut();
    let wiped_at = clock::now();
    world.zookeeper.wipe().await;

    until_said(&connected.exec, "recorded again").await;
    pool.until("Ready", "Recovering").await;
    let newcomer = Program::spawn(&world.zookeeper.connect(), "wiped");
    until_said(&newcomer, "waiting for pool wiped").await;
    let newcomer = Program::started(newcomer).await;
    assert!(clock::now() > wiped_at + 10_000, "it waits out the pause and the recovery");
    assert_eq!(newcomer.id, cut_off.id);

    proxy.resume();
    assert_eq!(cut_off.exec.exited().await.code(), Some(125));
    assert!(cut_off.is_gone() && cut_off.exec.log().contains("now belongs to"));
    world.until_states("wiped", &["Leased", "Leased"]).await;
    assert!(connected.exec.status().is_none() && newcomer.exec.status().is_none());
}
