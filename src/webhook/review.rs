//! Answers one AdmissionReview: gathers the pool and the namespace, and asks the mutation.

use std::collections::BTreeMap;
use std::time::Duration;

use json_patch::Patch;
use k8s_openapi::api::core::v1::{Namespace, PodTemplateSpec};
use kube::core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview, Operation};
use kube::core::{DynamicObject, ObjectMeta};
use kube::{Api, Client};
use serde::Deserialize;

use super::mutation::{self, Pod, Refusal};
use super::warnings;
use crate::api::MachineIdNamespace;
use crate::kubernetes::PoolCache;

/// Half of what the API server waits for the webhook, so that the user gets the reason.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
enum Denial {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("cannot read {what}; try again, and see the operator's log if this lasts: {source}")]
    Lookup { what: String, source: Box<kube::Error> },
    #[error("the API server did not show the webhook this pod's pool or namespace in time; try again")]
    Timeout,
}

/// A request body that is no review of a pod.
#[derive(Debug, thiserror::Error)]
pub enum Malformed {
    // serde's own message quotes the input, which may be megabytes long.
    #[error("expected an AdmissionReview of a pod, in JSON (line {}, column {})", .0.line(), .0.column())]
    Json(#[from] serde_json::Error),
    #[error("the AdmissionReview has no request with an object")]
    NoRequest,
}

/// Lets a review be parsed straight into the few fields of [`Pod`].
#[derive(Deserialize, kube::Resource)]
#[resource(inherit = k8s_openapi::api::core::v1::Pod)]
#[serde(transparent)]
struct ReviewedPod {
    #[serde(skip)]
    metadata: ObjectMeta,
    pod: Pod,
}

pub struct Reviewer {
    pub client: Client,
    pub pools: PoolCache,
}

impl Reviewer {
    /// The answer to `body`, and its `result` label in the metrics.
    pub async fn review(&self, body: &[u8]) -> Result<(AdmissionResponse, &'static str), Malformed> {
        let review: AdmissionReview<ReviewedPod> = serde_json::from_slice(body)?;
        let request: AdmissionRequest<_> = review.try_into().map_err(|_| Malformed::NoRequest)?;
        let response = AdmissionResponse::from(&request);
        if request.operation != Operation::Create {
            return Ok((response, "admitted"));
        }
        let pod = request.object.ok_or(Malformed::NoRequest)?.pod;
        let namespace = request.namespace.unwrap_or_default();

        let verdict = tokio::time::timeout(LOOKUP_TIMEOUT, self.admit(&pod, &namespace)).await;
        Ok(match verdict.unwrap_or(Err(Denial::Timeout)) {
            Ok(patch) if patch.is_empty() => (response, "admitted"),
            Ok(patch) => (response.with_patch(patch).expect("a JSON patch is JSON"), "admitted"),
            Err(Denial::Refused(reason)) => {
                tracing::debug!(namespace, %reason, "pod refused");
                (response.deny(reason), "refused")
            }
            Err(error) => {
                tracing::warn!(namespace, %error, "pod not admitted");
                (response.deny(error), "error")
            }
        })
    }

    /// The answer to a review of a workload or a hand-made pod. It only warns: a missing pool may be applied next.
    pub async fn review_workload(&self, body: &[u8]) -> Result<AdmissionResponse, Malformed> {
        let review: AdmissionReview<DynamicObject> = serde_json::from_slice(body)?;
        let request: AdmissionRequest<_> = review.try_into().map_err(|_| Malformed::NoRequest)?;
        let mut response = AdmissionResponse::from(&request);
        let Some(object) = request.object else { return Ok(response) };
        let spec = &object.data["spec"];
        let pod: PodTemplateSpec = match spec.pointer("/jobTemplate/spec/template").or(spec.get("template")) {
            Some(template) => PodTemplateSpec::deserialize(template)?,
            None => PodTemplateSpec { metadata: Some(object.metadata), spec: Option::deserialize(spec)? },
        };
        let mut warnings = warnings::of(&pod);
        if let Some(name) = warnings::pool(&pod)
            && self.pools.get_current(name).is_none()
            && let Err(Denial::Refused(reason)) = self.stored_pool(name).await
        {
            warnings.push(format!("no pod of this workload can be created yet: {reason}"));
        }
        response.warnings = Some(warnings);
        Ok(response)
    }

    async fn admit(&self, pod: &Pod, namespace: &str) -> Result<Patch, Denial> {
        let Some(name) = pod.pool() else { return Ok(Patch::default()) };
        if let Some(cached) = self.pools.get_current(name)
            && let Ok(patch) = self.admit_to(&cached, pod, namespace).await
        {
            return Ok(patch);
        }
        // Only the stored pool can refuse: it may have been created or changed a moment ago.
        self.admit_to(&self.stored_pool(name).await?, pod, namespace).await
    }

    async fn stored_pool(&self, name: &str) -> Result<MachineIdNamespace, Denial> {
        // Labels are validated only after admission, and this one becomes part of a URL.
        if !is_object_name(name) {
            return Err(Refusal::NoPool(name.chars().take(64).collect()).into());
        }
        let stored = Api::<MachineIdNamespace>::all(self.client.clone()).get_opt(name).await;
        Ok(stored.map_err(lookup_failed("pool", name))?.ok_or_else(|| Refusal::NoPool(name.into()))?)
    }

    async fn admit_to(&self, pool: &MachineIdNamespace, pod: &Pod, namespace: &str) -> Result<Patch, Denial> {
        let mut labels = BTreeMap::new();
        if mutation::selects_namespaces(pool) && is_object_name(namespace) {
            let found = Api::<Namespace>::all(self.client.clone()).get_metadata(namespace).await;
            labels =
                found.map_err(lookup_failed("namespace", namespace))?.metadata.labels.unwrap_or_default();
        }
        Ok(mutation::admit(pod, pool, &labels)?)
    }
}

fn lookup_failed(kind: &str, name: &str) -> impl FnOnce(kube::Error) -> Denial {
    move |source| Denial::Lookup { what: format!("the {kind} {name:?}"), source: source.into() }
}

fn is_object_name(text: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.len() <= 63 && text.starts_with(plain) && text.chars().all(|c| plain(c) || c == '-' || c == '.')
}
