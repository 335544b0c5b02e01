//! The CustomResourceDefinition: the schema of the Rust types, and the rules that refuse a bad spec.
//!
//! Every number is bounded by its Rust type, so whatever the API server stores can be read back.

use kube::CustomResourceExt;
use serde_json::{Value, json};

use super::MachineIdNamespace;
use super::names::{ID_VARIABLE, IDS_VARIABLE, NOT_BEFORE_VARIABLE};
use super::timings::{EXPIRE_AFTER, Field, GRAMMAR, QUARANTINE, REUSE_DELAY};

/// Each reserved id is a znode, and a lease to renew.
const MAX_RESERVED_IDS: u32 = 65_536;
/// Each spare id that is taken adds its pod's name to the pool's status.
const MAX_SPARE_IDS: i32 = 1024;

/// The CustomResourceDefinition as YAML.
pub fn crd_yaml() -> String {
    let mut crd = json!(MachineIdNamespace::crd());
    let version = json!({"additionalPrinterColumns": columns(), "schema": {"openAPIV3Schema": pool()}});
    json_patch::merge(&mut crd["spec"]["versions"][0], &version);
    serde_yaml::to_string(&crd).expect("JSON is YAML")
}

fn columns() -> Value {
    fn column(name: &str, kind: &str, path: &str, priority: u8) -> Value {
        json!({"name": name, "type": kind, "jsonPath": path, "priority": priority})
    }
    let ready = r#".status.conditions[?(@.type=="Ready")]"#;
    json!([
        column("Capacity", "integer", ".status.capacity", 0),
        column("Leased", "integer", ".status.leased", 0),
        column("Quarantined", "integer", ".status.quarantined", 1),
        column("External", "integer", ".status.external", 1),
        column("Available", "integer", ".status.available", 0),
        column("Spare", "integer", ".status.spare", 1),
        column("Waiting", "integer", ".status.waiting", 0),
        column("Ready", "string", &format!("{ready}.status"), 0),
        column("Reason", "string", &format!("{ready}.reason"), 1),
        column("Age", "date", ".metadata.creationTimestamp", 0),
    ])
}

fn rule(rule: &str, message: &str) -> Value {
    json!({"rule": rule, "message": message})
}

/// A rule that needs an object's other fields, and whose message is about the one at `path`.
fn rule_at(path: &str, rule: &str, message: &str) -> Value {
    json!({"fieldPath": path, "rule": rule, "message": message})
}

fn integer(minimum: i32, maximum: i32) -> Value {
    json!({"format": "int32", "minimum": minimum, "maximum": maximum})
}

fn pool() -> Value {
    let znode =
        |of| format!("(has({of}.spec.cosidNamespace) ? {of}.spec.cosidNamespace : {of}.metadata.name)");
    json!({
        "required": null,
        "properties": {"spec": spec()},
        "x-kubernetes-validations": [
            rule(
                "size(self.metadata.name) <= 63",
                "metadata.name must have at most 63 characters, because pods name the pool in a label",
            ),
            rule_at(
                ".spec.cosidNamespace",
                &format!("{} == {}", znode("self"), znode("oldSelf")),
                "is immutable, also where it defaults to the pool's name; create another pool",
            ),
            rule_at(
                ".spec.cosidNamespace",
                &format!("{} != 'slot'", znode("self")),
                "must not be slot, or default to it: CosId 5 keeps its leases in /cosid/slot",
            ),
            rule_at(
                ".spec.env",
                &slices_stay(),
                "while pods use the pool, a variable must keep its bits, or an old and a new pod could give the \
                 application the same values; only the top slice may grow. Add variables with new names, or stop all \
                 the pool's pods first",
            ),
        ],
    })
}

/// CEL: no variable changes its bits while the pool is in use. A slice cannot be removed either,
/// since it could come back with other bits.
fn slices_stay() -> String {
    let unused =
        ["leased", "quarantined", "waiting"].map(|count| format!("oldSelf.?status.?{count}.orValue(0) == 0"));
    let same_bits = "has(now.bits) && now.bits.offset == was.bits.offset && (now.bits.width == was.bits.width || \
         now.bits.width > was.bits.width && was.bits.offset + was.bits.width == oldSelf.spec.machineBits)";
    format!(
        "!has(oldSelf.spec.env) || {} || oldSelf.spec.env.all(was, has(was.bits) \
         ? has(self.spec.env) && self.spec.env.exists(now, now.name == was.name && {same_bits}) \
         : !has(self.spec.env) || !self.spec.env.exists(now, now.name == was.name && has(now.bits)))",
        unused.join(" && ")
    )
}

