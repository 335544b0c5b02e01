//! The faults that the other tests rely on really happen.

#[path = "../support/mod.rs"]
pub mod support;

use machineid::zk::{Error, Op};
use support::{ControlPlane, Ensemble, Proxy, ZooKeeper, session};

#[tokio::test]
async fn a_swallowed_reply_hides_a_write_that_was_applied() {
    let chroot = ZooKeeper::shared().await;
    let proxy = Proxy::start(chroot.address).await;
    let behind = session(&chroot.connect_through(proxy.address())).await;
    proxy.swallow_reply_to("/lost");
    let result = behind.commit(&[Op::Create { path: "/lost".into(), data: Vec::new() }]).await;
    assert!(matches!(result, Err(Error::Unknown { .. })), "{result:?}");
    proxy.swallowed().await;
    assert!(chroot.session().await.stat("/lost").await.unwrap().is_some());
}

#[tokio::test]
async fn a_restore_and_a_wipe_lose_history() {
    let server = ZooKeeper::start().await;
    let names = async || server.session().await.children(&["/tree"]).await.unwrap().concat();
    server.session().await.ensure("/tree/old").await.unwrap();
    let backup = server.backup();
    server.session().await.ensure("/tree/new").await.unwrap();
    server.restore(&backup).await;
    assert_eq!(names().await, ["old"]);
    server.wipe().await;
    assert!(names().await.is_empty());
}

#[tokio::test]
async fn an_ensemble_elects_another_leader() {
    let ensemble = Ensemble::start().await;
    let first = ensemble.leader().await;
    ensemble.servers[first].kill();
    assert_ne!(ensemble.leader().await, first);
}

#[tokio::test]
async fn an_api_server_keeps_its_pods_over_a_restart() {
    let plane = ControlPlane::start().await;
    plane.kubectl(&["run", "one", "--image=none"]).await.ok();
    plane.restart_api_server().await;
    assert_eq!(plane.kubectl(&["get", "pods", "--output=name"]).await.ok().trim(), "pod/one");
}
