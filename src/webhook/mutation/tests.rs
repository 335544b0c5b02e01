use fastrand::Rng;

use serde_json::Value;

use super::*;
use crate::api::names::POOL_LABEL;
use crate::api::{Bits, IdAnnotation, MachineIdNamespaceSpec, Variable};

fn pool(slices: &[(&str, u8, u8)]) -> MachineIdNamespace {
    let variable = |&(name, offset, width): &(&str, _, _)| Variable {
        name: name.into(),
        bits: Some(Bits { offset, width }),
    };
    let env = slices.iter().map(variable).collect();
    MachineIdNamespace::new("orders", MachineIdNamespaceSpec { env, ..Default::default() })
}

fn reference(name: &str, path: &str) -> Value {
    json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}})
}

fn pod_with(variable: Value) -> Value {
    let container = json!({"name": "app", "env": [variable]});
    json!({"metadata": {"labels": {POOL_LABEL: "orders"}}, "spec": {"containers": [container]}})
}

/// The whole pod, patched as the API server would patch it.
fn admitted(pod: &Value, pool: &MachineIdNamespace) -> Result<Value, Refusal> {
    let patch = admit(&serde_json::from_value(pod.clone()).unwrap(), pool, &BTreeMap::new())?;
    let mut patched = pod.clone();
    json_patch::patch(&mut patched, &patch).unwrap();
    Ok(patched)
}

#[test]
fn the_patch_does_not_grow_with_the_containers_own_variables() {
    let mut pod = pod_with(Value::Null);
    pod["spec"]["containers"][0]["env"] =
        (0..50).map(|number| json!({"name": format!("V{number}")})).collect();
    let patch = admit(&serde_json::from_value(pod).unwrap(), &pool(&[]), &BTreeMap::new()).unwrap();
    assert_eq!(patch.len(), 4, "three variables and the gate: {patch}");
}

#[test]
fn a_value_of_its_own_is_refused_in_any_form() {
    let pool = pool(&[("WORKER", 0, 10)]);
    for name in ["MACHINE_ID", "MACHINE_IDS", "MACHINE_ID_NOT_BEFORE", "WORKER"] {
        for variable in [
            json!({"name": name}),
            json!({"name": name, "value": "1"}),
            json!({"name": name, "valueFrom": {"secretKeyRef": {"name": "ids", "key": "id"}}}),
            reference(name, "metadata.labels['apps.kubernetes.io/pod-index']"),
        ] {
            let expected = Refusal::OwnValue { container: "app".into(), variable: name.into() };
            assert_eq!(admitted(&pod_with(variable), &pool), Err(expected));
        }
    }
}

#[test]
fn a_slice_that_would_stay_empty_or_zero_is_refused() {
    for slice in ["", "x", "05-5", "0-0", "5-6", "255-255", "300-1"] {
        let variable = reference("OLD", &names::field_path(&format!("{}{slice}", names::SLICE_PREFIX)));
        let answer = admitted(&pod_with(variable), &pool(&[]));
        assert!(matches!(answer, Err(Refusal::UnknownReference { .. })), "{slice:?}: {answer:?}");
    }
}

/// For each container and then each init container, what its `MACHINE_ID` refers to.
fn references(pod: &Value) -> Vec<String> {
    let containers = [items(&pod["spec"]["containers"]), items(&pod["spec"]["initContainers"])].concat();
    let reference = |container: &Value| {
        let path = container["env"][0]["valueFrom"]["fieldRef"]["fieldPath"].as_str().unwrap_or_default();
        path.split(['/', '\'']).nth(2).unwrap_or("-").to_owned()
    };
    containers.iter().map(reference).collect()
}

#[test]
fn containers_that_run_side_by_side_never_share_an_id() {
    let pod = |containers: &[&str], listed: Option<&str>| {
        let containers: Vec<Value> = containers.iter().map(|name| json!({"name": name})).collect();
        let init = json!([{"name": "sidecar", "restartPolicy": "Always"}, {"name": "init"}]);
        let annotations = listed.map_or(json!({}), |listed| json!({names::CONTAINERS: listed}));
        json!({"metadata": {"annotations": annotations}, "spec": {"containers": containers, "initContainers": init}})
    };
    for (containers, listed, expected) in [
        (&["web", "worker"][..], None, &["id.0", "id.1", "id.2", "id.0"][..]),
        (&["istio-proxy", "web"], None, &["-", "id.0", "id.1", "id.0"]),
        (&["web", "worker"], Some(" Worker,\r\n init,"), &["-", "id", "-", "id"]),
        (&["istio-proxy"], Some("istio-proxy"), &["id", "-", "-"]),
        (&["web"], Some("sidecar,init"), &["-", "id.0", "id.1"]),
    ] {
        let after = admitted(&pod(containers, listed), &pool(&[])).unwrap();
        assert_eq!(references(&after), expected, "{listed:?}");
        let has_second_gate =
            items(&after["spec"]["schedulingGates"]).contains(&json!({"name": names::CONTAINERS_GATE}));
        assert_eq!(has_second_gate, expected.contains(&"id.1"));
    }
    assert_eq!(admitted(&pod(&["web"], Some("")), &pool(&[])), Err(Refusal::NoContainer));
    assert!(matches!(
        admitted(&pod(&["web"], Some("wbe")), &pool(&[])),
        Err(Refusal::UnknownContainer { .. })
    ));
}

