//! ZooKeeper or the API server is away for a while.

use serde_json::json;

use crate::node::Node;
use crate::support::{Ensemble, eventually};
use crate::world::World;

#[tokio::test]
async fn an_ensemble_loses_its_leader_then_its_quorum_and_returns() {
    let (world, ensemble) = tokio::join!(World::start(), Ensemble::start());
    world.zookeeper.kill();
    let operator = world.chart.start(&ensemble.connect()).await;
    let pool = world.pool("quorum", json!({})).await;
    let before = pool.launch("before", "node").await;

    let leader = ensemble.leader().await;
    ensemble.servers[leader].kill();
    let between = pool.launch("between", "node").await;

    let follower = (leader + 1) % 3;
    ensemble.servers[follower].kill();
    assert!(pool.until("Ready", "ZooKeeperUnavailable").await.contains("ZooKeeper"));
    pool.add("during").await;
    pool.until_told("during", "PoolNotReady").await;
    assert_eq!(operator.get("/readyz").await.unwrap().0, 200);
    assert_eq!(operator.get("/healthz").await.unwrap().0, 200);

    ensemble.servers[follower].restart().await;
    assert_eq!([before, between, pool.id("during").await], [0, 1, 2]);
    pool.until("Ready", "Ready").await;
    pool.assert_untouched(&[("before", before), ("between", between)]).await;
    assert!(!operator.log().contains("wiped or restored"), "an outage was taken for lost history");
}

#[tokio::test]
async fn a_watch_that_lists_again_frees_nothing_without_a_quarantine() {
    let world = World::start().await;
    let (api, kubeconfig) = world.api_proxy().await;
    let operator = world.chart.operator(&world.zookeeper.connect()).kubeconfig(&kubeconfig).start().await;
    world.chart.admitting().await;
    let pool = world.pool("relist", json!({"machineBits": 1})).await;
    let node = Node::join(&pool.client, "node").await;
    let (stays, missed) = (pool.launch("stays", "node").await, pool.launch("missed", "node").await);
    pool.add("next").await;
    pool.until_told("next", "PoolExhausted").await;

    // A restarted API server has no events from before, so the pod's end is never seen.
    api.cut();
    pool.stop("missed").await;
    world.plane.restart_api_server().await;
    api.resume();
    pool.until_counts((1, 1, 0)).await;
    pool.keeps_waiting("next", 2).await;

    let _heartbeat = node.heartbeat();
    assert_eq!(pool.id("next").await, missed);
    pool.assert_untouched(&[("stays", stays)]).await;
    let metric = async |series: &str| operator.metric(series).await;
    eventually("the metrics", async || metric(r#"ids{pool="relist",state="leased"}"#).await == Some(2.0))
        .await;
    assert_eq!(metric("time_to_lease_seconds_count").await, Some(3.0));
    for line in ["id leased", "id quarantined", "id released"] {
        let told = |logged: &str| {
            logged.contains(line)
                && logged.contains("relist/missed")
                && logged.contains(&format!("id={missed}"))
        };
        assert_eq!(operator.log().lines().filter(|logged| told(logged)).count(), 1, "{line}");
    }
}
