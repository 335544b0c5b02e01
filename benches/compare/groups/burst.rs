//! How long 1,000 pods that come at once wait for their ids.

use std::time::Duration;

use machineid::zk::Op;
use serde_json::json;

use crate::Effort;
use crate::results::{Row, Samples};
use crate::setup::{Plane, Settings, Stage, pod};
use crate::support::{ZooKeeper, session};

/// How much two runs of the same work may differ before one counts as slower.
const NOISE: f64 = 1.25;
const BARE: &str = "bare clients that make both patches";

#[derive(Default)]
struct Bursts {
    until_ids: Samples,
    until_conditions: Samples,
}

impl Bursts {
    async fn add(&mut self, stage: &Stage, size: usize) {
        let name = format!("burst-{}", self.until_ids.len());
        let pool = stage.stocked_pool(&name, json!({"machineBits": 11})).await;
        let starts = stage.lease(&name, &[pool], size).await;
        self.until_ids.add(starts.until_ids);
        self.until_conditions.add(starts.until_conditions);
    }
}

/// A stage on which 500 pods wait, in a full pool and in one with a malformed counter.
async fn start_troubled(zookeeper: &ZooKeeper, effort: Effort) -> Stage {
    let stage = Stage::start(zookeeper, Settings::default()).await;
    let session = session(&stage.zookeeper).await;
    session.ensure("/cosid/broken").await.unwrap();
    let counter = Op::Create { path: "/cosid/broken/__counter".into(), data: "not a counter".into() };
    session.commit(&[counter]).await.unwrap();
    let stuck = [stage.pool("full", json!({"machineBits": 1})).await, stage.pool("broken", json!({})).await];
    let names = pod::names("stuck", effort.of(500));
    stage.create_all(&names, |number, name| pod::labelled(name, &stuck[number % 2])).await;
    stage.pods.settle().await;
    stage
}

pub async fn on_loopback(zookeeper: &ZooKeeper, effort: Effort) -> Vec<Row> {
    let size = effort.of(1000);
    // An API server slows down as it fills, so each side has its own.
    let bare_plane = Plane::start(Settings::default()).await;
    let calm_stage = Stage::start(zookeeper, Settings::default()).await;
    let troubled_stage = start_troubled(zookeeper, effort).await;
    let (mut bare, mut ours, mut troubled) = (Samples::default(), Bursts::default(), Bursts::default());
    for round in 0..effort.of(5) {
        bare.add(bare_plane.bare(&format!("bare-{round}"), size).await);
        ours.add(&calm_stage, size).await;
        troubled.add(&troubled_stage, size).await;
    }
    let until_ids = ours.until_ids.median();
    vec![
        Row::time("1,000 pods, until all have ids", until_ids).within(1.0, BARE, bare.median()),
        Row::time("1,000 pods, until all have their conditions too", ours.until_conditions.median()).within(
            1.25,
            BARE,
            bare.median(),
        ),
        Row::time("1,000 pods while 500 wait in a full and a broken pool", troubled.until_ids.median())
            .within(NOISE, "without those", until_ids),
    ]
}

pub async fn with_delay(zookeeper: &ZooKeeper, effort: Effort) -> Vec<Row> {
    let settings = Settings {
        api_delay: Some(Duration::from_millis(5)),
        zookeeper_delay: Some(Duration::from_millis(50)),
        ..Settings::default()
    };
    let (bare_plane, stage) = (Plane::start(settings).await, Stage::start(zookeeper, settings).await);
    let (mut bare, mut ours) = (Samples::default(), Bursts::default());
    for round in 0..effort.of(3) {
        bare.add(bare_plane.bare(&format!("bare-{round}"), effort.of(1000)).await);
        ours.add(&stage, effort.of(1000)).await;
    }
    let row = |until, times: Samples| {
        let work = format!("1,000 pods over slow links, until all have {until}");
        Row::time(work, times.median()).within(1.25, "bare clients with the same delay", bare.median())
    };
    vec![row("ids", ours.until_ids), row("their conditions too", ours.until_conditions)]
}
