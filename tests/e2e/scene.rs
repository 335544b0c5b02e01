//! One test's namespace, pool and journals.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Pod, PodCondition};
use kube::Api;
use machineid::api::{MachineIdNamespace, MachineIdNamespaceStatus};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::journal::{Report, Tenure};
use crate::support::{Cluster, Output, eventually, throughout};
use crate::workload::Workload;

/// The pools' `reuseDelay`.
pub const REUSE_DELAY: Duration = Duration::from_secs(1);
/// A quarantine within which even a busy kubelet stops a pod, as the operator assumes.
pub const QUARANTINE: Duration = Duration::from_secs(10);

/// A cluster with the chart installed, for a test that disturbs the operator.
pub async fn own_cluster(zookeepers: u16) -> Arc<Cluster> {
    let cluster = Cluster::with_zookeepers(zookeepers).await;
    cluster.install(&["zookeeper.sessionTimeout=4s"]).await;
    Arc::new(cluster)
}

/// The spec of a pool with only the id 1, so that each pod needs its predecessor's.
pub fn one_id() -> Value {
    json!({"machineBits": 1, "reserved": [{"from": 0, "to": 0}]})
}

/// `spec` with a quarantine that ends during the test. Otherwise, an id that comes back had none.
pub fn short_quarantine(mut spec: Value) -> Value {
    spec["quarantine"] = json!(format!("{}s", QUARANTINE.as_secs()));
    spec
}

pub struct Scene {
    pub cluster: Arc<Cluster>,
    /// Of both the namespace and the pool.
    pub name: String,
    pub journal: PathBuf,
    pub pods: Api<Pod>,
    pub pools: Api<MachineIdNamespace>,
}

impl Scene {
    /// A scene on the cluster that the tests share.
    pub async fn new(name: &str, spec: Value) -> Self {
        static SHARED: OnceCell<Arc<Cluster>> = OnceCell::const_new();
        Self::on(SHARED.get_or_init(|| own_cluster(1)).await.clone(), name, spec).await
    }

    pub async fn on(cluster: Arc<Cluster>, name: &str, spec: Value) -> Self {
        let client = cluster.client().await;
        let (pods, pools) = (Api::namespaced(client.clone(), name), Api::all(client));
        let journal = cluster.folder().join("journals").join(name);
        std::fs::create_dir_all(&journal).unwrap();
        let scene = Self { cluster, name: name.into(), journal, pods, pools };

        let reuse_delay = format!("{}s", REUSE_DELAY.as_secs());
        let mut pool = json!({
            "apiVersion": "machineid.dev/v1alpha1",
            "kind": "MachineIdNamespace",
            "metadata": {"name": name},
            "spec": {"expireAfter": "5s", "quarantine": "1h", "reuseDelay": reuse_delay},
        });
        json_patch::merge(&mut pool["spec"], &spec);
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        scene.cluster.apply(&format!("{namespace}\n{pool}")).await.ok();
        scene.kubectl("wait --for=create serviceaccount/default --timeout=2m").await.ok();
        scene
    }

    pub fn workload(&self, name: &str) -> Workload {
        Workload::new(self, name)
    }

    /// Runs kubectl in the namespace. Spaces separate the arguments.
    pub async fn kubectl(&self, arguments: &str) -> Output {
        let arguments: Vec<_> = ["--namespace", &self.name].into_iter().chain(arguments.split(' ')).collect();
        self.cluster.kubectl(&arguments).await
    }

    pub async fn apply(&self, mut manifest: Value) -> Output {
        manifest["metadata"]["namespace"] = json!(self.name);
        self.cluster.apply(&manifest.to_string()).await
    }

    /// Creates a pod, and waits until it makes Snowflake ids.
    pub async fn start(&self, workload: Workload) -> Tenure {
        let pod = workload.pod();
        self.apply(pod.clone()).await.ok();
        self.running(pod["metadata"]["name"].as_str().unwrap()).await
    }

    /// Creates a pod, and waits until it is told that the pool is full.
    pub async fn enqueue(&self, name: &str) {
        self.apply(self.workload(name).pod()).await.ok();
        eventually(&format!("{name} to wait"), async || self.is_waiting(name).await).await;
    }

