//! `failover` and `election reset`.

use machineid::controller::Paths;
use machineid::kubernetes::cluster_uid;
use machineid::zk::Op;
use serde_json::json;

use crate::site::Site;
use crate::support::eventually;
use crate::world::activation_of;

#[tokio::test]
async fn failover_hands_over_and_back() {
    let site = Site::own().await;
    let (console, pool) = (site.console(), site.pool("handover", json!({})).await);
    let mut ids = vec![pool.launch("first", "node").await];
    for pod in ["second", "third"] {
        let before = eventually("a standby", async || {
            let (status, _) = console.json("status").await;
            (status["active"].is_string() && status["standbys"][0].is_string()).then_some(status)
        })
        .await;
        let (failover, code) = console.json("failover").await;
        assert_eq!(
            (failover.clone(), code),
            (json!({"from": before["active"], "to": before["standbys"][0]}), Some(0))
        );
        activation_of(site.operators.iter().find(|operator| failover["to"] == *operator.name).unwrap()).await;
        ids.push(pool.launch(pod, "node").await);
    }
    assert_eq!(ids, [0, 1, 2]);
}

#[tokio::test]
async fn failover_needs_a_standby_and_reset_an_empty_election() {
    let site = Site::shared().await;
    site.console().shows("status", &["Active:", "machineid-"]).await;
    site.console().refuses("election reset", "has candidates").await;

    // What a lone replica would have written. A real one would also work on the other tests' pools.
    let console = site.unattended("lonely").await;
    let (session, paths) =
        (console.session().await, Paths::new(&cluster_uid(&site.world.plane.client().await).await.unwrap()));
    console.refuses("failover", "no replica is active").await;
    let [lock, breadcrumb] =
        ["ActiveStandbyElectorLock", "ActiveBreadCrumb"].map(|name| format!("{}/{name}", paths.election()));
    let epoch = format!("{}/1", paths.epochs());
    for path in [&breadcrumb, &epoch] {
        session.ensure(path).await.unwrap();
    }
    session.commit(&[Op::Create { path: lock.clone(), data: "alone".into() }]).await.unwrap();
    console.refuses("failover", "alone is active and has no standby").await;
    console.refuses("election reset", "has candidates (alone)").await;
    assert!(session.get_all(&[&breadcrumb, &epoch]).await.unwrap().iter().all(Option::is_some));

    session.commit(&[Op::Delete { path: lock, version: None }]).await.unwrap();
    assert_eq!(console.run("election reset").await.ok(), format!("Deleted {}.\n", paths.election()));
    assert_eq!(session.stat(&paths.election()).await.unwrap(), None);
    assert!(console.run("election reset").await.ok().contains("does not exist"));
}
