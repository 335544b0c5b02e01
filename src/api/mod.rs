//! The custom resource, and every name that the operator puts on a pod.

mod conditions;
mod count;
mod crd;
pub mod names;
pub mod slim_pod;
mod spec;
mod status;
mod timings;

pub use conditions::{ConditionType, Reason};
pub use count::{InvalidCount, count};
pub use crd::crd_yaml;
pub use spec::{Bits, IdRange, MachineIdNamespace, MachineIdNamespaceSpec, Variable};
pub use status::{MachineIdNamespaceStatus, QuarantinedId, Witness};
pub use timings::{InvalidDuration, Timings};
