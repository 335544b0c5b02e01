//! A container's variables.

use serde_json::{Value, json};

use super::pod::Container;
use super::refusal::Refusal;
use crate::api::{IdAnnotation, IdContent, MachineIdNamespaceSpec, names};

/// Which of a pod's ids a container sees.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// It gets no variables. Its own references show the pod's first id, as the label does.
    None,
    /// Those of the pod, or of one numbered container.
    Ids { container: Option<u32> },
}

/// Puts the pool's variables first, so that the container's own can say `$(MACHINE_ID)`. Its own
/// references to an id are made to show its own id, and never another container's.
pub fn set(container: &mut Container, access: Access, pool: &MachineIdNamespaceSpec) -> Result<(), Refusal> {
    let number = match access {
        Access::None => None,
        Access::Ids { container } => container,
    };
    let provided = provided(number, pool);
    let had_env = container.env.is_some();
    let mut own = Vec::new();
    for mut entry in container.env.take().unwrap_or_default() {
        let variable = entry["name"].as_str().unwrap_or_default().to_owned();
        let is_provided = provided.iter().any(|provided| provided["name"] == variable);
        let path = entry["valueFrom"]["fieldRef"]["fieldPath"].as_str().unwrap_or_default().to_owned();
        match reference(&path, pool) {
            Reference::Other if is_provided && access != Access::None => {
                return Err(Refusal::OwnValue { container: container.name.clone(), variable });
            }
            Reference::Other => {}
            // Left by an earlier admission, of this pod or of the one that it is a copy of.
            _ if is_provided => continue,
            Reference::Unfillable => {
                return Err(Refusal::UnknownReference { container: container.name.clone(), variable, path });
            }
            Reference::NotBefore => {}
            Reference::Id(content) => {
                let annotation = IdAnnotation { content, container: number };
                entry["valueFrom"]["fieldRef"]["fieldPath"] =
                    names::field_path(&annotation.to_string()).into();
            }
        }
        own.push(entry);
    }
    container.env = match access {
        Access::None => had_env.then_some(own),
        Access::Ids { .. } => Some([provided, own].concat()),
    };
    Ok(())
}

/// The variables that the pool gives a container.
pub fn provided(container: Option<u32>, pool: &MachineIdNamespaceSpec) -> Vec<Value> {
    let variable = |name: &str, annotation: &str| {
        // With the API server's default spelled out, a second admission finds nothing to change.
        let field = json!({"apiVersion": "v1", "fieldPath": names::field_path(annotation)});
        json!({"name": name, "valueFrom": {"fieldRef": field}})
    };
    let of_id = |name: &str, content| variable(name, &IdAnnotation { content, container }.to_string());
    let built_in = [
        of_id(names::ID_VARIABLE, IdContent::First),
        of_id(names::IDS_VARIABLE, IdContent::All),
        variable(names::NOT_BEFORE_VARIABLE, names::NOT_BEFORE),
    ];
    built_in.into_iter().chain(pool.env.iter().map(|each| of_id(&each.name, each.content()))).collect()
}

/// What a downward-API path refers to.
enum Reference {
    Id(IdContent),
    NotBefore,
    /// It looks like the operator's, but would stay empty or zero.
    Unfillable,
    Other,
}

fn reference(path: &str, pool: &MachineIdNamespaceSpec) -> Reference {
    let Some((map, key)) = path.strip_suffix("']").and_then(|path| path.split_once("['")) else {
        return Reference::Other;
    };
    if map != "metadata.annotations" {
        return if key == names::ID { Reference::Id(IdContent::First) } else { Reference::Other };
    }
    match IdAnnotation::parse(key).map(|annotation| annotation.content) {
        // A slice that the pool no longer lists is still filled in, but it must be a slice of the id.
        Some(IdContent::Slice(bits))
            if bits.width == 0 || bits.offset.saturating_add(bits.width) > pool.machine_bits =>
        {
            Reference::Unfillable
        }
        Some(content) => Reference::Id(content),
        None if key == names::NOT_BEFORE => Reference::NotBefore,
        None if names::is_written_by_operator(key) => Reference::Unfillable,
        None => Reference::Other,
    }
}
