//! What large pods and many recovering pools cost the operator and the API server.

use std::time::{Duration, Instant};

use futures::future::join_all;
use serde_json::json;

use crate::node::Node;
use crate::support::{Operator, eventually};
use crate::world::World;

/// The most memory that the process has ever had, in megabytes.
fn peak_memory(operator: &Operator) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", operator.pid())).unwrap();
    let kilobytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    kilobytes.trim_end_matches("kB").trim().parse::<u64>().unwrap() / 1000
}

#[tokio::test]
async fn memory_does_not_depend_on_the_size_of_pods() {
    let world = World::start().await;
    let operator = world.operator().await;
    let pool = world.pool("large", json!({"machineBits": 8, "spare": 0})).await;
    let without_pods = peak_memory(&operator);
    let large = json!({"metadata": {"annotations": {"example.com/large": "x".repeat(200_000)}}});
    for number in 0..150 {
        pool.add_with(&format!("pod-{number}"), large.clone()).await;
    }
    pool.until_counts((150, 0, 106)).await;

    operator.kill();
    operator.respawn();
    operator.ready().await;
    world.chart.admitting().await;
    pool.launch("after-the-list", "node").await;
    let grown_by = peak_memory(&operator).saturating_sub(without_pods);
    assert!(grown_by < 15, "30 MB of pods took {grown_by} MB");
}

async fn node_lists(world: &World) -> u64 {
    let metrics = world.plane.kubectl(&["get", "--raw=/metrics"]).await.ok();
    let counts = metrics.lines().filter(|line| {
        line.starts_with("apiserver_request_total")
            && line.contains(r#"resource="nodes""#)
            && line.contains(r#"verb="LIST""#)
    });
    counts.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
}

#[tokio::test]
async fn recovering_pools_share_one_view_of_the_nodes_and_only_while_they_need_it() {
    let world = World::start().await;
    let _operator = world.operator().await;
    let names: Vec<String> = (0..12).map(|number| format!("pool-{number}")).collect();
    let pools = join_all(names.iter().map(|name| world.pool(name, json!({})))).await;
    let node = Node::join(&pools[0].client, "node").await;
    world.zookeeper.wipe().await;
    join_all(pools.iter().map(|pool| pool.until("Consistent", "HistoryLost"))).await;

    let (start, before) = (Instant::now(), node_lists(&world).await);
    let _heartbeat = node.heartbeat();
    join_all(pools.iter().map(|pool| pool.until("Consistent", "Consistent"))).await;
    let lists = node_lists(&world).await - before;
    // One pool with this quarantine reads them twice a second.
    assert!(lists <= 2 * (start.elapsed().as_secs() + 1), "{lists} lists in {:?}", start.elapsed());

    eventually("the lists to end", async || {
        let before = node_lists(&world).await;
        tokio::time::sleep(Duration::from_secs(2)).await;
        node_lists(&world).await == before
    })
    .await;
}
