//! Pods churn in a small pool while the replicas, ZooKeeper and a kubelet fail, all at once.
//!
//! `MACHINEID_CHAOS_DURATION` (default `60s`) sets how long faults go on. `MACHINEID_CHAOS_SEED`
//! fixes their order, though not the timing of the programs.

mod faults;

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use fastrand::Rng;
use kube::ResourceExt;
use kube::api::{DeleteParams, ListParams};
use serde_json::json;
use tokio::time::sleep;

use crate::scene::{Scene, own_cluster, short_quarantine};
use crate::support::eventually;
use faults::{Fault, Lane};

/// How many pods the pool has room for. Three more want ids, so one that is freed too soon is used at once.
const PODS: u32 = 16;
const IDS_PER_POD: u32 = 4;
const IDS: usize = (PODS * IDS_PER_POD) as usize;
const SHELTERED: u32 = PODS - 3;

fn setting<T: std::str::FromStr<Err: std::fmt::Display>>(name: &str) -> Option<T> {
    Some(std::env::var(name).ok()?.trim().parse().unwrap_or_else(|error| panic!("{name}: {error}")))
}

#[tokio::test]
async fn no_id_is_used_twice_whatever_fails() {
    let duration = setting::<humantime::Duration>("MACHINEID_CHAOS_DURATION")
        .map_or(Duration::from_secs(60), Into::into);
    let seed = setting("MACHINEID_CHAOS_SEED").unwrap_or_else(|| fastrand::u64(..));
    println!("chaos: seed {seed}, {duration:?}");
    let mut rng = Rng::with_seed(seed);

    let spec = short_quarantine(json!({"machineBits": IDS.ilog2(), "spare": 2 * IDS_PER_POD}));
    let scene = Scene::on(own_cluster(3).await, "chaos", spec).await;
    let node = scene.cluster.add_node().await;
    let count = json!({"metadata": {"annotations": {"machineid.dev/count": IDS_PER_POD.to_string()}}});
    let workload = |name| scene.workload(name).with(count.clone());
    scene.apply(workload("exposed").on_node(node).deployment(4)).await.ok();
    scene.apply(workload("stable").stateful_set(2)).await.ok();
    eventually("the first pods", async || scene.report().tenures.len() == 6 * IDS_PER_POD as usize).await;
    scene.apply(workload("sheltered").deployment(SHELTERED)).await.ok();
    eventually("a full pool", async || scene.report().tenures.len() == IDS).await;

    let start = Instant::now();
    let lanes = faults::LANES.map(|lane| run_lane(&scene, lane, rng.fork(), start, duration));
    let injected = tokio::select! {
        injected = futures::future::join_all(lanes) => injected.concat(),
        () = churn(&scene, rng.fork()) => unreachable!(),
    };
    // A run in which hardly an id changed hands would prove nothing.
    tokio::select! {
        () = eventually("handovers", async || scene.report().gaps.len() >= IDS) => {}
        () = churn(&scene, rng.fork()) => unreachable!(),
    }

    scene.kubectl("delete deployments,statefulsets --all").await.ok();
    scene.pool_shows("every id to come back", |pool| pool.available == pool.capacity).await;
    let spare_ids_taken = faults::SPARE_IDS_TAKEN.load(Ordering::Relaxed);
    assert!(spare_ids_taken > 0 || duration < Duration::from_secs(300), "no pod took a spare id");
    let mut counts = BTreeMap::new();
    for fault in &injected {
        *counts.entry(fault).or_insert(0) += 1;
    }
    println!("chaos: {} faults: {counts:?}", injected.len());
    println!(
        "chaos: {}; {spare_ids_taken} spare ids taken in outages; all {IDS} ids came back",
        scene.report()
    );
}

/// Injects one lane's faults in turn: first in the order given, then shuffled.
async fn run_lane(scene: &Scene, lane: Lane, mut rng: Rng, start: Instant, duration: Duration) -> Vec<Fault> {
    let mut deck = lane.faults.to_vec();
    let mut injected = Vec::new();
    sleep(lane.head_start).await;
    loop {
        for &fault in &deck {
            println!("chaos: {:>4}s {fault:?}", start.elapsed().as_secs());
            fault.inject(scene, &mut rng).await;
            injected.push(fault);
            // Reading the journals takes ever longer, and the last reading covers all.
            if start.elapsed() < Duration::from_secs(300) {
                scene.report();
            }
            let rest = lane.rest.mul_f64(0.5 + rng.f64());
            if start.elapsed() + rest >= duration {
                sleep(duration.saturating_sub(start.elapsed())).await;
                return injected;
            }
            sleep(rest).await;
        }
        rng.shuffle(&mut deck);
    }
}

/// Deletes a pod that has an id about twice a second, one in twenty of them by force. It never returns.
async fn churn(scene: &Scene, mut rng: Rng) {
    loop {
        sleep(Duration::from_millis(rng.u64(200..800))).await;
        let holders =
            scene.pods.list(&ListParams::default().labels("machineid.dev/id,app!=exposed")).await.unwrap();
        let holders: Vec<_> =
            holders.iter().filter(|pod| pod.metadata.deletion_timestamp.is_none()).collect();
        // While the pool stalls, the remaining holders are what the faults could harm.
        if holders.len() < PODS as usize / 3 {
            continue;
        }
        let pod = holders[rng.usize(..holders.len())];
        let how =
            DeleteParams { grace_period_seconds: (rng.u8(..20) == 0).then_some(0), ..Default::default() };
        // It may have gone since the list.
        let _ = scene.pods.delete(&pod.name_any(), &how).await;
    }
}
