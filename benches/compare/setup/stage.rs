//! A durable control plane with the chart and the operator, and the work that is timed on it.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use futures::stream::{self, StreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::api::PartialObjectMeta;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use machineid::api::{MachineIdNamespace, names};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::Effort;
use crate::pod::{self, PODS};
use crate::support::{ControlPlane, Installation, Operator, ZooKeeper, eventually};

const CLIENTS: usize = 16;
/// With no change to any pod for this long, the operator has finished its conditions.
const QUIET: Duration = Duration::from_millis(700);
const PATIENCE: Duration = Duration::from_secs(900);

/// What a watch on all pods has seen. It runs for bare clients too, so that both bear its cost.
#[derive(Default)]
struct Seen {
    /// The pool and the id of each pod that has one.
    ids: HashMap<String, (String, String)>,
}

pub struct Stage {
    pub operator: Operator,
    pub installation: Installation,
    pub client: kube::Client,
    /// The connect string, with a chroot of the stage's own.
    pub zookeeper: String,
    seen: watch::Receiver<Seen>,
    _watch: JoinSet<()>,
    _plane: ControlPlane,
}

impl Stage {
    /// Starts the servers, and warms them with a few pods of each kind.
    pub async fn start(zookeeper: &ZooKeeper, effort: Effort) -> Self {
        let plane = ControlPlane::start_with(&["--unsafe-no-fsync=false"], &["--profiling=true"]).await;
        let installation = Installation::new(&plane).await;
        let zookeeper = format!("{}/stage-{:08x}", zookeeper.connect(), fastrand::u32(..));
        let operator = Self::replica(&installation, &zookeeper).await;
        let client = plane.client().await;
        let (sender, seen) = watch::channel(Seen::default());
        let _watch = JoinSet::from_iter([watch_pods(client.clone(), sender)]);
        let stage = Self { operator, installation, client, zookeeper, seen, _watch, _plane: plane };

        let pool = stage.pool("warm-up", json!({})).await;
        stage.lease(&[pool], effort.of(32)).await;
        stage.bare("warm-up-bare", effort.of(32)).await;
        stage
    }

    /// A replica with the chart's session timeout.
    pub async fn replica(installation: &Installation, zookeeper: &str) -> Operator {
        let operator = installation.operator(zookeeper).unset("session-timeout").start().await;
        installation.admitting().await;
        operator
    }

    /// Sends a request, and reads the answer without parsing it.
    pub async fn send(&self, method: &str, path: &str, content_type: &str, body: String) -> String {
        let request = http::Request::builder().method(method).uri(path).header("content-type", content_type);
        let answer = self.client.request_text(request.body(body.into()).unwrap()).await;
        answer.unwrap_or_else(|error| panic!("{method} {path}: {error}"))
    }

    pub async fn get(&self, path: &str) -> String {
        self.send("GET", path, "application/json", String::new()).await
    }

    /// Creates a pool, and waits until the operator has reported on it.
    pub async fn pool(&self, name: &str, spec: Value) -> String {
        let pools = Api::<MachineIdNamespace>::all(self.client.clone());
        let pool = MachineIdNamespace::new(name, serde_json::from_value(spec).unwrap());
        pools.create(&Default::default(), &pool).await.unwrap();
        eventually("the pool's status", async || pools.get(name).await.unwrap().status).await;
        name.to_owned()
    }

    pub async fn create(&self, name: &str, pool: &str) {
        self.send("POST", PODS, "application/json", pod::labelled(name, pool).to_string()).await;
    }

    /// Waits until the watch shows the pod's id, which is written together with the lifting of its gate.
    pub async fn leased(&self, name: &str) {
        let mut seen = self.seen.clone();
        let found = tokio::time::timeout(PATIENCE, seen.wait_for(|seen| seen.ids.contains_key(name))).await;
        found.unwrap_or_else(|_| panic!("{name} got no id")).unwrap();
    }

    /// Waits until no pod changes any more.
    pub async fn settle(&self) {
        let mut seen = self.seen.clone();
        let quiet = async { while tokio::time::timeout(QUIET, seen.changed()).await.is_ok() {} };
        tokio::time::timeout(PATIENCE, quiet).await.expect("pods keep changing");
    }

    /// Creates `count` pods, spread over `pools`, from 16 clients. Gives their names.
    pub async fn create_all(&self, pools: &[String], count: usize) -> Vec<String> {
        let pool = |number: usize| &pools[number % pools.len()];
        let names: Vec<_> = (0..count).map(|number| format!("{}-{number}", pool(number))).collect();
        let pods = stream::iter(names.iter().enumerate());
        pods.for_each_concurrent(CLIENTS, |(number, name)| self.create(name, pool(number))).await;
        names
    }

    /// The time from the first creation until all `count` pods have ids.
    pub async fn lease(&self, pools: &[String], count: usize) -> Duration {
        let start = Instant::now();
        let names = self.create_all(pools, count).await;
        for name in &names {
            self.leased(name).await;
        }
        let taken = start.elapsed();
        self.settle().await;
        let seen = self.seen.borrow();
        let ids: std::collections::HashSet<_> = names.iter().map(|name| &seen.ids[name]).collect();
        assert_eq!(ids.len(), count, "two pods have one id");
        taken
    }

    /// Creates a pod that is gated already, and lifts the gate as the operator would.
    pub async fn bare_pod(&self, name: &str) {
        self.send("POST", PODS, "application/json", pod::gated(name).to_string()).await;
        self.send(
            "PATCH",
            &format!("{PODS}/{name}"),
            "application/json-patch+json",
            pod::ungate().to_string(),
        )
        .await;
    }

    pub async fn bare_condition(&self, name: &str) {
        let (path, kind) = (format!("{PODS}/{name}/status"), "application/strategic-merge-patch+json");
        self.send("PATCH", &path, kind, pod::condition().to_string()).await;
    }

    /// The time in which 16 clients create `count` pods and make the operator's two patches to each.
    pub async fn bare(&self, prefix: &str, count: usize) -> Duration {
        let start = Instant::now();
        let work = async |number| {
            let name = format!("{prefix}-{number}");
            self.bare_pod(&name).await;
            self.bare_condition(&name).await;
        };
        stream::iter(0..count).for_each_concurrent(CLIENTS, work).await;
        let taken = start.elapsed();
        self.settle().await;
        taken
    }
}

async fn watch_pods(client: kube::Client, sender: watch::Sender<Seen>) {
    let pods = Api::<PartialObjectMeta<Pod>>::default_namespaced(client);
    let mut changes = watcher(pods, watcher::Config::default()).default_backoff().applied_objects().boxed();
    while let Some(change) = changes.next().await {
        let Ok(pod) = change else { continue };
        let id = [names::ID, pod::BARE_ID].iter().find_map(|key| pod.annotations().get(*key)).cloned();
        let pool = pod.labels().get(names::POOL_LABEL).cloned().unwrap_or_default();
        sender.send_modify(|seen| seen.ids.extend(id.map(|id| (pod.name_any(), (pool, id)))));
    }
}

/// A line of `/proc/PID/status` in MiB: `VmRSS` is the resident set, and `VmHWM` its peak.
pub fn memory(operator: &Operator, field: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", operator.pid())).unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
}
