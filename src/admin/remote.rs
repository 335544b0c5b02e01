//! Has an operator's pod answer, through `pods/exec`, so that Kubernetes RBAC decides who may ask.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{AttachParams, ListParams};
use kube::{Api, Client, ResourceExt};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt};

use super::AdminRequest;

const SELECTOR: &str = "app.kubernetes.io/name=machineid";
const CONTAINER: &str = "machineid";
const LARGEST_ANSWER: u64 = 256 << 20;

/// One running operator pod.
pub struct Remote {
    pods: Api<Pod>,
    namespace: String,
    name: String,
}

impl Remote {
    /// The hidden subcommand that answers a request.
    pub const SUBCOMMAND: &str = "answer";

    /// Finds an operator pod in `namespace`, or in the only namespace that has any.
    pub async fn find(client: Client, namespace: Option<&str>) -> Result<Self> {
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
    pub async fn answer(&self, request: &AdminRequest) -> Result<Value> {
        let pod = format!("{}/{}", self.namespace, self.name);
        let command = ["machineid", Self::SUBCOMMAND, &serde_json::to_string(request)?];
        let started =
            self.pods.exec(&self.name, command, &AttachParams::default().container(CONTAINER)).await;
        let mut process = started.with_context(|| {
            format!(
                "cannot run the command in pod {pod}, which takes pods/exec as in the Role machineid-admin"
            )
        })?;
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