#[test]
fn a_container_that_another_webhook_injects_gets_ids_of_its_own() {
    let pool = pool(&[]);
    let mut pod = admitted(&pod_with(json!({"name": "TRACING", "value": "on"})), &pool).unwrap();
    pod["spec"]["containers"][0]["env"].as_array_mut().unwrap().rotate_right(1);
    pod["spec"]["initContainers"] = json!([{"name": "proxy", "restartPolicy": "Always"}]);
    assert_eq!(references(&admitted(&pod, &pool).unwrap()), ["id.0", "id.1"]);
}

/// Sets a field to some of `choices` in any order, or leaves it out.
fn some_of(random: &mut Rng, object: &mut Value, field: &str, choices: &[Value]) {
    let mut chosen: Vec<_> = choices.iter().filter(|_| random.bool()).cloned().collect();
    random.shuffle(&mut chosen);
    if !chosen.is_empty() || random.bool() {
        object[field] = chosen.into();
    }
}

fn random_pod(random: &mut Rng) -> Value {
    let variables = [
        json!({"name": "OWN_PLAIN", "value": "$(MACHINE_ID) \"~/"}),
        json!({"name": "OWN_FUTURE", "valueFrom": {"futureRef": {"key": "a"}}}),
        reference("OWN_NAME", "metadata.name"),
        reference("OWN_ALIAS", &names::field_path(names::ID)),
        reference("OWN_SLICE", "metadata.annotations['machineid.dev/bits-2-8']"),
        reference("MACHINE_ID", "metadata.labels['machineid.dev/id']"),
        reference("MACHINE_IDS", &names::field_path(names::IDS)),
    ];
    let mut pod = json!({"metadata": {"labels": {POOL_LABEL: "orders"}}, "spec": {"future": [1]}});
    for list in ["containers", "initContainers"] {
        let mut containers =
            ["a", "b", "c"].map(|name| json!({"name": format!("{list}-{name}"), "image": name}));
        containers.iter_mut().for_each(|container| some_of(random, container, "env", &variables));
        some_of(random, &mut pod["spec"], list, &containers);
    }
    pod["spec"]["containers"] =
        [items(&pod["spec"]["containers"]), vec![json!({"name": "last"})]].concat().into();
    some_of(
        random,
        &mut pod["spec"],
        "schedulingGates",
        &[json!({"name": "other"}), json!({"name": names::GATE})],
    );
    for key in [
        names::ID,
        names::IDS,
        names::NOT_BEFORE,
        names::COUNT,
        "machineid.dev/bits-0-5",
        "machineid.dev/id.1",
        "a~b/note",
    ] {
        if random.bool() {
            pod["metadata"]["annotations"][key] = json!("7");
        }
    }
    if random.bool() {
        pod["metadata"]["labels"][names::ID] = json!("7");
    }
    pod
}

fn items(list: &Value) -> Vec<Value> {
    list.as_array().cloned().unwrap_or_default()
}

#[test]
fn any_pod_ends_gated_and_without_an_id_and_keeps_all_that_is_its_own() {
    let pool = pool(&[("LOW", 0, 5), ("HIGH", 5, 5)]);
    for seed in 0..500 {
        let before = random_pod(&mut Rng::with_seed(seed));
        let after = admitted(&before, &pool).unwrap();

        let mut expected = before.clone();
        expected["metadata"]["labels"] = json!({POOL_LABEL: "orders"});
        if let Some(Value::Object(annotations)) = expected["metadata"].get_mut("annotations") {
            annotations.retain(|key, _| key == names::COUNT || key == "a~b/note");
        }
        let mut gates = items(&before["spec"]["schedulingGates"]);
        if !gates.contains(&json!({"name": names::GATE})) {
            gates.push(json!({"name": names::GATE}));
        }
        let is_shared_out = items(&before["spec"]["containers"]).len() > 1;
        gates.extend(is_shared_out.then(|| json!({"name": names::CONTAINERS_GATE})));
        expected["spec"]["schedulingGates"] = gates.into();
        for list in ["containers", "initContainers"] {
            for (index, container) in items(&before["spec"][list]).iter().enumerate() {
                let mut own = items(&container["env"]);
                own.retain(|variable| variable["name"].as_str().unwrap().starts_with("OWN_"));
                let number = is_shared_out.then_some(if list == "containers" { index as u32 } else { 0 });
                for path in own
                    .iter_mut()
                    .filter_map(|variable| variable.pointer_mut("/valueFrom/fieldRef/fieldPath"))
                {
                    if let Some(annotation) = IdAnnotation::of_field_path(path.as_str().unwrap()) {
                        *path =
                            names::field_path(&IdAnnotation { container: number, ..annotation }.to_string())
                                .into();
                    }
                }
                expected["spec"][list][index]["env"] =
                    [variables::provided(number, &pool.spec), own].concat().into();
            }
        }
        assert_eq!(after, expected, "seed {seed}");

        let again = admit(&serde_json::from_value(after).unwrap(), &pool, &BTreeMap::new());
        assert_eq!(again, Ok(Patch::default()), "seed {seed}");
    }
}
