//! What admission does to a pod, as a pure function of the pod, its pool and its namespace.

mod pod;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use json_patch::Patch;
use kube::ResourceExt;
use kube::core::{Selector, SelectorExt};
use serde_json::{Value, json};

use crate::api::names::{self, POOL_LABEL};
use crate::api::{self, InvalidCount, MachineIdNamespace, MachineIdNamespaceSpec};
use pod::Container;
pub use pod::Pod;

/// Why a pod is not admitted.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error(
        "the label {POOL_LABEL} names the pool {0:?}, which does not exist; \
         create that MachineIdNamespace, or pick one from `kubectl get midns`"
    )]
    NoPool(String),
    #[error("the pool {0:?} is being deleted and admits no new pods; name another in the label {POOL_LABEL}")]
    PoolDeleted(String),
    #[error(
        "the pool {pool:?} serves only namespaces that match {selector:?}; \
         label this pod's namespace, or change the pool's spec.namespaceSelector"
    )]
    NamespaceNotSelected { pool: String, selector: String },
    #[error("the spec.namespaceSelector of the pool {pool:?} is invalid; correct it: {cause}")]
    InvalidSelector { pool: String, cause: String },
    #[error(
        "a pod with spec.nodeName cannot wait for its machine id; \
         remove spec.nodeName, and use a nodeSelector on kubernetes.io/hostname to choose the node"
    )]
    NodeName,
    #[error(transparent)]
    InvalidCount(#[from] InvalidCount),
    #[error(
        "the annotation {} asks for {count} ids, but the pool {pool:?} has {usable} that are not reserved; \
         lower the count, or raise the pool's spec.machineBits",
        names::COUNT
    )]
    CountAbovePool { pool: String, count: u32, usable: u64 },
    #[error(
        "container {container:?} gives {variable} a value of its own; remove it, since the operator sets it"
    )]
    OwnValue { container: String, variable: String },
    #[error(
        "in container {container:?}, {variable} refers to {path}, which this pool does not provide; \
         remove the variable, and list it in the pool's spec.env"
    )]
    UnknownReference { container: String, variable: String, path: String },
}

/// Whether [`admit`] looks at the namespace's labels for this pool.
pub fn selects_namespaces(pool: &MachineIdNamespace) -> bool {
    !selector(pool).is_ok_and(|selector| selector.selects_all())
}

/// The patch that makes `pod` wait for its ids and see them. It is empty for a pod that has had it.
pub fn admit(
    pod: &Pod,
    pool: &MachineIdNamespace,
    namespace_labels: &BTreeMap<String, String>,
) -> Result<Patch, Refusal> {
    check_access(pool, namespace_labels)?;
    if !pod.spec.node_name.is_empty() {
        return Err(Refusal::NodeName);
    }
    let mut admitted = pod.clone();

    // Copied manifests and restored backups carry another pod's id.
    admitted.metadata.labels.remove(names::ID);
    admitted.metadata.annotations.retain(|key, _| !holds_id(key));
    if let Some(text) = admitted.metadata.annotations.get_mut(names::COUNT) {
        *text = checked_count(text, pool)?.to_string();
    } else {
        checked_count("1", pool)?;
    }

    let gates = admitted.spec.scheduling_gates.get_or_insert_default();
    if !gates.iter().any(|gate| gate["name"] == names::GATE) {
        gates.push(json!({"name": names::GATE}));
    }
    for container in admitted.spec.init_containers.iter_mut().chain(&mut admitted.spec.containers) {
        set_variables(container, &pool.spec)?;
    }
    Ok(json_patch::diff(&json!(pod), &json!(admitted)))
}

fn selector(pool: &MachineIdNamespace) -> Result<Selector, Refusal> {
    Selector::try_from(pool.spec.namespace_selector.clone().unwrap_or_default())
        .map_err(|cause| Refusal::InvalidSelector { pool: pool.name_any(), cause: cause.to_string() })
}

