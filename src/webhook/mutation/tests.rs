use fastrand::Rng;

use super::*;
use crate::api::{Bits, Variable};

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

#[test]
fn a_container_that_another_webhook_injects_gets_the_variables_first() {
    let (pool, tracing) = (pool(&[]), json!({"name": "TRACING", "value": "on"}));
    let mut pod = admitted(&pod_with(tracing.clone()), &pool).unwrap();
    let expected = pod["spec"]["containers"][0]["env"].clone();
    pod["spec"]["containers"][0]["env"].as_array_mut().unwrap().rotate_right(1);
    pod["spec"]["initContainers"] = json!([{"name": "proxy", "env": [tracing]}]);

    let pod = admitted(&pod, &pool).unwrap();
    assert_eq!(pod["spec"]["containers"][0]["env"], expected);
    assert_eq!(pod["spec"]["initContainers"][0]["env"], expected);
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
        let mut containers = ["a", "b", "c"].map(|name| json!({"name": name, "image": name}));
        containers.iter_mut().for_each(|container| some_of(random, container, "env", &variables));
        some_of(random, &mut pod["spec"], list, &containers);
    }
    some_of(
        random,
        &mut pod["spec"],
        "schedulingGates",
        &[json!({"name": "other"}), json!({"name": names::GATE})],
    );
    for key in [names::ID, names::IDS, names::NOT_BEFORE, names::COUNT, "machineid.dev/bits-0-5", "a~b/note"]
    {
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
    let provided = provided_variables(&pool.spec);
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
        expected["spec"]["schedulingGates"] = gates.into();
        for list in ["containers", "initContainers"] {
            for (index, container) in items(&before["spec"][list]).iter().enumerate() {
                let mut own = items(&container["env"]);
                own.retain(|variable| variable["name"].as_str().unwrap().starts_with("OWN_"));
                expected["spec"][list][index]["env"] = [provided.clone(), own].concat().into();
            }
        }
        assert_eq!(after, expected, "seed {seed}");

        let again = admit(&serde_json::from_value(after).unwrap(), &pool, &BTreeMap::new());
        assert_eq!(again, Ok(Patch::default()), "seed {seed}");
    }
}
