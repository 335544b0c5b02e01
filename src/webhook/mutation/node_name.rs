//! A pod with `spec.nodeName` cannot have a gate, so it goes to its node through the scheduler.

use serde_json::{Value, json};

use super::pod::Spec;

/// Replaces `spec.nodeName` with a node affinity that only that node meets.
pub fn replace_with_affinity(spec: &mut Spec) {
    let node = std::mem::take(&mut spec.node_name);
    if node.is_empty() {
        return;
    }
    let only_this_node = json!({"key": "metadata.name", "operator": "In", "values": [node]});
    let node_affinity = spec.affinity.get_or_insert_default().node_affinity.get_or_insert_default();
    let terms = node_affinity.required.get_or_insert_default().node_selector_terms.get_or_insert_default();
    if terms.is_empty() {
        terms.push(Default::default());
    }
    // A node need meet only one term, so each gets the requirement.
    for term in terms {
        add_once(term.match_fields.get_or_insert_default(), only_this_node.clone());
    }
    // A kubelet ignores NoSchedule taints, and so a cordon. It does enforce NoExecute.
    add_once(spec.tolerations.get_or_insert_default(), json!({"operator": "Exists", "effect": "NoSchedule"}));
}

fn add_once(list: &mut Vec<Value>, item: Value) {
    if !list.contains(&item) {
        list.push(item);
    }
}