fn check_access(
    pool: &MachineIdNamespace,
    namespace_labels: &BTreeMap<String, String>,
) -> Result<(), Refusal> {
    if pool.metadata.deletion_timestamp.is_some() {
        return Err(Refusal::PoolDeleted(pool.name_any()));
    }
    let selector = selector(pool)?;
    if !selector.matches(namespace_labels) {
        return Err(Refusal::NamespaceNotSelected { pool: pool.name_any(), selector: selector.to_string() });
    }
    Ok(())
}

fn checked_count(text: &str, pool: &MachineIdNamespace) -> Result<u32, Refusal> {
    let count = api::count(Some(text))?;
    let reserved = pool.spec.reserved.iter().map(|range| u64::from(range.to.saturating_sub(range.from)) + 1);
    let usable = (u64::from(pool.spec.max_id()) + 1).saturating_sub(reserved.sum());
    if u64::from(count) > usable {
        return Err(Refusal::CountAbovePool { pool: pool.name_any(), count, usable });
    }
    Ok(count)
}

fn holds_id(annotation: &str) -> bool {
    [names::ID, names::IDS, names::NOT_BEFORE].contains(&annotation)
        || annotation.starts_with(names::SLICE_PREFIX)
}

/// Puts the pool's variables first, so that the container's own can say `$(MACHINE_ID)`.
fn set_variables(container: &mut Container, pool: &MachineIdNamespaceSpec) -> Result<(), Refusal> {
    let provided = provided_variables(pool);
    let mut own = Vec::new();
    for entry in container.env.take().unwrap_or_default() {
        let variable = entry["name"].as_str().unwrap_or_default().to_owned();
        let is_provided = provided.iter().any(|provided| provided["name"] == variable);
        match id_reference(&entry) {
            // Left by an earlier admission, of this pod or of the one that it is a copy of.
            Some(_) if is_provided => {}
            None if is_provided => {
                return Err(Refusal::OwnValue { container: container.name.clone(), variable });
            }
            Some(path) if !can_fill(path, pool) => {
                let (container, path) = (container.name.clone(), path.into());
                return Err(Refusal::UnknownReference { container, variable, path });
            }
            _ => own.push(entry),
        }
    }
    container.env = Some([provided, own].concat());
    Ok(())
}

fn provided_variables(pool: &MachineIdNamespaceSpec) -> Vec<Value> {
    let reference = |name: &str, annotation: &str| {
        // With the API server's default spelled out, a second admission finds nothing to change.
        let field = json!({"apiVersion": "v1", "fieldPath": names::field_path(annotation)});
        json!({"name": name, "valueFrom": {"fieldRef": field}})
    };
    let built_in = [
        reference(names::ID_VARIABLE, names::ID),
        reference(names::IDS_VARIABLE, names::IDS),
        reference(names::NOT_BEFORE_VARIABLE, names::NOT_BEFORE),
    ];
    let of_pool = pool.env.iter().map(|variable| {
        reference(&variable.name, &variable.bits.map_or(names::ID.into(), names::slice_annotation))
    });
    built_in.into_iter().chain(of_pool).collect()
}

/// The downward-API path of a variable that refers to something that the operator writes.
fn id_reference(variable: &Value) -> Option<&str> {
    let path = variable["valueFrom"]["fieldRef"]["fieldPath"].as_str()?;
    let (map, key) = path.strip_suffix("']")?.split_once("['")?;
    match map {
        "metadata.annotations" => holds_id(key),
        _ => key == names::ID,
    }
    .then_some(path)
}

/// A slice that the pool no longer lists is still filled in, but it must be a slice of the id.
fn can_fill(path: &str, pool: &MachineIdNamespaceSpec) -> bool {
    match names::slice_of_field_path(path) {
        Some(bits) => bits.width > 0 && bits.offset.saturating_add(bits.width) <= pool.machine_bits,
        None => !path.contains(names::SLICE_PREFIX),
    }
}
