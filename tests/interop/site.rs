//! Clusters with the operator, and their pools. The tests play the kubelet.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, ResourceExt};
use machineid::api::{MachineIdNamespace, MachineIdNamespaceStatus, names};
use machineid::lease::Millis;
use serde_json::{Value, json};
use tokio::sync::{Mutex, MutexGuard, OnceCell};

use crate::cosid::{Client, zookeeper};
use crate::support::{ControlPlane, Installation, Operator, eventually};

/// The pools' `expireAfter` and `quarantine`.
pub const EXPIRE_AFTER: Duration = Client::SAFE_GUARD;
/// Long enough for anything that expires to have expired, and for the operator to have seen it.
pub const PAST_EXPIRY: Duration = EXPIRE_AFTER.saturating_add(Duration::from_secs(3));

/// A control plane with the chart, and one replica on the shared ZooKeeper.
pub struct Site {
    pub plane: ControlPlane,
    pub operator: Operator,
    installation: Installation,
}

impl Site {
    async fn start() -> Self {
        let (plane, zookeeper) = tokio::join!(ControlPlane::start(), zookeeper());
        let installation = Installation::new(&plane).await;
        let operator = installation.start(&zookeeper.connect()).await;
        Self { plane, operator, installation }
    }

    /// The cluster that all tests share and none disturbs.
    pub async fn home() -> &'static Self {
        static SITE: OnceCell<Site> = OnceCell::const_new();
        SITE.get_or_init(Self::start).await
    }

    /// A second cluster, for one test at a time, which may stop it.
    pub async fn away() -> MutexGuard<'static, Self> {
        static SITE: OnceCell<Mutex<Site>> = OnceCell::const_new();
        let site = SITE.get_or_init(async || Mutex::new(Self::start().await)).await.lock().await;
        site.revive().await;
        site
    }

    /// Ends an outage, if there is one.
    pub async fn revive(&self) {
        self.plane.api_server.thaw();
        if self.operator.status().is_some() {
            self.operator.respawn();
        }
        self.installation.admitting().await;
    }

    /// Creates a pool with short delays and `spec`.
    pub async fn pool(&self, name: &str, spec: Value) -> Pool {
        let expiry = format!("{EXPIRE_AFTER:?}");
        let mut whole = json!({"expireAfter": expiry, "quarantine": expiry, "reuseDelay": "200ms"});
        json_patch::merge(&mut whole, &spec);
        let client = self.plane.client().await;
        let pool = Pool {
            name: name.into(),
            pools: Api::all(client.clone()),
            pods: Api::default_namespaced(client),
        };
        let object = MachineIdNamespace::new(name, serde_json::from_value(whole).unwrap());
        pool.pools.create(&PostParams::default(), &object).await.unwrap();
        pool
    }
}

/// One cluster's view of a pool.
pub struct Pool {
    pub name: String,
    pools: Api<MachineIdNamespace>,
    pods: Api<Pod>,
}

/// A pod that has its id.
pub struct Holder {
    pub pod: String,
    pub id: u32,
    pub not_before: Millis,
}

impl Pool {
    pub async fn change(&self, spec: Value) {
        let patch = Patch::Merge(json!({"spec": spec}));
        self.pools.patch(&self.name, &PatchParams::default(), &patch).await.unwrap();
    }

    /// Waits for a status that describes the current spec and passes `test`.
    pub async fn until(
        &self,
        what: &str,
        test: impl Fn(&MachineIdNamespaceStatus) -> bool,
    ) -> MachineIdNamespaceStatus {
        eventually(&format!("pool {}: {what}", self.name), async || {
            let pool = self.pools.get(&self.name).await.unwrap();
            let status = pool.status.unwrap_or_default();
            let current = status.observed_generation == pool.metadata.generation;
            if current && test(&status) { Ok(status) } else { Err(status) }
        })
        .await
    }

    /// Waits until the condition is true.
    pub async fn is(&self, kind: &str) {
        self.until(kind, |status| status.conditions.iter().any(|it| it.type_ == kind && it.status == "True"))
            .await;
    }

    /// Waits until the condition is false for `reason`, and gives its message.
    pub async fn is_not(&self, kind: &str, reason: &str) -> String {
        let message = |status: &MachineIdNamespaceStatus| {
            let condition = status.conditions.iter().find(|it| it.type_ == kind)?;
            (condition.status == "False" && condition.reason == reason).then(|| condition.message.clone())
        };
        message(&self.until(reason, |status| message(status).is_some()).await).unwrap()
    }

    /// Creates a pod that asks for an id, and gives its name.
    pub async fn ask(&self, suffix: impl std::fmt::Display) -> String {
        let name = format!("{}-{suffix}", self.name);
        let pod = json!({
            "metadata": {"name": name, "labels": {names::POOL_LABEL: self.name}},
            "spec": {"restartPolicy": "Never", "containers": [{"name": "app", "image": "app"}]},
        });
        self.pods.create(&PostParams::default(), &serde_json::from_value(pod).unwrap()).await.unwrap();
        name
    }

    /// What the pod holds now.
    pub async fn holder(&self, name: &str) -> Option<Holder> {
        let pod = self.pods.get(name).await.unwrap();
        let number = |key| Some(pod.annotations().get(key)?.parse::<i64>().unwrap());
        Some(Holder {
            pod: name.into(),
            id: number(names::ID)? as u32,
            not_before: number(names::NOT_BEFORE)?,
        })
    }

    pub async fn leased(&self, pod: &str) -> Holder {
        eventually(&format!("an id for {pod}"), async || self.holder(pod).await).await
    }

    /// Creates a pod and waits for its id.
    pub async fn lease(&self, suffix: impl std::fmt::Display) -> Holder {
        self.leased(&self.ask(suffix).await).await
    }

    /// Waits until the pod says that it has no id, for `reason`.
    pub async fn refused(&self, pod: &str, reason: &str) {
        eventually(&format!("{pod} to wait with {reason}"), async || {
            let conditions = self.pods.get(pod).await.unwrap().status.unwrap().conditions.unwrap_or_default();
            let waits =
                conditions.iter().any(|it| it.type_ == names::LEASED && it.reason.as_deref() == Some(reason));
            if waits { Ok(()) } else { Err(conditions) }
        })
        .await;
    }

    /// Binds the pod to a node, and reports as its kubelet that its container has exited.
    pub async fn end(&self, holder: &Holder, exit_code: i32) {
        let binding = json!({"metadata": {"name": holder.pod}, "target": {"kind": "Node", "name": "node"}});
        let _: Value = self
            .pods
            .create_subresource("binding", &holder.pod, &PostParams::default(), &binding)
            .await
            .unwrap();
        let terminated =
            json!({"exitCode": exit_code, "finishedAt": format!("{:.0}", jiff::Timestamp::now())});
        let container = json!({
            "name": "app", "image": "app", "imageID": "", "ready": false, "restartCount": 0,
            "state": {"terminated": terminated},
        });
        let phase = if exit_code == 0 { "Succeeded" } else { "Failed" };
        let patch = Patch::Merge(json!({"status": {"phase": phase, "containerStatuses": [container]}}));
        self.pods.patch_status(&holder.pod, &PatchParams::default(), &patch).await.unwrap();
    }
}
