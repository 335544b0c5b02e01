//! Has an operator's pod answer, through `pods/exec` or as a [`viewer`]. Kubernetes RBAC decides who may ask.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{AttachParams, ListParams};
use kube::{Api, Client, ResourceExt};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt};

use super::{AdminRequest, viewer};

const SELECTOR: &str = "app.kubernetes.io/name=machineid";
const CONTAINER: &str = "machineid";
const LARGEST_ANSWER: u64 = 256 << 20;

/// The operator, as a workstation reaches it.
pub struct Remote {
    client: Client,
    namespace: Option<String>,
}

/// One running operator pod.
struct OperatorPod {
    pods: Api<Pod>,
    namespace: String,
    name: String,
}

impl Remote {
    /// The hidden subcommand that answers a request.
    pub const SUBCOMMAND: &str = "answer";

    /// The operator in `namespace`, or wherever it is.
    pub fn new(client: Client, namespace: Option<String>) -> Self {
        Self { client, namespace }
    }

    /// Meets `request`. Exec comes first, because it also reaches a replica that is not ready.
    pub async fn answer(&self, request: &AdminRequest) -> Result<Value> {
        let namespace = self.namespace.as_deref();
        let through_exec =
            async { OperatorPod::find(self.client.clone(), namespace).await?.answer(request).await };
        match through_exec.await {
            Err(error) if is_forbidden(&error) && request.is_read_only() => {
                viewer::ask(&self.client, namespace, request).await
            }
            Err(error) if is_forbidden(&error) => {
                Err(error.context("this command takes pods/exec, as in the Role machineid-admin"))
            }
            answer => answer,
        }
    }
}

impl OperatorPod {
    /// Finds an operator pod in `namespace`, or in the only namespace that has any.
    async fn find(client: Client, namespace: Option<&str>) -> Result<Self> {
        let (api, place) = match namespace {
            Some(namespace) => {
                (Api::<Pod>::namespaced(client.clone(), namespace), format!("namespace {namespace}"))
            }
            None => (Api::all(client.clone()), "any namespace".to_owned()),
        };
        let listed = api.list(&ListParams::default().labels(SELECTOR)).await;
        let pods = listed
            .with_context(|| format!("cannot look for the operator in {place} (-n names its namespace)"))?;
        let namespaces: BTreeSet<_> = pods.iter().filter_map(ResourceExt::namespace).collect();
        ensure!(namespaces.len() < 2, "pods labelled {SELECTOR} are in {namespaces:?}; choose with -n");
        let running = pods.iter().filter(|pod| is_running(pod));
        let Some(pod) = running.min_by_key(|pod| pod.metadata.deletion_timestamp.is_some()) else {
            bail!("no pod labelled {SELECTOR} runs in {place}; check --context and -n, or give --zookeeper");
        };
        let namespace = pod.namespace().unwrap_or_default();
        Ok(Self { pods: Api::namespaced(client, &namespace), namespace, name: pod.name_any() })
    }

    /// Meets `request` in the pod. It travels as an argument, so the API server's audit log shows it.
    async fn answer(&self, request: &AdminRequest) -> Result<Value> {
        let pod = format!("{}/{}", self.namespace, self.name);
        let command = ["machineid", Remote::SUBCOMMAND, &serde_json::to_string(request)?];
        let started =
            self.pods.exec(&self.name, command, &AttachParams::default().container(CONTAINER)).await;
        let mut process = started.with_context(|| format!("cannot run the command in pod {pod}"))?;
        let status = process.take_status().context("the exec stream has no status")?;
        let (stdout, stderr) = tokio::try_join!(read(process.stdout()), read(process.stderr()))?;
        let status = status.await.with_context(|| {
            format!("the connection to pod {pod} broke; the command may or may not have taken effect")
        })?;
        if status.status.as_deref() == Some("Success") {
            return serde_json::from_slice(&stdout)
                .with_context(|| format!("pod {pod} gave no valid answer"));
        }
        match String::from_utf8_lossy(&stderr).trim().strip_prefix("error: ") {
            Some(message) => bail!("{message}"),
            None => bail!("the command failed in pod {pod}: {}", status.message.unwrap_or_default()),
        }
    }
}

fn is_forbidden(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 403)
}

fn is_running(pod: &Pod) -> bool {
    let mut containers = pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
    containers.any(|container| {
        container.name == CONTAINER && container.state.as_ref().is_some_and(|state| state.running.is_some())
    })
}

async fn read(stream: Option<impl AsyncRead + Unpin>) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    stream.context("the exec stream has no output")?.take(LARGEST_ANSWER).read_to_end(&mut bytes).await?;
    ensure!(
        (bytes.len() as u64) < LARGEST_ANSWER,
        "the answer is over {} MiB; use kubectl exec",
        LARGEST_ANSWER >> 20
    );
    Ok(bytes)
}
