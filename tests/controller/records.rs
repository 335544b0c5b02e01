//! Records that disagree with the pods, or cannot be read.

use machineid::api::names;
use machineid::clock;
use machineid::lease::{Dir, Key, StampedId};
use machineid::zk::Op;
use serde_json::json;

use crate::pool::Pool;
use crate::support::eventually;
use crate::world::World;

/// Replaces the lease on `id` with a node of the test's.
async fn replace(world: &World, pool: &Pool, id: u32, key: Key, stamp: i64) {
    let session = world.zookeeper.session().await;
    let ledger = pool.ledger(&session).await;
    let lease = Dir::Held.key(ledger.holders_of(id).next().unwrap().instance.clone());
    let create = Op::Create { path: ledger.layout().path(&key), data: StampedId { id, stamp }.encode() };
    session
        .commit(&[Op::Delete { path: ledger.layout().path(&lease), version: None }, create])
        .await
        .unwrap();
}

/// Creates nodes of a namespace that no pool uses yet.
async fn plant(world: &World, namespace: &str, nodes: &[(&str, &[u8])]) {
    let session = world.zookeeper.session().await;
    for (name, data) in nodes {
        let path = format!("/cosid/{namespace}/{name}");
        session.ensure(path.rsplit_once('/').unwrap().0).await.unwrap();
        session.commit(&[Op::Create { path, data: data.to_vec() }]).await.unwrap();
    }
}

async fn until_sole_holder(world: &World, pool: &Pool, id: u32, pod: &str) {
    let session = world.zookeeper.session().await;
    eventually("the pod's record alone", async || {
        let ledger = pool.ledger(&session).await;
        !ledger.is_contested(id)
            && ledger.holders_of(id).any(|lease| lease.record().is_some_and(|note| note.pod == pod))
    })
    .await;
}

#[tokio::test]
async fn a_live_pod_gets_its_record_back_from_the_released_ids() {
    let world = World::shared().await;
    let pool = world.pool("reverted", json!({"reuseDelay": "1m"})).await;
    let id = pool.launch("pod", "node").await;
    replace(world, &pool, id, Key::released(id), clock::now()).await;
    until_sole_holder(world, &pool, id, "pod").await;
    pool.assert_untouched(&[("pod", id)]).await;
}

#[tokio::test]
async fn a_pod_gives_way_to_a_live_client_that_has_its_id() {
    let world = World::shared().await;
    let pool = world.pool("rival", json!({"expireAfter": "40s"})).await;
    let id = pool.launch("pod", "node").await;
    replace(world, &pool, id, Dir::Held.key("10.0.0.7:8080"), clock::now()).await;
    assert!(pool.until_told("pod", "Conflict").await.contains("10.0.0.7:8080"));
    pool.event("pod", "Conflict").await;
    pool.event("rival", "Conflict").await;
    eventually("the deletion", async || pool.pods.get("pod").await.unwrap().metadata.deletion_timestamp)
        .await;

    pool.stop("pod").await;
    assert_eq!(pool.until_counts((0, 0, 3)).await.external, 1);
}

#[tokio::test]
async fn an_edited_id_frees_nothing_and_costs_only_the_edited_pod() {
    let pool = World::shared().await.pool("edited", json!({"machineBits": 1})).await;
    let (own, other) = (pool.launch("edited", "node").await, pool.launch("other", "node").await);
    pool.add("next").await;
    pool.edit(
        "edited",
        json!({"metadata": {"annotations": {names::ID: other.to_string(), names::IDS: null}}}),
    )
    .await;
    pool.until_told("edited", "Conflict").await;
    pool.keeps_waiting("next", 3).await;

    pool.stop("edited").await;
    assert_eq!(pool.id("next").await, own);
    pool.assert_untouched(&[("other", other)]).await;
}

#[tokio::test]
async fn a_malformed_node_is_reported_left_alone_and_costs_only_its_id() {
    let world = World::shared().await;
    let session = world.zookeeper.session().await;
    let nodes = [
        ("__counter", &[0, 0, 0, 3][..]),
        ("__revert/0", b"0|soon"),
        ("__revert/1", b"1|5"),
        ("__itc_idx/vm", b"\xff"),
    ];
    plant(world, "malformed", &nodes).await;
    let pool = world.pool("malformed", json!({"reuseDelay": "0s"})).await;
    let message = pool.until("Consistent", "MalformedNode").await;
    assert!(
        message.contains("/cosid/malformed/__revert/0") && message.contains("/cosid/malformed/__itc_idx/vm")
    );
    assert_eq!([pool.launch("a", "node").await, pool.launch("b", "node").await], [1, 3]);
    // Id 2 is in no node, but the unreadable lease may be its.
    pool.add("c").await;
    pool.keeps_waiting("c", 8).await;
    assert_eq!(session.get("/cosid/malformed/__revert/0").await.unwrap().unwrap().version, 0);

    session
        .commit(&[Op::Delete { path: "/cosid/malformed/__itc_idx/vm".into(), version: Some(0) }])
        .await
        .unwrap();
    assert_eq!(pool.id("c").await, 2);
}

