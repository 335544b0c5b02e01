//! The operator's memory and traffic with large pods, and in a large cluster.

use std::time::Duration;

use futures::future::join_all;
use futures::stream::{self, StreamExt};
use serde_json::json;

use crate::Effort;
use crate::results::{Row, Samples, Unit};
use crate::setup::usage::peak_memory;
use crate::setup::{CLIENTS, Settings, Stage, Step, add_node, pod};
use crate::support::{Signal, ZooKeeper, eventually};

/// The pools' `quarantine`. Nodes are read ten times in it.
const QUARANTINE: Duration = Duration::from_secs(100);

pub async fn large_pods(zookeeper: &ZooKeeper, effort: Effort) -> Vec<Row> {
    let mut stage = Stage::start(zookeeper, Settings::default()).await;
    let pool = stage.stocked_pool("large", json!({"machineBits": 11})).await;
    let (names, filler) = (pod::names("large", effort.of(1200)), "x".repeat(200_000));
    let large = |_, name: &str| {
        let mut manifest = pod::unscheduled(name, &pool);
        manifest["metadata"]["annotations"] = json!({"shop.test/filler": filler});
        manifest
    };
    stage.create_all(&names, large).await;
    stage.pods.until(Step::Condition, &names).await;

    let mut peaks = Samples::default();
    for start in 0..effort.of(3) {
        stage.operator.signal(Signal::TERM);
        stage.operator.exited().await;
        stage.operator = stage.replica().await;
        stage.lease_one(&format!("after-start-{start}"), &pool, Step::Condition).await;
        peaks.push(peak_memory(&stage.operator));
    }
    vec![
        Row::new("Peak memory, a start with 1,200 pods of 200 KB", Unit::Mebibytes, peaks.median())
            .at_most(100.0),
    ]
}

pub async fn recovery(effort: Effort) -> Vec<Row> {
    // It is wiped, so it is not the other groups'.
    let zookeeper = ZooKeeper::start().await;
    // Two cores cannot keep 5,000 nodes alive, and a controller manager would then write to them all.
    let settings =
        Settings { without_controllers: true, api_delay: Some(Duration::ZERO), ..Settings::default() };
    let stage = Stage::start(&zookeeper, settings).await;
    let add = async |number| add_node(&stage.client, &format!("node-{number}")).await;
    stream::iter(0..effort.of(5000)).for_each_concurrent(CLIENTS, add).await;

    let mut pools = Vec::new();
    let mut traffic = Vec::new();
    for count in [1, effort.of(100)] {
        let create = async |number| pool_with_a_pod(&stage, format!("pool-{number}")).await;
        pools.extend(join_all((pools.len()..count).map(create)).await);
        zookeeper.wipe().await;
        for pool in &pools {
            let is_recovering = async || !stage.pools().get(pool).await.unwrap().status.unwrap().is_ready();
            eventually("the pool to notice", is_recovering).await;
        }
        traffic.push(traffic_per_minute(&stage, effort).await);
    }
    let work = "100 pools recover among 5,000 nodes";
    vec![
        Row::new(format!("Peak memory, {work}"), Unit::Mebibytes, peak_memory(&stage.operator))
            .at_most(100.0),
        Row::new(format!("API traffic in a minute, {work}"), Unit::Mebibytes, traffic[1].mean()).within(
            1.0,
            "one pool",
            traffic[0].mean(),
        ),
    ]
}

async fn pool_with_a_pod(stage: &Stage, name: String) -> String {
    stage.stocked_pool(&name, json!({"quarantine": format!("{QUARANTINE:?}")})).await;
    stage.lease_one(&name, &name, Step::Condition).await;
    name
}

/// The MiB that pass between the operator and the API server, from readings over half a minute each.
async fn traffic_per_minute(stage: &Stage, effort: Effort) -> Samples {
    let bytes = || stage.link.as_ref().unwrap().bytes();
    let mut samples = Samples::default();
    for _ in 0..effort.of(3) {
        let before = bytes();
        tokio::time::sleep(Duration::from_secs(30)).await;
        samples.push((bytes() - before) as f64 * 2.0 / f64::from(1 << 20));
    }
    samples
}