fn spec() -> Value {
    // CEL has neither shifts nor powers.
    let capacities: Vec<u64> = (0..32).map(|bits| 1 << bits).collect();
    let end = |of| format!("{of}.bits.offset + {of}.bits.width");
    let (v_end, w_end) = (end("v"), end("w"));
    let mut machine_bits = integer(1, 31);
    machine_bits["x-kubernetes-validations"] = json!([rule("self >= oldSelf", "may grow, but never shrink")]);
    json!({
        "default": {},
        "properties": {
            "machineBits": machine_bits,
            "cosidNamespace": {
                "maxLength": 253,
                "x-kubernetes-validations": [rule(
                    "self.matches('^[A-Za-z0-9_{][A-Za-z0-9_{}.:@-]*$')",
                    "must be one znode's name: letters, digits and _{}.:@-, \
                     starting with a letter, a digit, _ or {",
                )],
            },
            EXPIRE_AFTER.name: duration(EXPIRE_AFTER),
            QUARANTINE.name: duration(QUARANTINE),
            REUSE_DELAY.name: duration(REUSE_DELAY),
            "reserved": reserved(),
            "namespaceSelector": selector(),
            "env": env(),
            "spare": integer(0, MAX_SPARE_IDS),
            "namespaceLimit": integer(1, i32::MAX),
            "skipContainers": {"maxItems": 256, "items": {"maxLength": 63}},
        },
        "x-kubernetes-validations": [
            rule_at(
                ".reserved",
                &format!(
                    "!has(self.reserved) || self.machineBits < 1 || self.machineBits > 31 || \
                     self.reserved.all(r, r.to < {capacities:?}[self.machineBits])"
                ),
                "must lie inside the pool, whose highest id is 2^machineBits - 1",
            ),
            rule_at(
                ".env",
                &format!("!has(self.env) || self.env.all(v, !has(v.bits) || {v_end} <= self.machineBits)"),
                "a slice leaves the id's bits: offset + width must be at most machineBits",
            ),
            // No bit is left out if one slice starts at 0, and another goes on wherever one ends early.
            rule_at(
                ".env",
                &format!(
                    "!has(self.env) || !self.env.exists(v, has(v.bits)) || \
                     self.env.exists(v, has(v.bits) && v.bits.offset == 0) && \
                     self.env.all(v, !has(v.bits) || {v_end} >= self.machineBits || \
                     self.env.exists(w, has(w.bits) && w.bits.offset <= {v_end} && {v_end} < {w_end}))"
                ),
                "the slices must cover all of machineBits, or two ids would look the same to the application",
            ),
        ],
    })
}

fn duration(field: Field) -> Value {
    let value = "duration(self.replace(' ', ''))";
    let Field { min_seconds, max_hours, .. } = field;
    let check = format!(
        "self.matches('{GRAMMAR}') && {value} >= duration('{min_seconds}s') && {value} <= duration('{max_hours}h')"
    );
    json!({"maxLength": 32, "x-kubernetes-validations": [rule(&check, &field.requirement())]})
}

fn reserved() -> Value {
    json!({
        "maxItems": 128,
        "items": {
            "properties": {"from": integer(0, i32::MAX), "to": integer(0, i32::MAX)},
            "x-kubernetes-validations": [rule("self.from <= self.to", "from must not be above to")],
        },
        "x-kubernetes-validations": [
            rule(
                "self.all(a, a.from > a.to || self.exists_one(b, a.from <= b.to && b.from <= a.to))",
                "ranges must not overlap",
            ),
            rule(
                &format!("self.map(r, r.to - r.from + 1).sum() <= {MAX_RESERVED_IDS}"),
                &format!("must hold at most {MAX_RESERVED_IDS} ids in all"),
            ),
        ],
    })
}

fn selector() -> Value {
    json!({"properties": {"matchExpressions": {
        "maxItems": 64,
        "items": {
            "properties": {"operator": {"enum": ["In", "NotIn", "Exists", "DoesNotExist"]}},
            "x-kubernetes-validations": [rule(
                "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
                "In and NotIn need values; Exists and DoesNotExist take none",
            )],
        },
    }}})
}

fn env() -> Value {
    let built_in = [ID_VARIABLE, IDS_VARIABLE, NOT_BEFORE_VARIABLE];
    json!({
        "maxItems": 32,
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["name"],
        "items": {"properties": {
            "name": {
                "maxLength": 253,
                "x-kubernetes-validations": [
                    rule(
                        "self.matches('^[A-Za-z_][A-Za-z0-9_.-]*$')",
                        "must be letters, digits and _.-, starting with a letter or _",
                    ),
                    rule(
                        &format!("!(self in {built_in:?})"),
                        &format!("must not be one of {}: every pod gets those", built_in.join(", ")),
                    ),
                ],
            },
            "bits": {"properties": {"offset": integer(0, 30), "width": integer(1, 31)}},
        }},
    })
}
