//! Every label, annotation, gate, condition and variable name.

/// What every label, annotation, gate and condition of the operator starts with.
pub const PREFIX: &str = "machineid.dev/";
/// The label by which a pod asks for an id. Its value is the pool's name.
pub const POOL_LABEL: &str = "machineid.dev/namespace";
/// The annotation by which a pod asks for several ids for each container.
pub const COUNT: &str = "machineid.dev/count";
/// The annotation that names the only containers that get ids, separated by commas.
pub const CONTAINERS: &str = "machineid.dev/containers";
/// The most ids that one pod may ask for.
pub const MAX_COUNT: u32 = 256;
/// The scheduling gate that holds a pod until it has its ids.
pub const GATE: &str = "machineid.dev/lease";
/// A second gate on a pod whose ids are shared out among containers. Release 0.1.0 would leave their
/// variables empty, and it does not lift this gate.
pub const CONTAINERS_GATE: &str = "machineid.dev/container-ids";
/// The annotation and label with a pod's first id.
pub const ID: &str = "machineid.dev/id";
/// The annotation with all of a pod's ids, separated by commas.
pub const IDS: &str = "machineid.dev/ids";
/// The annotation with the time, in epoch milliseconds, from which the ids are the pod's.
pub const NOT_BEFORE: &str = "machineid.dev/not-before";
/// What every annotation with a slice of the id starts with.
pub const SLICE_PREFIX: &str = "machineid.dev/bits-";
/// The pod condition that tells whether the pod has its ids.
pub const LEASED: &str = "machineid.dev/Leased";
/// The finalizer that keeps a pool until this cluster's last lease has ended.
pub const FINALIZER: &str = "machineid.dev/leases";

/// The variable that holds [`ID`].
pub const ID_VARIABLE: &str = "MACHINE_ID";
/// The variable that holds [`IDS`].
pub const IDS_VARIABLE: &str = "MACHINE_IDS";
/// The variable that holds [`NOT_BEFORE`].
pub const NOT_BEFORE_VARIABLE: &str = "MACHINE_ID_NOT_BEFORE";

/// Whether an annotation is one of those that the operator writes on a pod, or looks like one.
pub fn is_written_by_operator(annotation: &str) -> bool {
    let is_or_extends = |name: &str| {
        annotation.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    };
    is_or_extends(ID)
        || is_or_extends(IDS)
        || annotation == NOT_BEFORE
        || annotation.starts_with(SLICE_PREFIX)
}

/// The downward-API path of an annotation.
pub fn field_path(annotation: &str) -> String {
    format!("metadata.annotations['{annotation}']")
}