    async fn is_waiting(&self, name: &str) -> Result<(), Option<PodCondition>> {
        match condition(&self.pods.get(name).await.unwrap(), "machineid.dev/Leased") {
            Some(leased) if leased.reason.as_deref() == Some("PoolExhausted") => Ok(()),
            other => Err(other),
        }
    }

    pub async fn keeps_waiting(&self, name: &str, period: Duration) {
        throughout(period, &format!("{name} to wait"), async || self.is_waiting(name).await).await;
    }

    /// Waits until the pod that now has this name has made a Snowflake id.
    pub async fn running(&self, name: &str) -> Tenure {
        eventually(&format!("{name} to run"), async || {
            let pod = self.pods.get(name).await.ok()?;
            self.tenure(&format!("{name}.{}", pod.metadata.uid?))
        })
        .await
    }

    /// Waits until the pod has made more Snowflake ids, with the same machine id.
    pub async fn still_running(&self, holder: &Tenure) {
        let last = || self.tenure(&holder.pod).unwrap().last;
        let before = last();
        eventually(&format!("{} to go on", holder.pod), async || last() > before).await;
    }

    fn tenure(&self, journal: &str) -> Option<Tenure> {
        self.report().tenures.into_iter().find(|tenure| tenure.pod == journal)
    }

    /// What the containers have written so far, which must break no promise.
    pub fn report(&self) -> Report {
        let report = Report::read(&self.journal);
        report.assert_clean();
        report
    }

    /// Waits until `successor` runs with the id of `holder`, no sooner than `reuseDelay` after it.
    pub async fn hands_over(&self, holder: &Tenure, successor: &str) {
        let (next, holder) = (self.running(successor).await, self.tenure(&holder.pod).unwrap());
        assert_eq!(next.id, holder.id);
        assert!(Duration::from_millis(next.first - holder.last) >= REUSE_DELAY, "{holder:?}, then {next:?}");
    }

    /// Waits until the pod, as JSON, has `value` at `pointer`.
    pub async fn pod_shows(&self, name: &str, pointer: &str, value: &str) {
        eventually(&format!("{value} at {pointer} of {name}"), async || {
            let pod = json!(self.pods.get(name).await.unwrap());
            if pod.pointer(pointer).is_some_and(|found| found == value) {
                Ok(())
            } else {
                Err(pod["status"].clone())
            }
        })
        .await;
    }

    /// Waits until the pool's status passes `test`.
    pub async fn pool_shows(&self, what: &str, test: impl Fn(&MachineIdNamespaceStatus) -> bool) {
        eventually(what, async || match self.pools.get(&self.name).await.unwrap().status {
            Some(status) if test(&status) => Ok(()),
            other => Err(other),
        })
        .await;
    }

    /// Waits for an Event with `reason` about the pod or pool named `about`.
    pub async fn event(&self, about: &str, reason: &str) {
        let get =
            format!("get events -A -o name --field-selector involvedObject.name={about},reason={reason}");
        eventually(&format!("a {reason} Event on {about}"), async || {
            !self.kubectl(&get).await.ok().is_empty()
        })
        .await;
    }
}

impl Drop for Scene {
    fn drop(&mut self) {
        if Arc::strong_count(&self.cluster) == 1 {
            return;
        }
        if std::thread::panicking() {
            self.cluster.show();
        }
        // Pods that stayed would slow the other tests down.
        let delete = ["delete", "statefulsets,pods", "--all", "--wait=false", "--namespace", &self.name];
        Output::of(self.cluster.command("kubectl").args(delete), "");
    }
}

pub fn condition(pod: &Pod, kind: &str) -> Option<PodCondition> {
    pod.status.as_ref()?.conditions.as_ref()?.iter().find(|condition| condition.type_ == kind).cloned()
}

/// The runtime's id of the pod's first container.
pub fn container_id(pod: &Pod) -> Option<&str> {
    pod.status.as_ref()?.container_statuses.as_ref()?.first()?.container_id.as_deref()
}
