//! The custom resource, and every name that the operator puts on a pod.

mod conditions;
mod count;
mod crd;
mod id_annotation;
pub mod names;
pub mod slim_pod;
mod spec;
mod status;
mod timings;

pub use conditions::{ConditionType, Reason};
pub use count::{InvalidCount, count};
pub use crd::crd_yaml;
pub use id_annotation::{Bits, IdAnnotation, IdContent};
pub use spec::{IdRange, MachineIdNamespace, MachineIdNamespaceSpec, Variable};
pub use status::{
    AtRisk, MachineIdNamespaceStatus, PreviousStore, QuarantinedId, RememberedLease, SpareList, Witness,
    WitnessDetails,
};
pub use timings::{InvalidDuration, Timings};
