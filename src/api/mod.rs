//! The custom resource, and every name that the operator puts on a pod.

pub mod names;
mod spec;
mod status;

pub use spec::{Bits, IdRange, MachineIdNamespace, MachineIdNamespaceSpec, Variable};
pub use status::{MachineIdNamespaceStatus, QuarantinedId, Recovery, Witness};
