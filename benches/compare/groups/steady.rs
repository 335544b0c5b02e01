//! What an operator with 1,000 leases costs while nothing happens, and how fast it is replaced.

use std::time::Duration;

use machineid::api::names;
use machineid::lease::{Dir, Layout};
use serde_json::json;

use crate::Effort;
use crate::results::{Row, Samples, Unit};
use crate::setup::pod::PODS;
use crate::setup::usage::{memory, peak_memory};
use crate::setup::{Settings, Stage, Step};
use crate::support::{Signal, ZooKeeper, eventually, session};

const POOL: &str = "steady";
/// The pool's `expireAfter`, and how long it is watched at rest.
const REST: Duration = Duration::from_secs(15);
/// Growth below this is the allocator's noise.
const NOTHING_MIB: f64 = 1.0;
const MOST_FAILOVERS: usize = 20;

pub async fn measure(zookeeper: &ZooKeeper, effort: Effort) -> Vec<Row> {
    let (mut stage, size) = (
        Stage::start(zookeeper, Settings { fast_scheduler: true, ..Settings::default() }).await,
        effort.of(1000),
    );
    let growth =
        |work, from: f64, to: f64| Row::new(work, Unit::Mebibytes, (to - from).max(0.0)).at_most(NOTHING_MIB);
    let resident = || memory(&stage.operator);

    // These come first: later, freed memory could hide their cost.
    let start = resident();
    stage.bare("unlabelled", size).await;
    let with_unlabelled = resident();
    stage.lease("vast", &[stage.stocked_pool("vast", json!({"machineBits": 31})).await], 3).await;
    let with_vast = resident();
    let pool = stage.pool(POOL, json!({"machineBits": 11, "expireAfter": format!("{REST:?}")})).await;
    stage.lease(POOL, &[pool], size).await;

    let mut rows = vec![
        Row::new("Peak memory, 1,000 pods", Unit::Mebibytes, peak_memory(&stage.operator)).at_most(40.0),
        growth("Memory added by 1,000 unlabelled pods", start, with_unlabelled),
        growth("Memory added by a 31-bit pool with 3 pods", with_unlabelled, with_vast),
    ];
    rows.extend(at_rest(&stage).await);
    rows.push(failover(&mut stage, effort.of(5)).await);
    rows
}

/// The API server's own count of writes to all that the operator may write, but for the witness's home.
async fn writes(stage: &Stage) -> f64 {
    let any = |line: &str, label, values: &[&str]| {
        values.iter().any(|it| line.contains(&format!("{label}=\"{it}\"")))
    };
    let resources = ["pods", "events", "secrets", "mutatingwebhookconfigurations", "machineidnamespaces"];
    let metrics = stage.get("/metrics").await;
    let series = metrics.lines().filter(|line| {
        line.starts_with("apiserver_request_total{")
            && any(line, "verb", &["POST", "PUT", "PATCH", "APPLY", "DELETE"])
            && any(line, "resource", &resources)
            && !(any(line, "resource", &["machineidnamespaces"]) && any(line, "subresource", &["status"]))
    });
    series.map(|line| line.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap()).sum()
}

async fn at_rest(stage: &Stage) -> [Row; 2] {
    let session = session(&stage.zookeeper).await;
    let parent = Layout::new(POOL).unwrap().dir(Dir::Held);
    let names = session.children(&[&parent]).await.unwrap().remove(0);
    let leases: Vec<_> = names.iter().map(|name| format!("{parent}/{name}")).collect();
    // All renewals so far, and the server's last transaction of any kind.
    let count = async || {
        let nodes = session.get_all(&leases).await.unwrap();
        let renewals: i32 = nodes.iter().flatten().map(|node| node.version).sum();
        (f64::from(renewals), session.client().set_data("/", &[], None).await.unwrap().mzxid as f64)
    };

    // The scheduler's Events may still be on their way.
    tokio::time::sleep(REST / 3).await;
    let (writes_before, before) = (writes(stage).await, count().await);
    tokio::time::sleep(REST).await;
    let (writes_after, after) = (writes(stage).await, count().await);
    let transactions = after.1 - before.1 - 1.0;
    [
        Row::new("At rest: writes to pods, Events or Secrets", Unit::Count, writes_after - writes_before)
            .at_most(0.0),
        Row::new(
            "At rest: renewals per ZooKeeper transaction",
            Unit::Count,
            (after.0 - before.0) / transactions,
        )
        .at_least(200.0),
    ]
}

async fn failover(stage: &mut Stage, rounds: usize) -> Row {
    let (mut ours, mut list) = (Samples::default(), Samples::default());
    for attempt in 0..MOST_FAILOVERS {
        let standby = stage.replica().await;
        stage.installation.route_to(&standby).await;
        eventually("the standby", async || standby.metric("active").await == Some(0.0)).await;
        // A standby in production has long had its caches filled.
        tokio::time::sleep(Duration::from_secs(2)).await;
        list.time(stage.get(&format!("{PODS}?labelSelector={}%3D{POOL}", names::POOL_LABEL))).await;

        let pod = format!("during-failover-{attempt}");
        stage.operator.signal(Signal::TERM);
        let taken = stage.lease_one(&pod, POOL, Step::Id).await;
        stage.operator.exited().await;
        // A pod that the old active still served has not waited for the failover.
        if !std::mem::replace(&mut stage.operator, standby).log().contains(&pod) {
            ours.add(taken);
        }
        if ours.len() == rounds {
            break;
        }
    }
    let row = Row::time("Graceful failover with 1,000 leases", ours.median());
    row.within(3.0, "one consistent list", list.median())
}
