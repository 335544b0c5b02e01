//! Whether the operator's cost for a pod depends on how many there are, or have been.

use futures::future::join_all;
use serde_json::{Value, json};

use crate::Effort;
use crate::results::{Row, Samples, Unit};
use crate::setup::pod::{self, PODS};
use crate::setup::usage::{memory, peak_memory, processor_time};
use crate::setup::{Settings, Stage, Step};
use crate::support::{ZooKeeper, eventually, session};

/// The operator's processor time for each pod of ten batches, and its peak memory.
async fn ten_batches(zookeeper: &ZooKeeper, effort: Effort, pools: usize, bits: u8) -> (Samples, f64) {
    let stage = Stage::start(zookeeper, Settings { fast_scheduler: true, ..Settings::default() }).await;
    let create =
        async |number| stage.stocked_pool(&format!("pool-{number}"), json!({"machineBits": bits})).await;
    let pools = join_all((0..pools).map(create)).await;
    let mut samples = Samples::default();
    for batch in 0..10 {
        add_batch(&mut samples, &stage, &pools, batch, effort).await;
    }
    (samples, peak_memory(&stage.operator))
}

async fn add_batch(samples: &mut Samples, stage: &Stage, pools: &[String], batch: usize, effort: Effort) {
    let (size, before) = (effort.of(1000), processor_time(&stage.operator));
    stage.lease(&format!("batch-{batch}"), pools, size).await;
    samples.add((processor_time(&stage.operator) - before) / size as u32);
}

pub async fn many_pods(zookeeper: &ZooKeeper, effort: Effort) -> Vec<Row> {
    let mut thousand = Samples::default();
    let mut add_baseline = async || {
        let stage = Stage::start(zookeeper, Settings { fast_scheduler: true, ..Settings::default() }).await;
        let pool = stage.stocked_pool("alone", json!({"machineBits": 16})).await;
        add_batch(&mut thousand, &stage, &[pool], 0, effort).await;
    };
    add_baseline().await;
    let in_one = ten_batches(zookeeper, effort, 1, 16).await;
    add_baseline().await;
    let in_many = ten_batches(zookeeper, effort, effort.of(100), 10).await;
    add_baseline().await;

    let rows = |(shape, (times, peak)): (&str, (Samples, f64))| {
        let time =
            Row::time(format!("The operator's processor time for each of 10,000 pods {shape}"), times.mean());
        [
            time.within(1.2, "each of 1,000", thousand.mean()).at_most(1.0),
            Row::new(format!("Peak memory, 10,000 pods {shape}"), Unit::Mebibytes, peak).at_most(100.0),
        ]
    };
    [("in one pool", in_one), ("in 100 pools", in_many)].into_iter().flat_map(rows).collect()
}

pub async fn churn(zookeeper: &ZooKeeper, effort: Effort) -> Vec<Row> {
    let stage = Stage::start(zookeeper, Settings::default()).await;
    let pool = stage.stocked_pool("churn", json!({"machineBits": 12})).await;
    let session = session(&stage.zookeeper).await;
    let labelled = format!("{PODS}?labelSelector={}%3D{pool}", machineid::api::names::POOL_LABEL);
    let rounds = effort.of(100);
    // By quarter of the run.
    let mut resident: [Samples; 4] = Default::default();
    let mut znodes: [Samples; 4] = Default::default();
    for round in 0..rounds {
        let names = pod::names(&format!("churn-{round}"), effort.of(1000));
        stage.create_all(&names, |_, name| pod::unscheduled(name, &pool)).await;
        stage.pods.until(Step::Id, &names).await;
        stage.pods.assert_distinct_ids(&names);
        stage.send("DELETE", &labelled, &Value::Null).await;
        let leased = async || stage.pools().get(&pool).await.unwrap().status.unwrap().leased;
        eventually("the ids to come back", async || leased().await == 0).await;

        resident[round * 4 / rounds].push(memory(&stage.operator));
        znodes[round * 4 / rounds]
            .push(session.client().count_descendants_number("/cosid").await.unwrap() as f64);
    }
    let earlier = resident[1].median();
    vec![
        Row::new("Memory while pods 75,001 to 100,000 come and go", Unit::Mebibytes, resident[3].median())
            .within(1.05, "pods 25,001 to 50,000", earlier),
        Row::new("Znodes while pods 75,001 to 100,000 come and go", Unit::Count, znodes[3].median()).within(
            1.0,
            "pods 25,001 to 50,000",
            znodes[1].median(),
        ),
    ]
}
