//! Why a pod is not admitted.

use crate::api::InvalidCount;
use crate::api::names::{CONTAINERS, COUNT, MAX_COUNT, POOL_LABEL};

/// The cause, and what to do. No advice sends a running workload to another pool, whose ids would
/// collide with those of its present pods.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error(
        "the label {POOL_LABEL} names the pool {0:?}, which does not exist; check the spelling against \
         `kubectl get midns`, or have that MachineIdNamespace created"
    )]
    NoPool(String),
    #[error("the pool {0:?} is being deleted and no longer served; have it created again once it is gone")]
    PoolDeleted(String),
    #[error(
        "the pool {pool:?} serves only namespaces that match {selector:?}; \
         label this pod's namespace, or change the pool's spec.namespaceSelector"
    )]
    NamespaceNotSelected { pool: String, selector: String },
    #[error("the spec.namespaceSelector of the pool {pool:?} is invalid; correct it: {cause}")]
    InvalidSelector { pool: String, cause: String },
    #[error(
        "a static pod gets no machine id, because its kubelet starts it without asking the API server; \
         run it as a DaemonSet, or remove the label {POOL_LABEL}"
    )]
    StaticPod,
    #[error(transparent)]
    InvalidCount(#[from] InvalidCount),
    #[error(
        "the pod asks for {wanted} ids, but {limit}; lower the annotation {COUNT}, which counts for each \
         container, or name only the containers that need ids in the annotation {CONTAINERS}"
    )]
    TooManyIds { wanted: u64, limit: Limit },
    #[error("the annotation {CONTAINERS} names {name:?}, which is no container of this pod; it has {known}")]
    UnknownContainer { name: String, known: String },
    #[error(
        "no container of this pod would get a machine id; name those that need one in the annotation \
         {CONTAINERS}, which overrides the pool's spec.skipContainers"
    )]
    NoContainer,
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

/// What keeps a pod from having as many ids as it asks for.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Limit {
    #[error("a pod may have {MAX_COUNT}")]
    Pod,
    #[error("the pool {pool:?} has {usable} that are not reserved")]
    Pool { pool: String, usable: u64 },
}
