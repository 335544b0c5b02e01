//! Clusters with the operator, and their pools. The tests play the kubelet.

use std::time::Duration;

use machineid::clock::Millis;
use serde_json::{Value, json};
use tokio::sync::{Mutex, MutexGuard, OnceCell};

use crate::cosid::{Client, zookeeper};
use crate::pool::Pool;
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
        let operator =
            installation.operator(&zookeeper.connect()).set("session-timeout", "10s").start().await;
        installation.admitting().await;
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
        let mut whole =
            json!({"spare": 0, "expireAfter": expiry, "quarantine": expiry, "reuseDelay": "200ms"});
        json_patch::merge(&mut whole, &spec);
        Pool::create(self.plane.client().await, name, whole).await
    }
}

/// A pod that has its id.
pub struct Holder {
    pub pod: String,
    pub id: u32,
    pub not_before: Millis,
}

impl Pool {
    /// Waits until `leased` and `external` are as given.
    pub async fn until_shares(&self, shares: (i64, i64)) {
        eventually(&format!("leased and external to be {shares:?}"), async || {
            let status = self.status().await;
            if (status.leased, status.external) == shares { Ok(()) } else { Err(status) }
        })
        .await;
    }

    /// Waits for a pod's id.
    pub async fn holder(&self, pod: &str) -> Holder {
        Holder { pod: pod.into(), id: self.id(pod).await, not_before: self.not_before(pod).await }
    }

    /// Creates a pod and waits for its id.
    pub async fn lease(&self, pod: &str) -> Holder {
        self.add(pod).await;
        self.holder(pod).await
    }

    /// Creates a pod and waits until it is told that no id is left.
    pub async fn overdraw(&self, pod: &str) {
        self.add(pod).await;
        self.until_told(pod, "PoolExhausted").await;
    }

    /// Runs the pod on a node until its container exits.
    pub async fn end(&self, holder: &Holder, exit_code: i32) {
        self.start(&holder.pod, "node").await;
        let terminated =
            json!({"exitCode": exit_code, "finishedAt": format!("{:.0}", jiff::Timestamp::now())});
        let phase = if exit_code == 0 { "Succeeded" } else { "Failed" };
        self.report(&holder.pod, phase, json!({"terminated": terminated})).await;
    }
}
