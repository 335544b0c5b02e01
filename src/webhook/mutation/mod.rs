//! What admission does to a pod, as a pure function of the pod, its pool and its namespace.

mod containers;
mod node_name;
mod patch;
mod pod;
mod refusal;
#[cfg(test)]
mod tests;
mod variables;

use std::collections::BTreeMap;

use json_patch::Patch;
use kube::ResourceExt;
use kube::core::{Selector, SelectorExt};
use serde_json::json;

pub use self::pod::Pod;
use self::refusal::Limit;
pub use self::refusal::Refusal;
use self::variables::Access;
use crate::api::{self, MachineIdNamespace, names};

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
    if pod.is_mirror() {
        return Err(Refusal::StaticPod);
    }
    let shares = containers::shares(pod, &pool.spec)?;
    let per_container = api::count(pod.metadata.annotations.get(names::COUNT).map(String::as_str))?;
    check_count(u64::from(per_container) * u64::from(shares.count), pool)?;

    let mut admitted = pod.clone();
    // Copied manifests and restored backups carry another pod's id.
    admitted.metadata.labels.remove(names::ID);
    admitted.metadata.annotations.retain(|key, _| !names::is_written_by_operator(key));
    if let Some(text) = admitted.metadata.annotations.get_mut(names::COUNT) {
        *text = per_container.to_string();
    }

    node_name::replace_with_affinity(&mut admitted.spec);

    let is_shared_out = shares.count > 1;
    let gates = admitted.spec.scheduling_gates.get_or_insert_default();
    for name in [names::GATE].into_iter().chain(is_shared_out.then_some(names::CONTAINERS_GATE)) {
        if !gates.iter().any(|gate| gate["name"] == name) {
            gates.push(json!({"name": name}));
        }
    }
    let all_containers = admitted.spec.containers.iter_mut().chain(&mut admitted.spec.init_containers);
    for (container, share) in all_containers.zip(shares.of_container) {
        let access =
            share.map_or(Access::None, |number| Access::Ids { container: is_shared_out.then_some(number) });
        variables::set(container, access, &pool.spec)?;
    }
    Ok(patch::between(pod.clone(), admitted))
}

fn selector(pool: &MachineIdNamespace) -> Result<Selector, Refusal> {
    Selector::try_from(pool.spec.namespace_selector.clone().unwrap_or_default())
        .map_err(|cause| Refusal::InvalidSelector { pool: pool.name_any(), cause: cause.to_string() })
}

fn check_access(
    pool: &MachineIdNamespace,
    namespace_labels: &BTreeMap<String, String>,
) -> Result<(), Refusal> {
    // With the finalizer, a deleted pool goes on serving: its workloads must be able to replace pods.
    if pool.is_terminating() && !pool.has_finalizer() {
        return Err(Refusal::PoolDeleted(pool.name_any()));
    }
    let selector = selector(pool)?;
    if !selector.matches(namespace_labels) {
        return Err(Refusal::NamespaceNotSelected { pool: pool.name_any(), selector: selector.to_string() });
    }
    Ok(())
}

fn check_count(wanted: u64, pool: &MachineIdNamespace) -> Result<(), Refusal> {
    let reserved = pool.spec.reserved.iter().map(|range| u64::from(range.to.saturating_sub(range.from)) + 1);
    let usable = (u64::from(pool.spec.max_id()) + 1).saturating_sub(reserved.sum());
    let limit = if wanted > usable {
        Limit::Pool { pool: pool.name_any(), usable }
    } else if wanted > names::MAX_COUNT.into() {
        Limit::Pod
    } else {
        return Ok(());
    };
    Err(Refusal::TooManyIds { wanted, limit })
}
