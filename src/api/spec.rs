//! What an admin asks of a pool.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::id_annotation::{Bits, IdContent};
use super::names;
use super::status::MachineIdNamespaceStatus;

/// The names under which injectors add containers that make no ids.
const PROXIES_AND_AGENTS: [&str; 14] = [
    "istio-proxy",
    "istio-init",
    "istio-validation",
    "linkerd-proxy",
    "linkerd-init",
    "consul-dataplane",
    "kuma-sidecar",
    "envoy",
    "daprd",
    "vault-agent",
    "vault-agent-init",
    "cloud-sql-proxy",
    "otc-container",
    "fluent-bit",
];

/// A pool of machine ids.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "machineid.dev",
    version = "v1alpha1",
    kind = "MachineIdNamespace",
    shortname = "midns",
    shortname = "idpool",
    status = "MachineIdNamespaceStatus",
    doc = "A pool of machine ids."
)]
#[serde(rename_all = "camelCase", default)]
pub struct MachineIdNamespaceSpec {
    /// The width of an id. It may grow, never shrink.
    pub machine_bits: u8,
    /// The namespace in ZooKeeper. Defaults to the pool's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cosid_namespace: Option<String>,
    /// How long an unrenewed CosId lease is left alone.
    pub expire_after: String,
    /// How long an id rests when its holder's end is unproven.
    pub quarantine: String,
    /// The pause between one holder's end and the next one's start.
    pub reuse_delay: String,
    /// Ids kept for hand-configured machines.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reserved: Vec<IdRange>,
    /// The Kubernetes namespaces that may draw from the pool. Defaults to all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<LabelSelector>,
    /// Variables besides MACHINE_ID.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub env: Vec<Variable>,
    /// Containers that get no id. The default lists the common proxies and agents.
    pub skip_containers: Vec<String>,
    /// Whether a pod may take the id of a CosId client that has not renewed it for expireAfter.
    pub reclaim_expired: bool,
    /// Ids kept at hand for an outage of ZooKeeper. Defaults to a sixteenth of the pool, and at most 64.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spare: Option<u32>,
    /// The most ids that one Kubernetes namespace may hold. Defaults to no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_limit: Option<u32>,
}

impl Default for MachineIdNamespaceSpec {
    fn default() -> Self {
        Self {
            machine_bits: 10,
            cosid_namespace: None,
            expire_after: "5m".into(),
            quarantine: "5m".into(),
            reuse_delay: "5s".into(),
            reserved: Vec::new(),
            namespace_selector: None,
            env: Vec::new(),
            skip_containers: PROXIES_AND_AGENTS.map(String::from).into(),
            reclaim_expired: false,
            spare: None,
            namespace_limit: None,
        }
    }
}

impl MachineIdNamespaceSpec {
    /// The highest id of the pool.
    pub fn max_id(&self) -> u32 {
        (1 << self.machine_bits.min(31)) - 1
    }

    /// How many spare ids each cluster keeps.
    pub fn spare(&self) -> u32 {
        self.spare.unwrap_or(((self.max_id() + 1) / 16).min(64))
    }
}

impl MachineIdNamespace {
    /// The pool's namespace in ZooKeeper.
    pub fn cosid_namespace(&self) -> String {
        self.spec.cosid_namespace.clone().unwrap_or_else(|| self.name_any())
    }

    /// Whether the pool has the operator's finalizer.
    pub fn has_finalizer(&self) -> bool {
        self.finalizers().iter().any(|name| name == names::FINALIZER)
    }

    /// Whether the pool is being deleted.
    pub fn is_terminating(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }
}

/// The ids from one to another, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct IdRange {
    /// The first id.
    pub from: u32,
    /// The last id.
    pub to: u32,
}

impl IdRange {
    /// Every id in it.
    pub fn ids(self) -> std::ops::RangeInclusive<u32> {
        self.from..=self.to
    }
}

/// An environment variable that holds the id or a slice of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Variable {
    /// The variable's name.
    pub name: String,
    /// The slice. Defaults to the whole id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bits: Option<Bits>,
}

impl Variable {
    /// What it holds.
    pub fn content(&self) -> IdContent {
        self.bits.map_or(IdContent::First, IdContent::Slice)
    }
}
