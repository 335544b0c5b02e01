//! A control plane with the chart and the operator.

use std::ops::Deref;
use std::time::{Duration, Instant};

use kube::Api;
use machineid::api::MachineIdNamespace;
use serde_json::{Value, json};

use super::link::Link;
use super::{Plane, Settings, Step, pod};
use crate::support::{Installation, Operator, Port, ZooKeeper, eventually};

/// The times from the first creation of some pods.
pub struct Starts {
    pub until_ids: Duration,
    pub until_conditions: Duration,
}

/// It derefs to its [`Plane`].
pub struct Stage {
    pub operator: Operator,
    pub installation: Installation,
    /// The connect string, with a chroot of the stage's own.
    pub zookeeper: String,
    zookeeper_link: Option<Link>,
    _webhook_link: Option<(Link, Port)>,
    plane: Plane,
}

impl Stage {
    /// Starts the servers, and warms them with a few pods.
    pub async fn start(zookeeper: &ZooKeeper, settings: Settings) -> Self {
        let plane = Plane::start(settings).await;
        let installation = Installation::new(&plane.servers).await;
        let zookeeper_link = match settings.zookeeper_delay {
            Some(delay) => Some(Link::to(zookeeper.address(), delay).await),
            None => None,
        };
        let address = zookeeper_link.as_ref().map_or(zookeeper.address(), |link| link.address);
        let zookeeper = format!("{address}/stage-{:08x}", fastrand::u32(..));

        let mut replica = installation.operator(&zookeeper).unset("session-timeout");
        let mut webhook_link = None;
        if let Some(delay) = settings.api_delay {
            let port = Port::reserve();
            let link = Link::to(port.address(), delay).await;
            replica = replica.kubeconfig(&plane.kubeconfig_of("machineid").await);
            replica = replica.set("webhook-address", port.address());
            replica = replica.set("webhook-url", format!("https://{}", link.address));
            webhook_link = Some((link, port));
        }
        let operator = replica.start().await;
        installation.admitting().await;

        let stage =
            Self { operator, installation, zookeeper, zookeeper_link, _webhook_link: webhook_link, plane };
        if !settings.without_controllers {
            stage.lease("warm-up-labelled", &[stage.pool("warm-up", json!({})).await], 32).await;
        }
        stage
    }

    /// Another replica, with the chart's session timeout.
    pub async fn replica(&self) -> Operator {
        let operator = self.installation.operator(&self.zookeeper).unset("session-timeout").start().await;
        self.installation.admitting().await;
        operator
    }

    /// Ends the link to ZooKeeper for good.
    pub fn cut_off_zookeeper(&mut self) {
        self.zookeeper_link.take().expect("the stage has a link to ZooKeeper");
    }

    pub fn pools(&self) -> Api<MachineIdNamespace> {
        Api::all(self.client.clone())
    }

    /// Creates a pool, and waits until the operator has reported on it.
    pub async fn pool(&self, name: &str, spec: Value) -> String {
        let pool = MachineIdNamespace::new(name, serde_json::from_value(spec).unwrap());
        self.pools().create(&Default::default(), &pool).await.unwrap();
        eventually("the pool's status", async || self.pools().get(name).await.unwrap().status).await;
        name.to_owned()
    }

    /// Creates a pool that is sound, and waits until it has stocked its spare ids.
    pub async fn stocked_pool(&self, name: &str, spec: Value) -> String {
        self.pool(name, spec).await;
        let is_stocked =
            |pool: MachineIdNamespace| pool.status.unwrap().spare == i64::from(pool.spec.spare());
        eventually("the spare ids", async || is_stocked(self.pools().get(name).await.unwrap())).await;
        name.to_owned()
    }

    /// The time from a pod's creation until it has its id. It returns once the pod has `last` too.
    pub async fn lease_one(&self, name: &str, pool: &str, last: Step) -> Duration {
        let (names, start) = ([name.to_owned()], Instant::now());
        self.create_all(&names, |_, name| pod::labelled(name, pool)).await;
        self.pods.until(last, &names).await;
        self.pods.until(Step::Id, &names).await - start
    }

    /// Creates `count` pods, spread over `pools`, and waits until they are bound and nothing changes any more.
    pub async fn lease(&self, prefix: &str, pools: &[String], count: usize) -> Starts {
        let (names, start) = (pod::names(prefix, count), Instant::now());
        self.create_all(&names, |number, name| pod::labelled(name, &pools[number % pools.len()])).await;
        let until_ids = self.pods.until(Step::Id, &names).await - start;
        let until_conditions = self.pods.until(Step::Condition, &names).await - start;
        self.pods.until(Step::Bound, &names).await;
        self.pods.settle().await;
        self.pods.assert_distinct_ids(&names);
        Starts { until_ids, until_conditions }
    }
}

impl Deref for Stage {
    type Target = Plane;
    fn deref(&self) -> &Plane {
        &self.plane
    }
}
