//! The JSON patch between a pod and its admitted form.

use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, Patch, PatchOperation};
use serde_json::{Value, json};

use super::pod::{Container, Pod};

/// A general diff would rewrite every variable that has moved down, and the API server pays for each step.
pub fn between(mut before: Pod, mut after: Pod) -> Patch {
    let mut steps = Vec::new();
    let lists = [
        ("containers", &mut before.spec.containers, &mut after.spec.containers),
        ("initContainers", &mut before.spec.init_containers, &mut after.spec.init_containers),
    ];
    for (list, before, after) in lists {
        for (number, (before, after)) in before.iter_mut().zip(after).enumerate() {
            for (index, value) in take_new_variables(before, after).into_iter().enumerate() {
                let path =
                    PointerBuf::from_tokens(["spec", list, &number.to_string(), "env", &index.to_string()]);
                steps.push(PatchOperation::Add(AddOperation { path, value }));
            }
        }
    }
    steps.extend(json_patch::diff(&json!(before), &json!(after)).0);
    Patch(steps)
}

/// If variables were only put in front, returns those, and leaves none for the diff.
fn take_new_variables(before: &mut Container, after: &mut Container) -> Vec<Value> {
    let Some(own) = before.env.take_if(|own| after.env.as_ref().is_some_and(|all| all.ends_with(own))) else {
        return Vec::new();
    };
    let mut new = after.env.take().unwrap_or_default();
    new.truncate(new.len() - own.len());
    new
}
