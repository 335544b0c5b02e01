//! How long a program outside Kubernetes waits for its id.

use std::process::Command;
use std::time::Instant;

use serde_json::json;

use crate::Effort;
use crate::java::{Dialogue, java};
use crate::results::{Row, Samples};
use crate::setup::{Settings, Stage};
use crate::support::{ZooKeeper, binary};

pub async fn measure(zookeeper: &ZooKeeper, effort: Effort) -> Vec<Row> {
    let stage = Stage::start(zookeeper, Settings { without_controllers: true, ..Settings::default() }).await;
    let pool = stage.stocked_pool("hosts", json!({})).await;
    let mut jvm = java("benches/java", &[], "CosIdBench");
    jvm.arg(&stage.zookeeper);
    let mut exec = Command::new(binary());
    exec.args(["exec", &pool, "--zookeeper", &stage.zookeeper, "--", "printenv", "MACHINE_ID"]);

    let (mut ours, mut cosid) = (Samples::default(), Samples::default());
    for round in 0..effort.of(21) {
        let start = Instant::now();
        let mut command = Dialogue::start(&mut exec);
        let (id, at) = command.hear().await;
        id.parse::<u32>().expect("the command prints its id");
        ours.add(at - start);

        // Meanwhile, the command above gives its id back.
        cosid.time(async { Dialogue::start(&mut jvm).ask(&format!("claim jvm-{round}")).await }).await;
    }
    let row = Row::time("machineid exec, until its command runs", ours.median());
    vec![row.beats("a JVM that leases through CosId", cosid.median(), 20.0)]
}
