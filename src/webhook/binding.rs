//! A binding's labels and annotations overwrite its pod's, and schedulers such as Volcano copy the pod's
//! own into it. Taking the operator's out leaves the pod as it is, whether they were copied or forged.

use kube::core::DynamicObject;
use kube::core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview};
use serde_json::json;

use super::review::Malformed;
use crate::api::names;

/// The answer to a review of a binding.
pub fn review(body: &[u8]) -> Result<AdmissionResponse, Malformed> {
    let review: AdmissionReview<DynamicObject> = serde_json::from_slice(body)?;
    let request: AdmissionRequest<_> = review.try_into().map_err(|_| Malformed::NoRequest)?;
    let response = AdmissionResponse::from(&request);
    let Some(binding) = request.object else { return Ok(response) };
    let mut admitted = binding.clone();
    for entries in [&mut admitted.metadata.labels, &mut admitted.metadata.annotations].into_iter().flatten() {
        entries.retain(|key, _| !key.starts_with(names::PREFIX));
    }
    let patch = json_patch::diff(&json!(binding), &json!(admitted));
    Ok(response.with_patch(patch).expect("a JSON patch is JSON"))
}
