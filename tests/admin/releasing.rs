//! `release`, beside a running active.

use std::process::Command;

use machineid::clock;
use machineid::controller::Paths;
use machineid::zk::Op;
use serde_json::json;

use crate::pool::Pool;
use crate::site::{Site, has_line, machineid};
use crate::support::{binary, eventually, run};

/// A pool whose only id, 1, is held by the pod `holder`, and wanted by the pod `next`.
async fn contended(name: &str) -> Pool {
    let pool =
        Site::shared().await.pool(name, json!({"machineBits": 1, "reserved": [{"from": 0, "to": 0}]})).await;
    pool.launch("holder", "silent").await;
    pool.add("next").await;
    pool
}

async fn quarantine(pool: &Pool) {
    pool.remove("holder").await;
    pool.until_counts((0, 1, 0)).await;
}

#[tokio::test]
async fn a_quarantined_id_is_freed_only_on_a_yes() {
    let (console, pool) = (Site::shared().await.console(), contended("stuck").await);
    console.refuses("release stuck 1 --yes", "stuck/holder, which is alive").await;
    console.refuses("release stuck 0 --yes", "reserved").await;
    console.refuses("release stuck 99 --yes", "nobody holds").await;
    quarantine(&pool).await;

    let plan = console.run("release stuck 1 --dry-run --yes").await.ok();
    assert!(has_line(&plan, &["Quarantined", "stuck/holder", "silent"]), "{plan}");
    console.refuses("release stuck 1", "pass --yes").await;
    let mut stale = machineid("answer");
    stale.arg(
        json!({"release": {"pool": "stuck", "target": {"id": 1}, "confirmed": "another plan"}}).to_string(),
    );
    assert!(run(console.prepare(stale), "").await.refused().contains("changed since they were shown"));
    let session = console.session().await;
    assert_eq!(pool.ledger(&session).await.holders_of(1).next().unwrap().record().unwrap().pod, "holder");

    let asked = clock::now();
    assert_eq!(console.run("release stuck 1 --yes").await.ok(), "Released id 1 of pool stuck.\n");
    assert_eq!(pool.id("next").await, 1);
    assert!(pool.not_before("next").await >= asked + 1000, "the reuse delay was skipped");
    console.run("check stuck").await.ok();
    let log: String = Site::shared().await.operators.iter().map(|operator| operator.log()).collect();
    assert_eq!(log.matches(r#"id released pool="stuck" id=1 pod=stuck/holder"#).count(), 1, "{log}");
}

#[tokio::test]
async fn a_terminal_is_asked() {
    let (console, pool) = (Site::shared().await.console(), contended("asked").await);
    quarantine(&pool).await;
    let answer = async |keys| {
        // `script` gives the command a terminal.
        let mut script = Command::new("script");
        script.args(["-qec", r#""$PROGRAM" release asked 1"#, "/dev/null"]).env("PROGRAM", binary());
        script.env("SHELL", "/bin/sh");
        run(console.prepare(script), keys).await
    };
    let declined = answer("\n").await;
    assert!(declined.code == Some(1) && declined.stdout.contains("nothing was released"), "{declined:?}");
    assert!(answer("y\n").await.ok().contains("Released id 1"));
    assert_eq!(pool.id("next").await, 1);
}

#[tokio::test]
async fn a_cluster_is_released_once_it_is_silent_and_has_no_replica() {
    let site = Site::shared().await;
    let spec = json!({"machineBits": 1, "expireAfter": "1h"});
    let (console, pool) = (site.console(), site.pool("shared", spec).await);
    assert_eq!(pool.launch("ours", "node").await, 0);
    console.add_cluster(&pool, "retired").await;
    pool.add("next").await;
    let (session, replica) =
        (console.session().await, format!("{}/operator-0", Paths::new("retired").replicas()));
    session.ensure(&replica).await.unwrap();

    let own = console.json("status").await.0["cluster"].as_str().unwrap().to_uppercase();
    console.refuses(&format!("release shared --cluster {own} --yes"), "is this cluster").await;
    console.refuses("release shared --cluster unknown --yes", "retired").await;
    console.refuses("release shared 1 --yes", "of cluster retired").await;
    let release = "release shared --cluster retired --yes";
    console.refuses(release, "within expireAfter").await;
    pool.change(json!({"expireAfter": "5s"})).await;
    eventually("its leases to age", async || console.run(release).await.refused().contains("(operator-0)"))
        .await;

    session.commit(&[Op::Delete { path: replica, version: None }]).await.unwrap();
    let (plan, code) = console.json(release).await;
    assert_eq!(
        (code, &plan["released"], &plan["leases"][0]["holder"]),
        (Some(0), &json!(true), &json!("far/away"))
    );
    assert_eq!(pool.id("next").await, 1);
    pool.assert_untouched(&[("ours", 0)]).await;
    assert!(!pool.ledger(&session).await.clusters().contains_key("retired"));
}

#[tokio::test]
async fn a_lost_nodes_quarantined_ids_are_freed_in_one_step() {
    let site = Site::shared().await;
    let (console, pool) =
        (site.console(), site.pool("lost-node", json!({"machineBits": 3, "spare": 1})).await);
    for (pod, node) in [("a", "lost"), ("b", "lost"), ("elsewhere", "other"), ("alive", "lost")] {
        pool.launch(pod, node).await;
    }
    for pod in ["a", "b", "elsewhere"] {
        pool.remove(pod).await;
    }
    pool.until_counts((1, 3, 4)).await;
    console.refuses("release lost-node --node mistyped --yes", r#"only for {"lost", "other"}"#).await;
    assert!(
        console
            .run("release lost-node --node lost --yes")
            .await
            .ok()
            .contains("node lost in pool lost-node (2)")
    );
    pool.until_counts((1, 1, 6)).await;

    pool.until_spare(1).await;
    let spare = pool.status().await.spares.unwrap().free[0];
    assert!(has_line(&console.run("leases lost-node").await.ok(), &[&spare.to_string(), "Spare"]));
    console.refuses(&format!("release lost-node {spare} --yes"), "spare list").await;
}
