//! How long pods wait for their ids: alone, in a burst, and by the ten thousand.

use std::time::Duration;

use futures::future::join_all;
use machineid::zk::Op;
use serde_json::json;

use crate::Effort;
use crate::row::{Row, Samples, Unit};
use crate::stage::{Stage, memory};
use crate::support::{ZooKeeper, session};

/// Time for the previous pod's condition to be written, so that each pod is alone.
const BETWEEN_PODS: Duration = Duration::from_millis(15);
/// How much two runs of the same work may differ before one counts as slower.
const NOISE: f64 = 1.25;

pub async fn latency(zookeeper: &ZooKeeper, effort: Effort) -> Vec<Row> {
    let stage = Stage::start(zookeeper, effort).await;
    let pool = stage.pool("single", json!({})).await;
    let (mut ours, mut bare) = (Samples::default(), Samples::default());
    for number in 0..effort.of(400) {
        let name = format!("single-{number}");
        ours.time(async {
            stage.create(&name, &pool).await;
            stage.leased(&name).await;
        })
        .await;
        tokio::time::sleep(BETWEEN_PODS).await;
        let name = format!("bare-{number}");
        bare.time(async {
            stage.bare_pod(&name).await;
            stage.leased(&name).await;
        })
        .await;
        stage.bare_condition(&name).await;
    }
    let row = |(name, percent)| {
        let row = Row::time(format!("One pod, create to gate lifted, {name}"), ours.percentile(percent));
        row.within(2.0, "a bare client", bare.percentile(percent))
    };
    [("median", 50), ("99th percentile", 99)].map(row).into()
}

/// A stage on which 500 pods wait, in a full pool and in one with a malformed counter.
async fn start_troubled(zookeeper: &ZooKeeper, effort: Effort) -> Stage {
    let stage = Stage::start(zookeeper, effort).await;
    let session = session(&stage.zookeeper).await;
    session.ensure("/cosid/broken").await.unwrap();
    let counter = Op::Create { path: "/cosid/broken/__counter".into(), data: "not a counter".into() };
    session.commit(&[counter]).await.unwrap();
    let stuck = [stage.pool("full", json!({"machineBits": 1})).await, stage.pool("broken", json!({})).await];
    stage.create_all(&stuck, effort.of(500)).await;
    stage.settle().await;
    stage
}

pub async fn burst(zookeeper: &ZooKeeper, effort: Effort) -> Vec<Row> {
    let size = effort.of(1000);
    let lease = async |stage: &Stage, round| {
        stage.lease(&[stage.pool(&format!("burst-{round}"), json!({})).await], size).await
    };
    // An API server slows down as it fills, so each side has its own.
    let [calm, troubled_stage, bare_stage] = [
        Stage::start(zookeeper, effort).await,
        start_troubled(zookeeper, effort).await,
        Stage::start(zookeeper, effort).await,
    ];
    let [mut ours, mut bare, mut troubled] = [(); 3].map(|()| Samples::default());
    for round in 0..effort.of(5) {
        bare.add(bare_stage.bare(&format!("bare-{round}"), size).await);
        ours.add(lease(&calm, round).await);
        troubled.add(lease(&troubled_stage, round).await);
    }
    vec![
        Row::time("1,000 pods from 16 clients", ours.median()).within(1.25, "bare clients", bare.median()),
        Row::time("The same while 500 wait in a full and a broken pool", troubled.median()).within(
            NOISE,
            "without them",
            ours.median(),
        ),
    ]
}

pub async fn scale(zookeeper: &ZooKeeper, effort: Effort) -> Vec<Row> {
    let small = Stage::start(zookeeper, effort).await;
    let mut rows = Vec::new();
    for (shape, pools, bits) in [("in one 16-bit pool", 1, 16), ("over 100 pools", effort.of(100), 10)] {
        let baseline = async |round| {
            let pool = small.pool(&format!("beside-{pools}-{round}"), json!({"machineBits": 16})).await;
            small.lease(&[pool], effort.of(1000)).await
        };
        let mut thousand = Samples::default();
        thousand.add(baseline(0).await);

        let stage = Stage::start(zookeeper, effort).await;
        let create = async |number| stage.pool(&format!("pool-{number}"), json!({"machineBits": bits})).await;
        let taken = stage.lease(&join_all((0..pools).map(create)).await, effort.of(10_000)).await;
        let (work, peak) = (format!("10,000 pods {shape}"), memory(&stage.operator, "VmHWM"));
        drop(stage);

        thousand.add(baseline(1).await);
        thousand.add(baseline(2).await);
        rows.push(Row::time(&work, taken.as_secs_f64() * 1e3).within(12.0, "1,000 pods", thousand.median()));
        rows.push(Row::new(format!("Peak memory, {work}"), Unit::Mebibytes, peak).at_most(100.0));
    }
    rows
}
