//! What is stored for `machineid exec`: its holders, and what they must know of a pool.

use serde::{Deserialize, Serialize};

use super::records::HolderRecord;
use crate::api::Variable;
use crate::clock::Millis;

/// What stands for the cluster and the namespace in the record of a process.
const NO_CLUSTER: &str = "exec";

/// The command behind a lease of `machineid exec`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ProcessRecord {
    /// Where it runs.
    pub host: Host,
    /// The program. Its arguments are left out, because they may hold secrets.
    pub command: String,
    /// The process id of `exec`.
    pub pid: u32,
    /// A random number that `exec` and all its descendants carry.
    pub mark: u64,
    /// Set if the command is ended within this span of the last renewal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expire_after: Option<Millis>,
}

/// A machine, and the part of it that a process can see.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Host {
    /// Its host name.
    pub name: String,
    /// A hash of what tells the machine from others, and outlasts a reboot. A container has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub machine: Option<String>,
    /// The kernel's boot id.
    pub boot: String,
    /// The inode of the PID namespace.
    pub pid_namespace: u64,
}

impl ProcessRecord {
    /// The holder record for ids that the process gets at `now`. To release 0.1.0 it looks like a
    /// running pod of another cluster, whose lease it never ends.
    pub fn holder_record(&self, now: Millis) -> HolderRecord {
        HolderRecord {
            cluster: NO_CLUSTER.into(),
            namespace: NO_CLUSTER.into(),
            pod: self.host.name.clone(),
            uid: format!("{:016x}", self.mark),
            since: Some(now),
            process: Some(Box::new(self.clone())),
            ..HolderRecord::default()
        }
    }

    /// The program and the process id, for people.
    pub fn name(&self) -> String {
        format!("{}[{}]", self.command, self.pid)
    }
}

/// The part of a cluster's record that is there for holders without access to Kubernetes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PublishedPool {
    /// The pool's name.
    pub name: String,
    /// Its `expireAfter`.
    pub expire_after: Millis,
    /// Its `reuseDelay`.
    pub reuse_delay: Millis,
    /// Its `reclaimExpired`.
    pub reclaim_expired: bool,
    /// Its `env`.
    pub env: Vec<Variable>,
    /// When the operator last found the znodes fit to hand out ids from; unset while they are not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub serving_at: Option<Millis>,
}
