//! An active replica that cannot do its work makes way.

use std::sync::Arc;

use machineid::controller::{Controller, Paths};
use machineid::kubernetes::PoolCache;
use machineid::kubernetes::cluster_uid;
use machineid::zk;
use parking_lot::Mutex;
use serde_json::{Value, json};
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

/// A log that makes the first task panic that writes a line with this text.
#[derive(Clone)]
struct Tripwire(Arc<Mutex<Option<&'static str>>>);

impl std::io::Write for Tripwire {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        let tripped = self.0.lock().take_if(|text| String::from_utf8_lossy(line).contains(*text));
        assert!(tripped.is_none(), "the test ends this task");
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// Runs a controller in this process, with a [`Tripwire`] for its log, until `test` has ended.
async fn with_controller(
    world: &World,
    panics_at: &'static str,
    test: impl AsyncFnOnce(watch::Receiver<Option<String>>),
) {
    let tripwire = Tripwire(Arc::new(Mutex::new(Some(panics_at))));
    let _log = tracing::subscriber::set_default(
        tracing_subscriber::fmt().with_writer(move || tripwire.clone()).finish(),
    );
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
    tokio::select! {
        ended = controller.run(CancellationToken::new()) => panic!("the controller ended: {ended:?}"),
        never = pools.run(client.clone()) => match never {},
        () = test(cause) => {}
    }
}

#[tokio::test]
async fn a_controller_whose_work_has_stopped_leaves_the_election_and_says_so() {
    let world = World::start().await;
    with_controller(&world, "this replica is active", async |cause| {
        assert!(eventually("the cause", async || cause.borrow().clone()).await.contains("panicked"));
    })
    .await;
    let election = Paths::new(&cluster_uid(&world.plane.client().await).await.unwrap()).election();
    assert_eq!(
        world.zookeeper.session().await.children(&[election]).await.unwrap().concat(),
        ["ActiveBreadCrumb"]
    );
}

#[tokio::test]
async fn one_pools_panic_stops_only_that_pool_and_only_for_a_moment() {
    let world = World::start().await;
    with_controller(&world, "id reserved", async |cause| {
        let fatal = world.apply("fatal", json!({"reserved": [{"from": 0, "to": 0}]})).await;
        fatal.until("Ready", "InternalError").await;
        world.pool("other", json!({})).await;
        fatal.until("Ready", "Ready").await;
        assert_eq!(*cause.borrow(), None);
    })
    .await;
}

#[tokio::test]
async fn an_active_whose_pod_watch_stays_broken_says_so_and_steps_down() {
    let world = World::start().await;
    let operator = world.operator().await;
    let pool = world.pool("blind", json!({})).await;
    let role = world.plane.kubectl(&["get", "clusterrole", "machineid", "-o=json"]).await.ok();
    let mut blind: Value = serde_json::from_str(&role).unwrap();
    blind["rules"].as_array_mut().unwrap().retain(|rule| rule["resources"] != json!(["pods"]));
    world.plane.apply(&blind.to_string()).await.ok();
    // A watch that is open goes on without its permission.
    world.plane.restart_api_server().await;

    pool.until("Ready", "PodWatchBroken").await;
    eventually("the step down", async || operator.log().contains("steps down: it cannot watch pods")).await;
}
