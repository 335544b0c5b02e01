//! The znodes through which one cluster's replicas agree on who acts.

/// The paths of one cluster.
#[derive(Clone, Debug)]
pub struct Paths {
    root: String,
}

impl Paths {
    /// The paths of the cluster whose `kube-system` namespace has this UID.
    pub fn new(cluster: &str) -> Self {
        Self { root: format!("/machineid/{cluster}") }
    }

    /// The elector's parent node.
    pub fn election(&self) -> String {
        format!("{}/election", self.root)
    }

    /// The parent of the active replica's epoch node. Deleting that makes the replica step down.
    pub fn epochs(&self) -> String {
        format!("{}/epoch", self.root)
    }

    /// The node with the last heartbeat that the active replica wrote to its Kubernetes Lease.
    pub fn heartbeat(&self) -> String {
        format!("{}/heartbeat", self.root)
    }

    /// The parent of one ephemeral node for each candidate, named after its pod.
    pub fn replicas(&self) -> String {
        format!("{}/replicas", self.root)
    }
}
