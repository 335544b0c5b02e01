//! How long a single pod waits for its id.

use std::time::{Duration, Instant};

use kube::Client;
use serde_json::json;
use tokio::task::JoinSet;

use crate::Effort;
use crate::results::{Row, Samples};
use crate::setup::pod::{self, PODS};
use crate::setup::{Plane, Settings, Stage, Step, send};
use crate::support::{ZooKeeper, eventually};

/// Time for the scheduler to bind the previous pod, so that each pod is alone.
const BETWEEN_PODS: Duration = Duration::from_millis(30);
/// So few requests at once that one tenant can fill its priority level before it fills the processors.
const FEW_SEATS: &[&str] = &["--max-requests-inflight=10", "--max-mutating-requests-inflight=5"];
const TENANTS_ACCOUNTS: usize = 20;
const REQUESTS_PER_ACCOUNT: usize = 10;

/// The time from a bare client's creation of a pod until it has lifted the gate.
async fn bare_one(plane: &Plane, client: &Client, name: String) -> Duration {
    let start = Instant::now();
    pod::create_and_ungate(client, &name).await;
    let taken = plane.pods.until(Step::Id, std::slice::from_ref(&name)).await - start;
    pod::set_condition(client, &name).await;
    taken
}

pub async fn alone(zookeeper: &ZooKeeper, effort: Effort) -> Vec<Row> {
    let bare_plane = Plane::start(Settings::default()).await;
    let healthy = Stage::start(zookeeper, Settings::default()).await;
    let mut cut_off =
        Stage::start(zookeeper, Settings { zookeeper_delay: Some(Duration::ZERO), ..Settings::default() })
            .await;
    let pool = healthy.stocked_pool("single", json!({})).await;
    cut_off.stocked_pool(&pool, json!({})).await;
    cut_off.cut_off_zookeeper();
    let first = cut_off.lease_one("first", &pool, Step::Id).await;
    let is_ready = async || cut_off.pools().get(&pool).await.unwrap().status.unwrap().is_ready();
    eventually("the outage to be known", async || !is_ready().await).await;

    let [mut ours, mut bare, mut in_outage] = [(); 3].map(|()| Samples::default());
    for number in 0..effort.of(360) {
        let name = format!("single-{number}");
        ours.add(healthy.lease_one(&name, &pool, Step::Condition).await);
        tokio::time::sleep(BETWEEN_PODS).await;
        // A pool has 64 spare ids by default.
        if number % 6 == 0 {
            in_outage.add(cut_off.lease_one(&name, &pool, Step::Id).await);
            tokio::time::sleep(BETWEEN_PODS).await;
        }
        bare.add(bare_one(&bare_plane, &bare_plane.client, name).await);
        tokio::time::sleep(BETWEEN_PODS).await;
    }
    vec![
        Row::time("One pod, until it has its id", ours.median()).within(2.0, "a bare client", bare.median()),
        Row::time("One pod, 99th percentile", ours.percentile(99)).within(
            2.0,
            "a bare client",
            bare.percentile(99),
        ),
        Row::time("One pod during a ZooKeeper outage", in_outage.median()).within(
            2.0,
            "in good health",
            ours.median(),
        ),
        Row::time("One pod in the first moment of an outage", first.as_secs_f64() * 1e3).at_most(2000.0),
    ]
}

pub async fn beside_a_tenant(zookeeper: &ZooKeeper, effort: Effort) -> Vec<Row> {
    let stage =
        Stage::start(zookeeper, Settings { api_server_flags: FEW_SEATS, ..Settings::default() }).await;
    let pool = stage.stocked_pool("crowded", json!({})).await;
    let admin = stage.servers.client().await;
    let mut tenants = Vec::new();
    for number in 0..TENANTS_ACCOUNTS {
        tenants.extend(vec![stage.client_of(&format!("tenant-{number}")).await; REQUESTS_PER_ACCOUNT]);
    }
    let list_pods = |tenant: Client| async move {
        loop {
            // Some are refused, when the tenant's queues are full.
            tenant.request_text(http::Request::get(PODS).body(Vec::new()).unwrap()).await.ok();
        }
    };
    let _flood: JoinSet<()> = tenants.into_iter().map(list_pods).collect();

    let (mut ours, mut exempt) = (Samples::default(), Samples::default());
    for number in 0..effort.of(60) {
        let (names, start) = ([format!("crowded-{number}")], Instant::now());
        send(&admin, "POST", PODS, &pod::labelled(&names[0], &pool)).await;
        ours.add(stage.pods.until(Step::Id, &names).await - start);
        stage.pods.until(Step::Condition, &names).await;
        exempt.add(bare_one(&stage, &admin, format!("exempt-{number}")).await);
    }
    let row = Row::time("One pod beside a tenant that floods the API server", ours.median());
    vec![row.within(2.0, "a bare client that is never queued", exempt.median())]
}
