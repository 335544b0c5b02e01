//! An active replica that cannot do its work makes way.

use std::sync::atomic::{AtomicBool, Ordering};

use machineid::controller::{Controller, Paths};
use machineid::kubernetes::PoolCache;
use machineid::kubernetes::cluster_uid;
use machineid::zk;
use serde_json::json;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::support::eventually;
use crate::world::{World, activation_of};

#[tokio::test]
async fn an_active_that_is_cut_off_from_the_api_server_hands_over() {
    let world = World::start().await;
    let (api, kubeconfig) = world.api_proxy().await;
    let cut_off = world.chart.operator(&world.zookeeper.connect()).kubeconfig(&kubeconfig);
    let cut_off = cut_off.set("session-timeout", "20s").start().await;
    activation_of(&cut_off).await;
    let standby = world.operator().await;
    api.cut();
    activation_of(&standby).await;
    assert!(cut_off.log().contains("cannot reach the API server"));
}

/// A log that ends the first task that writes about a reserved id.
struct Tripwire;

impl std::io::Write for Tripwire {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        static TRIPPED: AtomicBool = AtomicBool::new(false);
        if String::from_utf8_lossy(line).contains("id reserved") && !TRIPPED.swap(true, Ordering::Relaxed) {
            panic!("the test ends this task");
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn a_controller_whose_work_has_stopped_leaves_the_election_and_says_so() {
    let world = World::start().await;
    let _log = tracing::subscriber::set_default(tracing_subscriber::fmt().with_writer(|| Tripwire).finish());
    let (client, (stuck, cause)) = (world.plane.client().await, watch::channel(None));
    let connector = zk::Settings::new(world.zookeeper.connect()).connector(Default::default()).unwrap();
    let pools = PoolCache::default();
    let controller = Controller {
        pools: pools.clone(),
        client: client.clone(),
        connector,
        name: "a".into(),
        namespace: "default".into(),
        metrics: Default::default(),
        stuck,
    };
    world.apply("fatal", json!({"reserved": [{"from": 0, "to": 0}]})).await;
    tokio::select! {
        ended = controller.run(CancellationToken::new()) => panic!("the controller ended: {ended:?}"),
        never = pools.run(client.clone()) => match never {},
        cause = eventually("the cause", async || cause.borrow().clone()) => assert!(cause.contains("pool fatal")),
    }
    let election = Paths::new(&cluster_uid(&client).await.unwrap()).election();
    assert_eq!(
        world.zookeeper.session().await.children(&[election]).await.unwrap().concat(),
        ["ActiveBreadCrumb"]
    );
}
