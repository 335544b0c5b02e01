//! The few fields of a pod that are parsed at all. The rest is skipped as it arrives.
#![allow(missing_docs)]

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference, Time};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::names;

/// No label or annotation of the operator's is longer.
const LONGEST_VALUE: usize = 4096;

#[derive(Clone, Debug, Default, Deserialize, kube::Resource)]
#[resource(inherit = core::Pod)]
#[serde(from = "RawPod")]
pub struct SlimPod {
    /// Of the labels and annotations, it has only the operator's.
    pub metadata: ObjectMeta,
    pub spec: Spec,
    pub status: Status,
    /// The field managers that last wrote the phase, and those that wrote the containers' statuses.
    pub phase_managers: Vec<String>,
    pub container_managers: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Spec {
    pub node_name: Option<String>,
    pub priority: i32,
    pub scheduling_gates: Vec<core::PodSchedulingGate>,
    pub termination_grace_period_seconds: Option<i64>,
    pub containers: Vec<Container>,
    pub init_containers: Vec<Container>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Container {
    pub name: String,
    pub env: Vec<Variable>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Variable {
    pub value_from: Option<Box<VariableSource>>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct VariableSource {
    pub field_ref: Option<core::ObjectFieldSelector>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Status {
    pub phase: String,
    pub reason: Option<String>,
    pub conditions: Vec<core::PodCondition>,
    pub container_statuses: Vec<ContainerStatus>,
    pub init_container_statuses: Vec<ContainerStatus>,
    pub ephemeral_container_statuses: Vec<ContainerStatus>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ContainerStatus {
    pub state: State,
    pub last_state: State,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct State {
    pub running: Option<IgnoredAny>,
    pub terminated: Option<Terminated>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Terminated {
    pub finished_at: Option<Time>,
}

impl SlimPod {
    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.metadata.annotations.as_ref()?.get(name).map(String::as_str)
    }

    /// The pool that it names, or an empty name.
    pub fn pool(&self) -> &str {
        self.metadata
            .labels
            .as_ref()
            .and_then(|labels| labels.get(names::POOL_LABEL))
            .map_or("", String::as_str)
    }

    pub fn node(&self) -> Option<&str> {
        self.spec.node_name.as_deref().filter(|node| !node.is_empty())
    }

    /// The downward-API paths that its containers' variables refer to.
    pub fn field_paths(&self) -> impl Iterator<Item = &str> {
        self.spec.containers.iter().chain(&self.spec.init_containers).flat_map(Container::field_paths)
    }
}

impl Container {
    /// The downward-API paths that its variables refer to.
    pub fn field_paths(&self) -> impl Iterator<Item = &str> {
        self.env.iter().filter_map(|variable| {
            Some(variable.value_from.as_ref()?.field_ref.as_ref()?.field_path.as_str())
        })
    }
}

impl Status {
    /// The statuses of its containers of every kind.
    pub fn containers(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.container_statuses
            .iter()
            .chain(&self.init_container_statuses)
            .chain(&self.ephemeral_container_statuses)
    }
}

#[derive(Deserialize)]
struct RawPod {
    metadata: RawMetadata,
    #[serde(default)]
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct RawMetadata {
    name: Option<String>,
    namespace: Option<String>,
    uid: Option<String>,
    resource_version: Option<String>,
    creation_timestamp: Option<Time>,
    deletion_timestamp: Option<Time>,
    deletion_grace_period_seconds: Option<i64>,
    labels: Option<BTreeMap<String, String>>,
    annotations: Option<BTreeMap<String, String>>,
    owner_references: Option<Vec<OwnerReference>>,
    managed_fields: Vec<ManagedFields>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct ManagedFields {
    manager: String,
    fields_v1: PodFields,
}

#[derive(Default, Deserialize)]
struct PodFields {
    #[serde(rename = "f:status", default)]
    status: StatusFields,
}

#[derive(Default, Deserialize)]
struct StatusFields {
    #[serde(rename = "f:phase")]
    phase: Option<IgnoredAny>,
    #[serde(rename = "f:containerStatuses")]
    container_statuses: Option<IgnoredAny>,
}

impl From<RawPod> for SlimPod {
    fn from(RawPod { metadata, spec, status }: RawPod) -> Self {
        let managers_of = |field: fn(&StatusFields) -> bool| {
            let owning = metadata.managed_fields.iter().filter(|entry| field(&entry.fields_v1.status));
            owning.map(|entry| entry.manager.clone()).collect()
        };
        let phase_managers = managers_of(|fields| fields.phase.is_some());
        let container_managers = managers_of(|fields| fields.container_statuses.is_some());
        let only_ours = |mut map: BTreeMap<String, String>| {
            map.retain(|key, value| key.starts_with(names::PREFIX) && value.len() <= LONGEST_VALUE);
            map
        };
        let metadata = ObjectMeta {
            name: metadata.name,
            namespace: metadata.namespace,
            uid: metadata.uid,
            resource_version: metadata.resource_version,
            creation_timestamp: metadata.creation_timestamp,
            deletion_timestamp: metadata.deletion_timestamp,
            deletion_grace_period_seconds: metadata.deletion_grace_period_seconds,
            labels: metadata.labels.map(only_ours),
            annotations: metadata.annotations.map(only_ours),
            owner_references: metadata.owner_references,
            ..ObjectMeta::default()
        };
        Self { metadata, spec, status, phase_managers, container_managers }
    }
}
