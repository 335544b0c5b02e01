//! Every label, annotation, gate, condition and variable name.

use super::Bits;

/// The label by which a pod asks for an id. Its value is the pool's name.
pub const POOL_LABEL: &str = "machineid.dev/namespace";
/// The annotation by which a pod asks for several ids.
pub const COUNT: &str = "machineid.dev/count";
/// The most ids that one pod may ask for.
pub const MAX_COUNT: u32 = 256;
/// The scheduling gate that holds a pod until it has its ids.
pub const GATE: &str = "machineid.dev/lease";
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

/// The annotation for a slice of the id. The name spells out the slice, so a pod's own variables
/// say what it must be given, whatever has happened to the pool's `env` since its admission.
pub fn slice_annotation(bits: Bits) -> String {
    format!("{SLICE_PREFIX}{}-{}", bits.offset, bits.width)
}

/// The downward-API path of an annotation.
pub fn field_path(annotation: &str) -> String {
    format!("metadata.annotations['{annotation}']")
}

/// The slice that a downward-API path refers to, if it refers to one.
pub fn slice_of_field_path(path: &str) -> Option<Bits> {
    let annotation = path.strip_prefix("metadata.annotations['")?.strip_suffix("']")?;
    let (offset, width) = annotation.strip_prefix(SLICE_PREFIX)?.split_once('-')?;
    let bits = Bits { offset: offset.parse().ok()?, width: width.parse().ok()? };
    (slice_annotation(bits) == annotation).then_some(bits)
}
