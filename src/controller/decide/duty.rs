//! Which pools are served, and why the others are not.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::api::MachineIdNamespace;
use crate::controller::gather::{Rules, Standpoint, has_finalizer};

/// What the active replica does about a pool's name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Duty {
    /// Lease ids from the pool with this UID.
    Serve(String),
    /// Say why no id is leased.
    Explain(Standpoint),
}

/// The duty for each pool, and for each further name in `named_by_pods`.
pub fn duties(
    pools: &BTreeMap<String, Arc<MachineIdNamespace>>,
    named_by_pods: Vec<String>,
) -> BTreeMap<String, Duty> {
    // The finalizer marks the pool that has leases, even if another was created in the same second.
    let mut by_seniority: Vec<_> = pools.iter().collect();
    by_seniority.sort_by_key(|(_, pool)| (!has_finalizer(pool), pool.metadata.creation_timestamp.clone()));
    let mut owners = BTreeMap::new();
    let mut duties = BTreeMap::new();
    for (name, pool) in by_seniority {
        let namespace = pool.cosid_namespace();
        let owner = *owners.entry(namespace.clone()).or_insert(name);
        let duty = if owner != name {
            let message = format!(
                "Pool {owner} already uses cosidNamespace {namespace}. Use that pool, and delete this one."
            );
            Duty::Explain(Standpoint::no("DuplicateNamespace", message))
        } else if let Err(error) = Rules::of(pool) {
            Duty::Explain(Standpoint::no("InvalidSpec", error))
        } else {
            Duty::Serve(pool.metadata.uid.clone().unwrap_or_default())
        };
        duties.insert(name.clone(), duty);
    }
    for name in named_by_pods {
        let missing =
            || Duty::Explain(Standpoint::no("NotFound", "It does not exist; create it, or delete the pod."));
        duties.entry(name).or_insert_with(missing);
    }
    duties
}

/// What a waiting pod is told when its pool's Ready condition is `halt`.
pub fn not_ready(pool: &str, halt: &Standpoint) -> Standpoint {
    match halt.reason.as_str() {
        "Recovering" => halt.clone(),
        _ => Standpoint::no("PoolNotReady", format!("Pool {pool} is not ready. {}", halt.message)),
    }
}
