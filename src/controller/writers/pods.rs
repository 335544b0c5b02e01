//! Carries out pod operations.

use http::HeaderValue;
use http::header::ACCEPT;
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::core::{Request, request};
use kube::{Api, Client, Resource};
use serde_json::{Value, json};

use super::events::Events;
use crate::api::slim_pod::SlimPod;
use crate::api::{Reason, names};
use crate::clock;
use crate::kubernetes::{KubeError, call, read_pod};
use crate::model::condition::Condition;
use crate::model::grant::Grant;
use crate::model::observations::PodRead;
use crate::model::operation::{PodOperation, Verb};
use crate::model::work_queue::Ending;
use crate::text::timestamp;

const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";

/// A finished operation.
pub struct OperationResult {
    pub operation: PodOperation,
    pub ending: Ending,
    pub read: Option<PodRead>,
}

/// Makes the calls about one pool's pods.
#[derive(Clone)]
pub struct PodWriter {
    client: Client,
    events: Events,
}

impl PodWriter {
    pub fn new(client: Client, events: Events) -> Self {
        Self { client, events }
    }

    /// Makes the call, and logs its failure.
    pub async fn perform(&self, operation: PodOperation) -> OperationResult {
        let mut read = None;
        let result = match &operation.verb {
            Verb::Read => read_pod(self.client.clone(), &operation.pod).await.map(|found| read = Some(found)),
            Verb::Grant(grant) => self.grant(&operation, grant).await,
            Verb::SetCondition(condition) => self.set_condition(&operation, condition).await,
            Verb::Delete(condition) => self.delete(&operation, condition).await,
        };
        let ending = match result {
            Ok(()) => Ending::Succeeded,
            Err(error) if error.is_race() => Ending::LostRace,
            Err(error) => {
                error.log();
                Ending::Failed { cause: error.cause().to_owned() }
            }
        };
        OperationResult { ending, read, operation }
    }

    /// Sends a patch. Nobody reads the pod in the answer, so the API server need not encode it all.
    async fn send(&self, request: Result<http::Request<Vec<u8>>, request::Error>) -> kube::Result<()> {
        let mut request = request.map_err(kube::Error::BuildRequest)?;
        request.headers_mut().insert(ACCEPT, HeaderValue::from_static(METADATA_ONLY));
        self.client.request_text(request).await.map(drop)
    }

    async fn grant(&self, operation: &PodOperation, grant: &Grant) -> Result<(), KubeError> {
        let patch = Patch::Merge(grant_patch(operation, grant));
        let request = requests(operation).patch(&operation.pod.name, &patch_params(), &patch);
        call("lift the gate of", format!("pod {}", operation.pod), self.send(request)).await
    }

    async fn set_condition(&self, operation: &PodOperation, condition: &Condition) -> Result<(), KubeError> {
        let pod = &operation.pod;
        let mut patch = json!({"metadata": {"uid": pod.uid}, "status": {"conditions": [{
            "type": names::LEASED,
            "status": condition.status_text(),
            "reason": condition.reason.to_string(),
            "message": condition.message,
            "lastTransitionTime": timestamp(clock::now()),
        }]}});
        // A pod that has its ids keeps them, so that condition cannot go stale. Any other can.
        if !condition.status && !matches!(operation.verb, Verb::Delete(_)) {
            patch["metadata"]["resourceVersion"] = json!(operation.version);
        }
        let request = requests(operation).patch_subresource(
            "status",
            &pod.name,
            &patch_params(),
            &Patch::Strategic(patch),
        );
        call("write the condition of", format!("pod {pod}"), self.send(request)).await?;
        let is_routine = matches!(
            condition.reason,
            Reason::Leased | Reason::Released | Reason::WaitingForPredecessor | Reason::WaitingForOtherGates
        );
        if !is_routine {
            self.events.warn_pod(pod, condition.reason, &condition.message);
        }
        Ok(())
    }

    async fn delete(&self, operation: &PodOperation, condition: &Condition) -> Result<(), KubeError> {
        // Duplicates are being made, so the deletion does not depend on the explanation.
        if let Err(error) = self.set_condition(operation, condition).await {
            tracing::warn!("{error}");
        }
        let pod = &operation.pod;
        let only_this = Preconditions { uid: Some(pod.uid.to_string()), resource_version: None };
        let params = DeleteParams::default().preconditions(only_this);
        let pods = Api::<SlimPod>::namespaced(self.client.clone(), &pod.namespace);
        call("delete", format!("pod {pod}"), pods.delete(&pod.name, &params)).await.map(drop)
    }
}

fn requests(operation: &PodOperation) -> Request {
    Request::new(SlimPod::url_path(&(), Some(&operation.pod.namespace)))
}

pub(super) fn patch_params() -> PatchParams {
    PatchParams { field_manager: Some("machineid".into()), ..PatchParams::default() }
}

/// The ids and the lifted gate in one write. It holds only for the version that had the gate, so
/// a deposed replica's late patch fails as soon as its successor has written anything to the pod.
fn grant_patch(operation: &PodOperation, grant: &Grant) -> Value {
    let first = grant.ids().first().copied().unwrap_or_default();
    let gates: Vec<Value> = grant.other_gates.iter().map(|name| json!({"name": name})).collect();
    json!({
        "metadata": {
            "uid": operation.pod.uid,
            "resourceVersion": operation.version,
            "labels": {names::ID: first.to_string()},
            "annotations": grant.annotations(),
        },
        "spec": {"schedulingGates": gates},
    })
}
