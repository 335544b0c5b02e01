//! From a new pod to its ids.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;
use kube::ResourceExt;
use machineid::api::{IdRange, names};
use machineid::lease::ClusterRecord;
use machineid::model::request::Request;
use machineid::store::Store;
use serde_json::json;

use crate::pool::wanting;
use crate::support::{eventually, throughout};
use crate::world::World;

#[tokio::test]
async fn pods_get_distinct_ids_that_are_stable_leases() {
    let world = World::shared().await;
    let pool = world.pool("distinct", json!({"machineBits": 5})).await;
    let names: Vec<String> = (0..20).map(|number| format!("pod-{number}")).collect();
    join_all(names.iter().map(|name| pool.add(name))).await;
    let ids = join_all(names.iter().map(|name| pool.id(name))).await;
    assert_eq!(ids.iter().copied().collect::<BTreeSet<_>>(), (0..20).collect());

    assert_eq!(pool.until_told("pod-3", "Leased").await, format!("Holds id {} of pool distinct.", ids[3]));
    let pod = pool.pods.get("pod-3").await.unwrap();
    assert_eq!(pod.labels()[names::ID], ids[3].to_string());
    assert_eq!(pod.spec.as_ref().unwrap().scheduling_gates, None);
    let ledger = pool.ledger(&world.zookeeper.session().await).await;
    let lease = ledger.holders_of(ids[3]).next().unwrap();
    assert!(lease.stable);
    assert_eq!(Some(&lease.record().unwrap().uid), pod.uid().as_ref());
    assert_eq!(pool.until_counts((20, 0, 12)).await.capacity, 32);
}

#[tokio::test]
async fn other_gates_stay() {
    let pool = World::shared().await.pool("gates", json!({})).await;
    pool.add_with("pod", json!({"spec": {"schedulingGates": [{"name": "example.com/quota"}]}})).await;
    pool.id("pod").await;
    let gates = pool.pods.get("pod").await.unwrap().spec.unwrap().scheduling_gates;
    assert_eq!(json!(gates), json!([{"name": "example.com/quota"}]));
}

#[tokio::test]
async fn a_full_pool_says_so_and_serves_the_pod_when_it_grows() {
    let pool = World::shared().await.pool("full", json!({"machineBits": 1})).await;
    pool.add_with("both", wanting(2)).await;
    pool.id("both").await;
    pool.add("late").await;
    assert!(pool.until_told("late", "PoolExhausted").await.contains("no free id: 2 leased"));
    assert!(pool.event("late", "PoolExhausted").await.contains("no free id"));
    pool.until("Exhausted", "Exhausted").await;
    pool.event("full", "Exhausted").await;
    eventually("one waiting pod", async || pool.status().await.waiting == 1).await;

    pool.change(json!({"machineBits": 2})).await;
    assert_eq!(pool.id("late").await, 2);
    pool.until_told("late", "Leased").await;
}

#[tokio::test]
async fn a_pod_that_wants_many_gets_all_or_none_and_is_not_starved() {
    let pool = World::shared().await.pool("many", json!({})).await;
    for name in ["a", "b", "c"] {
        pool.add(name).await;
        pool.id(name).await;
    }
    pool.add_with("workers", wanting(3)).await;
    pool.add("single").await;
    assert!(pool.until_told("single", "PoolExhausted").await.contains("first in line, which wants 3"));
    pool.remove("a").await;
    pool.until_counts((2, 0, 2)).await;
    pool.keeps_waiting("single", 1).await;

    pool.remove("b").await;
    assert_eq!(pool.id("workers").await, 0);
    assert_eq!(pool.annotation("workers", names::IDS).await.unwrap(), "0,1,3");
    pool.remove("c").await;
    assert_eq!(pool.id("single").await, 2);
}

#[tokio::test]
async fn a_pod_gets_the_slices_it_was_admitted_with_and_only_ids_that_they_can_show() {
    let slices = |high| json!([{"name": "LOW", "bits": {"offset": 0, "width": 1}}, {"name": "HIGH", "bits": {"offset": 1, "width": high}}]);
    let pool = World::shared().await.pool("slices", json!({"env": slices(1)})).await;
    pool.add_with("three", wanting(3)).await;
    pool.launch("fourth", "node").await;
    pool.add("old").await;
    pool.until_told("old", "PoolExhausted").await;

    pool.change(json!({"machineBits": 3, "env": slices(2)})).await;
    pool.until_counts((4, 0, 4)).await;
    pool.add("new").await;
    assert_eq!(pool.id("new").await, 4);
    assert_eq!(pool.annotation("new", "machineid.dev/bits-1-2").await.unwrap(), "2");
    eventually("the reason", async || {
        pool.until_told("old", "PoolExhausted").await.contains("before the pool grew")
    })
    .await;

    pool.stop("fourth").await;
    assert_eq!(pool.id("old").await, 3);
    assert_eq!(pool.annotation("old", "machineid.dev/bits-0-1").await.unwrap(), "1");
    assert_eq!(pool.annotation("old", "machineid.dev/bits-1-1").await.unwrap(), "1");
}

#[tokio::test]
async fn leases_are_renewed_together_without_a_write_to_the_pods() {
    let world = World::shared().await;
    let pool = world.pool("rest", json!({"machineBits": 8})).await;
    pool.add_with("pod", wanting(200)).await;
    pool.until_told("pod", "Leased").await;
    let (version, session) =
        (pool.pods.get("pod").await.unwrap().resource_version(), world.zookeeper.session().await);
    let claimed = pool.not_before("pod").await;
    let renewed = async || {
        let ledger = pool.ledger(&session).await;
        let stamps: BTreeSet<_> = ledger.holders().map(|lease| lease.stamp).collect();
        stamps.len() == 1 && stamps.first().unwrap() > &(claimed + 2000)
    };
    eventually("a renewal of all", renewed).await;
    let unchanged = async || pool.pods.get("pod").await.unwrap().resource_version() == version;
    throughout(Duration::from_secs(1), "no write to the pod", unchanged).await;
}

#[tokio::test]
async fn a_pod_that_could_never_be_served_holds_up_nobody() {
    let world = World::shared().await;
    let member = ClusterRecord {
        machine_bits: 2,
        reserved: vec![IdRange { from: 0, to: 1 }],
        ..ClusterRecord::default()
    };
    let mut elsewhere = Store::new(world.zookeeper.session().await, "hopeless").unwrap();
    elsewhere
        .apply(&[Request::Register { cluster: "other".into(), record: member, issued: 0 }], 1)
        .await
        .unwrap();
    let pool = world.pool("hopeless", json!({})).await;
    pool.add_with("three", wanting(3)).await;
    assert!(pool.until_told("three", "PoolExhausted").await.contains("only 2"));
    assert_eq!(pool.launch("single", "node").await, 2);
}

#[tokio::test]
async fn an_id_that_was_just_given_up_is_used_last() {
    let pool = World::shared().await.pool("rotation", json!({})).await;
    let mut ids = Vec::new();
    for round in 0..6 {
        let name = format!("pod-{round}");
        ids.push(pool.launch(&name, "node").await);
        pool.until_counts((1, 0, 3)).await;
        pool.stop(&name).await;
        pool.until_counts((0, 0, 4)).await;
    }
    assert_eq!(ids, [0, 1, 2, 3, 0, 1]);
}
