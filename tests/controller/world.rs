//! A control plane with the chart, and a ZooKeeper.

use std::path::PathBuf;

use kube::config::Kubeconfig;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::pool::Pool;
use crate::support::{ControlPlane, Installation, Operator, Proxy, ZooKeeper, eventually};

pub struct World {
    pub plane: ControlPlane,
    pub zookeeper: ZooKeeper,
    pub chart: Installation,
}

impl World {
    /// A world of the test's own, with no operator yet. It has no admission policies: these tests
    /// are about what the controller does by itself.
    pub async fn start() -> Self {
        let (plane, zookeeper) = tokio::join!(ControlPlane::start(), ZooKeeper::start());
        let chart = Installation::without_policies(&plane).await;
        Self { plane, zookeeper, chart }
    }

    /// The world, with an operator, of all tests that disturb only their own pool.
    pub async fn shared() -> &'static Self {
        static SHARED: OnceCell<(World, Operator)> = OnceCell::const_new();
        let start = async || {
            let world = Self::start().await;
            let operator =
                world.chart.operator(&world.zookeeper.connect()).set("session-timeout", "20s").start().await;
            world.chart.admitting().await;
            (world, operator)
        };
        &SHARED.get_or_init(start).await.0
    }

    pub async fn operator(&self) -> Operator {
        self.chart.start(&self.zookeeper.connect()).await
    }

    /// Applies a pool with short timings, no spare ids and `spec` on top, and does not wait for it.
    pub async fn apply(&self, name: &str, spec: Value) -> Pool {
        let mut whole = json!({"machineBits": 2, "spare": 0, "expireAfter": "5s", "quarantine": "5s", "reuseDelay": "1s"});
        json_patch::merge(&mut whole, &spec);
        Pool::create(self.plane.client().await, name, whole).await
    }

    /// Applies a pool and waits until it is ready.
    pub async fn pool(&self, name: &str, spec: Value) -> Pool {
        let pool = self.apply(name, spec).await;
        pool.until("Ready", "Ready").await;
        pool
    }

    /// A proxy to the API server, and the operator's kubeconfig by way of it.
    pub async fn api_proxy(&self) -> (Proxy, PathBuf) {
        let proxy = Proxy::start(self.plane.address()).await;
        let mut kubeconfig = Kubeconfig::read_from(self.chart.kubeconfig()).unwrap();
        kubeconfig.clusters[0].cluster.as_mut().unwrap().server =
            Some(format!("https://{}", proxy.address()));
        let path = self.chart.kubeconfig().with_file_name("proxied");
        std::fs::write(&path, json!(kubeconfig).to_string()).unwrap();
        (proxy, path)
    }
}

pub async fn activation_of(operator: &Operator) {
    eventually("the replica to be active", async || operator.is_active().await).await;
}
