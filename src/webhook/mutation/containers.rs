//! Which containers get ids, and which of them may share some.

use std::collections::BTreeSet;

use super::pod::{Container, Pod};
use super::refusal::Refusal;
use crate::api::{MachineIdNamespaceSpec, names};

/// Who gets which share of a pod's ids.
pub struct Shares {
    /// For each of the pod's containers and then its init containers, the number of its share.
    pub of_container: Vec<Option<u32>>,
    /// How many shares there are; at least one.
    pub count: u32,
}

/// Containers that run side by side each get a share. A one-shot init container has ended before
/// any regular container starts, so it sees the first one's.
pub fn shares(pod: &Pod, pool: &MachineIdNamespaceSpec) -> Result<Shares, Refusal> {
    let listed = listed_containers(pod)?;
    let wants_ids = |container: &Container| match &listed {
        Some(names) => names.contains(&container.name),
        None => !pool.skip_containers.iter().any(|name| name.trim().eq_ignore_ascii_case(&container.name)),
    };
    let mut count = 0;
    let mut next_share = || {
        count += 1;
        count - 1
    };
    let mut of_container: Vec<Option<u32>> =
        pod.spec.containers.iter().map(|container| wants_ids(container).then(&mut next_share)).collect();
    let mut one_shot_share = of_container.iter().flatten().next().copied();
    for container in &pod.spec.init_containers {
        of_container.push(if !wants_ids(container) {
            None
        } else if container.is_sidecar() {
            Some(next_share())
        } else {
            Some(*one_shot_share.get_or_insert_with(&mut next_share))
        });
    }
    if count == 0 {
        return Err(Refusal::NoContainer);
    }
    Ok(Shares { of_container, count })
}

/// The names in the pod's annotation, if it has that.
fn listed_containers(pod: &Pod) -> Result<Option<BTreeSet<String>>, Refusal> {
    let Some(text) = pod.metadata.annotations.get(names::CONTAINERS) else { return Ok(None) };
    let names = text.split(|c: char| c == ',' || c.is_whitespace()).filter(|name| !name.is_empty());
    let listed: BTreeSet<String> = names.map(str::to_lowercase).collect();
    let known: BTreeSet<&String> =
        pod.spec.containers.iter().chain(&pod.spec.init_containers).map(|it| &it.name).collect();
    match listed.iter().find(|name| !known.contains(name)) {
        Some(unknown) => Err(Refusal::UnknownContainer {
            name: unknown.chars().take(64).collect(),
            known: crate::text::some_of(&Vec::from_iter(known)),
        }),
        None => Ok(Some(listed)),
    }
}
