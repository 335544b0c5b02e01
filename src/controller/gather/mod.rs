//! What is known of pods, nodes, StatefulSets and pools, and how it is read.

mod index;
mod nodes;
mod pod;
mod pools;
mod roster;
mod rules;
mod survey;
pub mod wire;

pub(crate) use index::{Index, Shelf};
pub use nodes::{Census, NodeLog, NodeReading, Scope};
pub use pod::{Life, Pod, Standpoint};
pub(crate) use pools::{Pools, has_finalizer, watch_pools};
pub use roster::{Entry, Roster};
pub use rules::Rules;
pub use survey::{SetName, SetReading};
pub(crate) use survey::{read_nodes, read_pod, read_set};
pub(crate) use wire::SlimPod;

/// How a watch waits after a failure. Pods wait with it, so it stays shorter than kube's default.
pub(crate) fn patience() -> kube::runtime::watcher::ExponentialBackoff {
    use std::time::Duration;
    let pauses = backon::ExponentialBuilder::new().with_min_delay(Duration::from_millis(200));
    pauses.with_max_delay(Duration::from_secs(3)).with_jitter().without_max_times().into()
}
