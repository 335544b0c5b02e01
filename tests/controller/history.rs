//! ZooKeeper is wiped, or restored from an older copy.

use machineid::clock;
use machineid::zk::{Op, Session};
use serde_json::json;

use crate::node::Node;
use crate::pool::Pool;
use crate::support::eventually;
use crate::world::World;

async fn until_witnessed(pool: &Pool, issued: i64) {
    eventually("the witness", async || {
        pool.status().await.witness.is_some_and(|witness| witness.issued == issued)
    })
    .await;
}

#[tokio::test]
async fn after_a_wipe_live_and_quarantined_pods_keep_their_ids() {
    let world = World::start().await;
    let _operator = world.operator().await;
    let pool = world.pool("wiped", json!({})).await;
    let node = Node::join(&pool.client, "silent").await;
    let live = [("a", pool.launch("a", "silent").await), ("b", pool.launch("b", "silent").await)];
    let ghost = pool.launch("ghost", "silent").await;
    pool.remove("ghost").await;
    pool.until_counts((2, 1, 1)).await;
    until_witnessed(&pool, 3).await;

    let before_the_wipe = clock::now();
    world.zookeeper.wipe().await;
    pool.add("newcomer").await;
    pool.event("wiped", "HistoryLost").await;
    assert!(pool.event("wiped", "Recovering").await.contains("lost history"));
    assert_eq!(pool.id("newcomer").await, 3);
    assert!(pool.not_before("newcomer").await >= before_the_wipe + 6000);

    // The ghost's node has yet to show that it has stopped it.
    pool.add("last").await;
    pool.keeps_waiting("last", 7).await;
    eventually("the reason", async || pool.until_told("last", "Recovering").await.contains("1 quarantined"))
        .await;
    eventually("the reason", async || pool.until("Consistent", "HistoryLost").await.contains("node silent"))
        .await;
    let _heartbeat = node.heartbeat();
    assert_eq!(pool.id("last").await, ghost);
    pool.event("wiped", "Recovered").await;
    pool.assert_untouched(&live).await;
}

#[tokio::test]
async fn after_a_restore_a_live_pod_beats_its_predecessor_s_record() {
    let world = World::start().await;
    let _operator = world.operator().await;
    let pool = world.pool("restored", json!({"machineBits": 3, "reserved": [{"from": 2, "to": 7}]})).await;
    let kept = pool.launch("kept", "node").await;
    let reused = pool.launch("predecessor", "node").await;
    // Otherwise the status from before the second pod could pass for that pod's release.
    pool.until_counts((2, 0, 0)).await;
    let backup = world.zookeeper.backup();

    pool.stop("predecessor").await;
    pool.until_counts((1, 0, 1)).await;
    assert_eq!(pool.launch("successor", "node").await, reused);
    pool.until_counts((2, 0, 0)).await;
    pool.change(json!({"machineBits": 4})).await;
    let later = pool.launch("later", "node").await;
    until_witnessed(&pool, 9).await;

    world.zookeeper.restore(&backup).await;
    pool.event("restored", "HistoryLost").await;
    assert_eq!(pool.launch("newcomer", "node").await, 9);
    pool.until_counts((4, 0, 6)).await;
    pool.until("Consistent", "Consistent").await;
    pool.assert_untouched(&[("kept", kept), ("successor", reused), ("later", later)]).await;
}

/// Every znode below `root`, parents first.
async fn dump(session: &Session, root: &str) -> Vec<(String, Vec<u8>)> {
    let mut nodes = vec![(root.to_owned(), Vec::new())];
    let mut next = 0;
    while let Some((parent, _)) = nodes.get(next).cloned() {
        for name in session.children(&[&parent]).await.unwrap().concat() {
            let path = format!("{parent}/{name}");
            let data = session.get(&path).await.unwrap().unwrap().data;
            nodes.push((path, data));
        }
        next += 1;
    }
    nodes
}

#[tokio::test]
async fn a_dump_that_is_written_back_is_lost_history_although_its_zxids_are_newer() {
    let world = World::shared().await;
    let session = world.zookeeper.session().await;
    let pool =
        world.pool("dumped", json!({"machineBits": 1, "expireAfter": "15s", "quarantine": "1h"})).await;
    let _silent = Node::join(&pool.client, "dumped").await;
    let kept = pool.launch("kept", "dumped").await;
    pool.launch("first", "dumped").await;
    pool.until_counts((2, 0, 0)).await;
    pool.stop("first").await;
    pool.until_counts((1, 0, 1)).await;
    let dumped = dump(&session, "/cosid/dumped").await;

    pool.launch("ghost", "dumped").await;
    pool.remove("ghost").await;
    pool.until_counts((1, 1, 0)).await;
    let deletes = dump(&session, "/cosid/dumped")
        .await
        .into_iter()
        .rev()
        .map(|(path, _)| Op::Delete { path, version: None });
    let creates = dumped.into_iter().map(|(path, data)| Op::Create { path, data });
    session.commit(&deletes.chain(creates).collect::<Vec<_>>()).await.unwrap();

    pool.add("next").await;
    pool.event("dumped", "HistoryLost").await;
    pool.until_told("next", "Recovering").await;
    pool.keeps_waiting("next", 2).await;
    pool.assert_untouched(&[("kept", kept)]).await;
}
