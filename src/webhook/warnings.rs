//! Likely mistakes in a pod, or in a workload's pod template. None of them is certain, so none is refused.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use k8s_openapi::api::core::v1::{Container, PodTemplateSpec};
use regex::Regex;

use crate::api::names;

const REFERENCE: &str = "$(MACHINE_ID)";

static LOOKALIKE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("(?i-u)^machine-?id([.][a-z.]+)?/").expect("the pattern is valid"));

/// The name of the pool that the pod asks for.
pub fn pool(pod: &PodTemplateSpec) -> Option<&String> {
    pod.metadata.as_ref()?.labels.as_ref()?.get(names::POOL_LABEL)
}

/// What the author of `pod` should know.
pub fn of(pod: &PodTemplateSpec) -> Vec<String> {
    let mut warnings = Vec::new();
    if pool(pod).is_some() {
        if pod.spec.as_ref().is_some_and(|spec| spec.termination_grace_period_seconds == Some(0)) {
            warnings.push(
                "with terminationGracePeriodSeconds 0, nothing proves that a deleted pod has stopped, so each of its \
                 machine ids is quarantined for minutes; set it to 1 or more",
            );
        }
    } else {
        let maps = pod.metadata.iter().flat_map(|meta| meta.labels.iter().chain(&meta.annotations));
        if maps.flat_map(BTreeMap::keys).any(|key| LOOKALIKE.is_match(key) && !key.starts_with(names::PREFIX))
        {
            warnings.push(
                "a label or annotation looks like machineid's but is not, so the pod gets no machine id; the label is \
                 machineid.dev/namespace: POOL",
            );
        }
        let mut containers = pod
            .spec
            .iter()
            .flat_map(|spec| spec.containers.iter().chain(spec.init_containers.iter().flatten()));
        if containers.any(refers_to_an_unset_id) {
            warnings.push(
                "a container refers to $(MACHINE_ID), but nothing sets it; add the label machineid.dev/namespace: POOL",
            );
        }
    }
    warnings.into_iter().map(String::from).collect()
}

fn refers_to_an_unset_id(container: &Container) -> bool {
    let variables = || container.env.iter().flatten();
    let values = variables().flat_map(|variable| &variable.value);
    let mut texts = container.command.iter().chain(&container.args).flatten().chain(values);
    let may_set_it =
        container.env_from.is_some() || variables().any(|variable| variable.name == names::ID_VARIABLE);
    texts.any(|text| text.contains(REFERENCE)) && !may_set_it
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    fn warnings(labels: Value, mut container: Value, grace: i64) -> String {
        container["name"] = "app".into();
        let spec = json!({"containers": [container], "terminationGracePeriodSeconds": grace});
        let pod = serde_json::from_value(json!({"metadata": {"labels": labels}, "spec": spec})).unwrap();
        super::of(&pod).concat()
    }

    #[test]
    fn each_likely_mistake_has_its_warning() {
        let labelled = || json!({"machineid.dev/namespace": "orders"});
        let in_a_value = json!({"env": [{"name": "NODE", "value": "n$(MACHINE_ID)"}]});
        assert!(warnings(labelled(), json!({}), 0).contains("terminationGracePeriodSeconds 0"));
        assert!(warnings(json!({"Machine-ID.io/pool": "orders"}), json!({}), 30).contains("looks like"));
        assert!(warnings(json!({}), in_a_value.clone(), 30).contains("nothing sets it"));
        assert_eq!(warnings(labelled(), in_a_value, 30), "");
    }

    #[test]
    fn a_pod_that_sets_the_variable_itself_has_none() {
        let args = json!(["$(MACHINE_ID)"]);
        for container in [
            json!({"args": args, "env": [{"name": "MACHINE_ID", "value": "7"}]}),
            json!({"args": args, "envFrom": [{"configMapRef": {"name": "ids"}}]}),
        ] {
            assert_eq!(warnings(json!({"machine-identity.test/a": "b"}), container, 0), "");
        }
    }
}