#[tokio::test]
async fn a_malformed_counter_stops_its_pool_until_it_is_repaired() {
    let world = World::shared().await;
    let (session, path) = (world.zookeeper.session().await, "/cosid/counter/__counter".to_owned());
    plant(world, "counter", &[("__counter", b"2")]).await;
    let pool = world.apply("counter", json!({})).await;
    assert!(pool.until("Ready", "MalformedCounter").await.contains(&path));
    pool.add("pod").await;
    assert!(pool.until_told("pod", "PoolNotReady").await.contains("MalformedCounter"));

    session.commit(&[Op::Set { path, data: vec![0, 0, 0, 2], version: Some(0) }]).await.unwrap();
    assert_eq!(pool.id("pod").await, 2);
}

#[tokio::test]
async fn a_counter_that_goes_back_is_lost_history() {
    let world = World::shared().await;
    let pool = world.pool("rewound", json!({})).await;
    pool.launch("pod", "node").await;
    eventually("the witness", async || {
        pool.status().await.witness.is_some_and(|witness| witness.issued == 1)
    })
    .await;
    let session = world.zookeeper.session().await;
    session.commit(&[Op::Delete { path: "/cosid/rewound/__counter".into(), version: None }]).await.unwrap();
    pool.event("rewound", "HistoryLost").await;
    assert_eq!(pool.ledger(&session).await.issued(), Some(1));
}

#[tokio::test]
async fn a_post_dated_id_is_reported_and_holds_up_no_takeover() {
    let world = World::shared().await;
    let future = format!("0|{}", i64::MAX);
    plant(
        world,
        "postdated",
        &[("__counter", &[0, 0, 0, 2]), ("__revert/0", future.as_bytes()), ("__itc_idx/vm", b"1|1")],
    )
    .await;
    let pool = world.pool("postdated", json!({"machineBits": 1, "reclaimExpired": true})).await;
    pool.until("Consistent", "PostDated").await;
    assert_eq!(pool.launch("pod", "node").await, 1);
    pool.until_counts((1, 1, 0)).await;
}

#[tokio::test]
async fn the_placeholders_of_a_cluster_whose_node_is_malformed_stay() {
    let world = World::shared().await;
    let placeholder =
        [("__itc_idx/machineid-reserved-0", &b"0|1"[..]), ("__stable/machineid-reserved-0", b"")];
    plant(
        world,
        "stranger",
        &[&placeholder[..], &[("__counter", &[0, 0, 0, 1]), ("__cluster/other", b"{")]].concat(),
    )
    .await;
    let pool = world.pool("stranger", json!({"machineBits": 1, "reuseDelay": "0s"})).await;
    assert_eq!(pool.launch("pod", "node").await, 1);
    pool.add("next").await;
    pool.keeps_waiting("next", 3).await;
    assert!(pool.until("Consistent", "MalformedNode").await.contains("__cluster/other"));
}

#[tokio::test]
async fn a_client_that_never_renews_keeps_its_id_unless_the_pool_reclaims() {
    let world = World::shared().await;
    plant(world, "unguarded", &[("__counter", &[0, 0, 0, 1]), ("__itc_idx/vm", b"0|1")]).await;
    let pool = world.pool("unguarded", json!({"machineBits": 1})).await;
    assert_eq!(pool.launch("a", "node").await, 1);
    pool.add("b").await;
    pool.keeps_waiting("b", 9).await;
    pool.change(json!({"reclaimExpired": true})).await;
    assert_eq!(pool.id("b").await, 0);
}

#[tokio::test]
async fn an_id_outside_the_pool_moves_no_counter_and_fails_the_audit() {
    let world = World::shared().await;
    let session = world.zookeeper.session().await;
    let forged = json!({"metadata": {"annotations": {names::ID: i32::MAX.to_string()}}});
    let (narrow, wide) =
        (world.pool("forged", json!({})).await, world.pool("forged-wide", json!({"machineBits": 31})).await);
    for pool in [&narrow, &wide] {
        pool.launch("pod", "node").await;
        pool.edit("pod", forged.clone()).await;
    }
    assert!(narrow.until_told("pod", "NotAdmitted").await.contains("2147483647"));
    until_sole_holder(world, &wide, i32::MAX as u32, "pod").await;
    for pool in [&narrow, &wide] {
        assert_eq!(pool.launch("next", "node").await, 1);
        assert_eq!(pool.ledger(&session).await.issued(), Some(2));
    }

    assert!(narrow.until("Consistent", "AuditFailed").await.contains("forged/pod has id 2147483647"));
    narrow.stop("pod").await;
    narrow.until("Consistent", "Consistent").await;
}

#[tokio::test]
async fn the_audit_mends_what_the_active_replica_does_not_read_again() {
    let world = World::shared().await;
    let session = world.zookeeper.session().await;
    // With this `expireAfter` no renewal runs into the change. Other pools set the audit's pace.
    let pool = world.pool("audited", json!({"expireAfter": "24h"})).await;
    world.pool("audit-pace", json!({})).await;
    let id = pool.launch("pod", "node").await;
    let instance = eventually("the first renewal", async || {
        let ledger = pool.ledger(&session).await;
        let holder = ledger.holders_of(id).next()?;
        let is_settled = holder.record()?.node.is_some() && clock::now() - holder.stamp > 3000;
        is_settled.then(|| holder.instance.clone())
    })
    .await;
    let data = StampedId { id: 3, stamp: clock::now() }.encode();
    session
        .commit(&[Op::Set { path: format!("/cosid/audited/__itc_idx/{instance}"), data, version: None }])
        .await
        .unwrap();
    until_sole_holder(world, &pool, id, "pod").await;
}
