//! The calls about one pod.

use http::HeaderValue;
use http::header::ACCEPT;
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::core::{Request, request};
use kube::{Api, Client, Resource};
use serde_json::{Map, Value, json};

use super::Events;
use crate::api::names;
use crate::controller::decide::{Action, Deed, Grant, Reading};
use crate::controller::error::{KubeError, call};
use crate::controller::gather::{SlimPod, Standpoint, read_pod};
use crate::controller::words::{joined, moment};
use crate::lease::server_time;

const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";

/// A finished call.
pub struct Done {
    pub action: Action,
    pub succeeded: bool,
    pub reading: Option<Reading>,
}

/// Makes the calls about one pool's pods.
#[derive(Clone)]
pub struct PodWriter {
    pub client: Client,
    pub events: Events,
}

impl PodWriter {
    /// Makes the call, and logs its failure.
    pub async fn perform(&self, action: Action) -> Done {
        let (pod, started) = (&action.pod, server_time());
        let mut reading = None;
        let result = match &action.deed {
            Deed::Read => {
                read_pod(self.client.clone(), &pod.namespace, &pod.name, &pod.uid).await.map(|pod| {
                    reading = Some(Reading { started, finished: server_time(), pod });
                })
            }
            Deed::Grant(grant) => self.grant(&action, grant).await,
            Deed::Tell(standpoint) => self.tell(&action, standpoint).await,
            Deed::Evict(standpoint) => self.evict(&action, standpoint).await,
        };
        if let Some(error) = result.as_ref().err().filter(|error| !error.is_race()) {
            error.log();
            if matches!(action.deed, Deed::Grant(_)) {
                self.events.warn_pod(
                    pod,
                    "PatchFailed",
                    &format!("The id is leased, but the operator {error}"),
                );
            }
        }
        Done { succeeded: result.is_ok(), reading, action }
    }

    fn api(&self, action: &Action) -> Api<SlimPod> {
        Api::namespaced(self.client.clone(), &action.pod.namespace)
    }

    /// Sends a patch. Nobody reads the pod in the answer, so the API server need not encode it all.
    async fn send(&self, request: Result<http::Request<Vec<u8>>, request::Error>) -> kube::Result<()> {
        let mut request = request.map_err(kube::Error::BuildRequest)?;
        request.headers_mut().insert(ACCEPT, HeaderValue::from_static(METADATA_ONLY));
        self.client.request_text(request).await.map(drop)
    }

    async fn grant(&self, action: &Action, grant: &Grant) -> Result<(), KubeError> {
        let patch = Patch::Merge(grant_patch(action, grant));
        let request = requests(action).patch(&action.pod.name, &params(), &patch);
        call("lift the gate of", format!("pod {}", action.pod), self.send(request)).await
    }

    async fn tell(&self, action: &Action, standpoint: &Standpoint) -> Result<(), KubeError> {
        // A pod that has its ids keeps them, so that news cannot go stale. Any other can.
        let lasting = standpoint.holds || matches!(action.deed, Deed::Evict(_));
        let mut patch = json!({"metadata": {"uid": action.pod.uid}, "status": {"conditions": [{
            "type": names::LEASED,
            "status": if standpoint.holds { "True" } else { "False" },
            "reason": standpoint.reason,
            "message": standpoint.message,
            "lastTransitionTime": moment(server_time() / 1000 * 1000),
        }]}});
        if !lasting {
            patch["metadata"]["resourceVersion"] = json!(action.version);
        }
        let patch = Patch::Strategic(patch);
        let request = requests(action).patch_subresource("status", &action.pod.name, &params(), &patch);
        call("write the condition of", format!("pod {}", action.pod), self.send(request)).await?;
        if !standpoint.holds && !matches!(standpoint.reason.as_str(), "Released" | "WaitingForPredecessor") {
            self.events.warn_pod(&action.pod, &standpoint.reason, &standpoint.message);
        }
        Ok(())
    }

    async fn evict(&self, action: &Action, standpoint: &Standpoint) -> Result<(), KubeError> {
        // Duplicates are being made, so the deletion does not depend on the explanation.
        if let Err(error) = self.tell(action, standpoint).await {
            tracing::warn!("{error}");
        }
        let preconditions = Preconditions { uid: Some(action.pod.uid.to_string()), resource_version: None };
        let (api, params) = (self.api(action), DeleteParams::default().preconditions(preconditions));
        call("delete", format!("pod {}", action.pod), api.delete(&action.pod.name, &params)).await.map(drop)
    }
}

fn requests(action: &Action) -> Request {
    Request::new(SlimPod::url_path(&(), Some(&action.pod.namespace)))
}

pub(super) fn params() -> PatchParams {
    PatchParams { field_manager: Some("machineid".into()), ..PatchParams::default() }
}

/// The ids and the lifted gate in one write. It holds only for the version that had the gate, so
/// a deposed replica's late patch fails as soon as its successor has written anything to the pod.
fn grant_patch(action: &Action, grant: &Grant) -> Value {
    let first = grant.ids.first().copied().unwrap_or_default();
    let mut annotations = Map::new();
    let mut annotate = |name: &str, value: String| annotations.insert(name.to_owned(), value.into());
    annotate(names::ID, first.to_string());
    annotate(names::IDS, joined(&grant.ids, ","));
    annotate(names::NOT_BEFORE, grant.not_before.to_string());
    for bits in &grant.slices {
        annotate(&names::slice_annotation(*bits), bits.of(first).to_string());
    }
    let gates: Vec<Value> = grant.other_gates.iter().map(|name| json!({"name": name})).collect();
    json!({
        "metadata": {
            "uid": action.pod.uid,
            "resourceVersion": action.version,
            "labels": {names::ID: first.to_string()},
            "annotations": annotations,
        },
        "spec": {"schedulingGates": gates},
    })
}
