//! What the tests share: one installation, and short ways to make pools and pods.

use std::fmt::Debug;

use http::Method;
use machineid::api::names;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::support::{ControlPlane, Installation, Kubernetes, Operator, Port, eventually};

pub const POOLS: &str = "/apis/machineid.dev/v1alpha1/machineidnamespaces";
pub const PODS: &str = "/api/v1/namespaces/default/pods";

/// The chart, and a replica whose ZooKeeper never answers: admission must not need it, and no gate is lifted.
pub struct Shared {
    installation: Installation,
    pub operator: Operator,
    _no_zookeeper: Port,
}

impl Shared {
    /// The API server as the operator's service account sees it.
    pub async fn as_operator(&self) -> Server {
        Server::of(&Kubernetes::new(self.installation.kubeconfig())).await
    }
}

pub async fn shared() -> (&'static Shared, Server) {
    static SHARED: OnceCell<Shared> = OnceCell::const_new();
    let plane = ControlPlane::shared().await;
    let start = async || {
        let installation = Installation::new(plane).await;
        let port = Port::reserve();
        let operator = installation.start(&port.address().to_string()).await;
        Shared { installation, operator, _no_zookeeper: port }
    };
    (SHARED.get_or_init(start).await, Server::of(plane).await)
}

/// The stored object, or the API server's message.
pub type Answer = Result<Value, String>;

/// An API server, spoken to in plain JSON so that tests can send what the Rust types cannot hold.
pub struct Server(kube::Client);

impl Server {
    pub async fn of(kubernetes: &Kubernetes) -> Self {
        Self(kubernetes.client().await)
    }

    async fn send(&self, method: Method, path: &str, content_type: &str, body: String) -> Answer {
        let request = http::Request::builder().method(method).uri(path).header("content-type", content_type);
        self.0.request(request.body(body.into()).unwrap()).await.map_err(|error| match error {
            kube::Error::Api(status) => status.message,
            other => other.to_string(),
        })
    }

    pub async fn get(&self, path: &str) -> Answer {
        self.send(Method::GET, path, "application/json", String::new()).await
    }

    pub async fn delete(&self, path: &str) -> Answer {
        self.send(Method::DELETE, path, "application/json", String::new()).await
    }

    pub async fn create(&self, path: &str, object: &Value) -> Answer {
        self.send(Method::POST, path, "application/json", object.to_string()).await
    }

    pub async fn patch(&self, path: &str, changes: &Value) -> Answer {
        self.send(Method::PATCH, path, "application/merge-patch+json", changes.to_string()).await
    }

    /// What creating the object would give.
    pub async fn try_create(&self, path: &str, object: &Value) -> Answer {
        self.create(&format!("{path}?dryRun=All"), object).await
    }

    /// What the patch would give.
    pub async fn try_patch(&self, path: &str, changes: &Value) -> Answer {
        self.patch(&format!("{path}?dryRun=All"), changes).await
    }

    pub async fn add_pool(&self, name: &str, spec: Value) -> Value {
        self.create(POOLS, &pool(name, spec)).await.unwrap()
    }
}

pub fn pool(name: &str, spec: Value) -> Value {
    let kind = json!({"apiVersion": "machineid.dev/v1alpha1", "kind": "MachineIdNamespace"});
    let mut pool = with(kind, json!({"metadata": {"name": name}}));
    pool["spec"] = spec;
    pool
}

/// An entry of a pool's `env`.
pub fn slice(name: &str, offset: u8, width: u8) -> Value {
    json!({"name": name, "bits": {"offset": offset, "width": width}})
}

/// A pod that asks for no id.
pub fn plain_pod(name: &str) -> Value {
    json!({"metadata": {"name": name}, "spec": {"containers": [{"name": "app", "image": "app"}]}})
}

/// A pod that asks for an id of the pool of the same name.
pub fn pod(name: &str) -> Value {
    with(plain_pod(name), json!({"metadata": {"labels": {names::POOL_LABEL: name}}}))
}

/// The object after a merge patch.
pub fn with(mut object: Value, changes: Value) -> Value {
    json_patch::merge(&mut object, &changes);
    object
}

#[track_caller]
pub fn assert_refused(answer: Result<impl Debug, String>, reason: &str) {
    assert!(
        matches!(&answer, Err(message) if message.contains(reason)),
        "expected {reason:?}, got {answer:?}"
    );
}

/// The API server takes up each policy in its own time, so this waits for the refusal.
pub async fn assert_denied(reason: &str, attempt: impl AsyncFn() -> Answer) {
    eventually(&format!("the refusal {reason:?}"), async || match attempt().await {
        Err(message) if message.contains(reason) => Ok(()),
        other => Err(other),
    })
    .await;
}
