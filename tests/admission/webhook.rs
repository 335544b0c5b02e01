//! What happens to a new pod on its way through the API server.

use machineid::api::names::{COUNT, GATE, ID, IDS, POOL_LABEL};
use serde_json::{Value, json};

use crate::fixture::{PODS, POOLS, assert_refused, plain_pod, pod, shared, slice, with};
use crate::support::eventually;

/// Each variable of a container as `NAME=value`, or as `NAME:annotation` for a reference.
fn variables(container: &Value) -> Vec<String> {
    let describe = |variable: &Value| {
        let name = variable["name"].as_str().unwrap();
        match variable["valueFrom"]["fieldRef"]["fieldPath"].as_str() {
            Some(path) => format!("{name}:{}", path.split(['/', '\'']).nth(2).unwrap()),
            None => format!("{name}={}", variable["value"].as_str().unwrap()),
        }
    };
    container["env"].as_array().unwrap().iter().map(describe).collect()
}

const BUILT_IN: [&str; 3] = ["MACHINE_ID:id", "MACHINE_IDS:ids", "MACHINE_ID_NOT_BEFORE:not-before"];

#[tokio::test]
async fn a_labelled_pod_gets_the_gate_and_the_variables_first() {
    let (_, server) = shared().await;
    server
        .add_pool("shaped", json!({"env": [slice("LOW", 0, 5), slice("HIGH", 5, 5), {"name": "WHOLE"}]}))
        .await;
    let asked = json!({"metadata": {"annotations": {COUNT: " 03\n"}}, "spec": {
        "schedulingGates": [{"name": "example.com/other"}],
        "initContainers": [{"name": "init", "image": "app"}],
        "containers": [{"name": "app", "image": "app", "env": [{"name": "NODE", "value": "n$(MACHINE_ID)"}]}],
    }});
    let stored = server.create(PODS, &with(pod("shaped"), asked)).await.unwrap();

    assert_eq!(stored["metadata"]["annotations"], json!({COUNT: "3"}));
    assert_eq!(stored["spec"]["schedulingGates"], json!([{"name": "example.com/other"}, {"name": GATE}]));
    let provided = [BUILT_IN, ["LOW:bits-0-5", "HIGH:bits-5-5", "WHOLE:id"]].concat();
    assert_eq!(variables(&stored["spec"]["initContainers"][0]), provided);
    assert_eq!(
        variables(&stored["spec"]["containers"][0]),
        [&provided[..], &["NODE=n$(MACHINE_ID)"]].concat()
    );
}

#[tokio::test]
async fn a_plain_pod_is_left_alone() {
    let (_, server) = shared().await;
    let stored = server.create(PODS, &plain_pod("plain")).await.unwrap();
    assert_eq!(stored["spec"]["schedulingGates"], Value::Null);
    assert_eq!(stored["spec"]["containers"][0]["env"], Value::Null);
}

#[tokio::test]
async fn a_copy_loses_the_id_and_keeps_the_slices_of_an_older_env() {
    let (_, server) = shared().await;
    server.add_pool("copied", json!({"env": [slice("LOW", 0, 5), slice("HIGH", 5, 5)]})).await;
    let original = server.create(PODS, &pod("copied")).await.unwrap();
    let new_env = json!({"spec": {"env": [slice("LOW", 0, 6), slice("TOP", 6, 4)]}});
    server.patch(&format!("{POOLS}/copied"), &new_env).await.unwrap();

    let copy = json!({
        "metadata": {
            "name": "copy",
            "labels": {POOL_LABEL: "copied", ID: "7"},
            "annotations": {ID: "7", IDS: "7", "machineid.dev/not-before": "1", "machineid.dev/bits-5-5": "0"},
        },
        "spec": with(original["spec"].clone(), json!({"schedulingGates": null})),
    });
    let expected = [BUILT_IN, ["LOW:bits-0-6", "TOP:bits-6-4", "HIGH:bits-5-5"]].concat();
    let stored = eventually("the new env", async || {
        let stored = server.try_create(PODS, &copy).await.unwrap();
        if variables(&stored["spec"]["containers"][0]) == expected { Ok(stored) } else { Err(stored) }
    })
    .await;
    assert_eq!(stored["metadata"]["labels"], json!({POOL_LABEL: "copied"}));
    assert_eq!(stored["metadata"]["annotations"], Value::Null);
    assert_eq!(stored["spec"]["schedulingGates"], json!([{"name": GATE}]));
}

#[tokio::test]
async fn a_node_name_narrows_every_term_of_the_pods_own_affinity() {
    let (_, server) = shared().await;
    server.add_pool("pinned", json!({})).await;
    let zone = |zone| json!({"matchExpressions": [{"key": "zone", "operator": "In", "values": [zone]}]});
    let affinity = |terms: Value| {
        json!({"nodeAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms},
            "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": zone("a")}],
        }})
    };
    let asked = json!({"spec": {"nodeName": "node", "affinity": affinity(json!([zone("a"), zone("b")]))}});
    let spec = server.try_create(PODS, &with(pod("pinned"), asked)).await.unwrap()["spec"].take();

    let node = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["node"]}]});
    assert_eq!(spec["affinity"], affinity(json!([with(zone("a"), node.clone()), with(zone("b"), node)])));
    assert_eq!(spec["nodeName"], Value::Null);
    let copy = json!({"spec": with(spec.clone(), json!({"nodeName": "node"}))});
    assert_eq!(server.try_create(PODS, &with(pod("pinned"), copy)).await.unwrap()["spec"], spec);
}

#[tokio::test]
async fn refusals_give_the_reason() {
    let (_, server) = shared().await;
    server.add_pool("strict", json!({"machineBits": 3, "reserved": [{"from": 0, "to": 1}]})).await;
    let count = |count| json!({"metadata": {"annotations": {COUNT: count}}});
    let label = |pool| json!({"metadata": {"labels": {POOL_LABEL: pool}}});
    let own = json!([{"name": "init", "image": "app", "env": [{"name": "MACHINE_ID", "value": "1"}]}]);
    let mirror = json!({"metadata": {"annotations": {"kubernetes.io/config.mirror": "1"}}, "spec": {"nodeName": "node"}});
    for (changes, reason) in [
        (label("absent"), r#"the pool "absent", which does not exist"#),
        (label(""), r#"the pool "", which does not exist"#),
        (label("strict/status"), r#"the pool "strict/status", which does not exist"#),
        (mirror, "a static pod gets no machine id"),
        (json!({"spec": {"initContainers": own}}), r#"container "init" gives MACHINE_ID a value of its own"#),
        (count("many"), "a whole number from 1 to 256"),
        (count("0"), "a whole number from 1 to 256"),
        (count("257"), "a whole number from 1 to 256"),
        (count("7"), "has 6 that are not reserved"),
    ] {
        assert_refused(server.try_create(PODS, &with(pod("strict"), changes)).await, reason);
    }
    server.try_create(PODS, &with(pod("strict"), count("6"))).await.unwrap();
}

#[tokio::test]
async fn a_pool_serves_pods_from_the_moment_that_it_is_created_or_grown() {
    let (_, server) = shared().await;
    for round in 0..10 {
        let name = format!("fresh-{round}");
        server.add_pool(&name, json!({"machineBits": 1})).await;
        server.try_create(PODS, &pod(&name)).await.unwrap();
        server.patch(&format!("{POOLS}/{name}"), &json!({"spec": {"machineBits": 2}})).await.unwrap();
        server
            .try_create(PODS, &with(pod(&name), json!({"metadata": {"annotations": {COUNT: "4"}}})))
            .await
            .unwrap();
    }
}

#[tokio::test]
async fn a_deleted_pool_that_the_operator_does_not_serve_admits_no_new_pods() {
    let (_, server) = shared().await;
    let path = format!("{POOLS}/leaving");
    server.add_pool("leaving", json!({})).await;
    server.patch(&path, &json!({"metadata": {"finalizers": ["example.com/hold"]}})).await.unwrap();
    server.delete(&path).await.unwrap();
    let refusal =
        eventually("a refusal", async || server.try_create(PODS, &pod("leaving")).await.err()).await;
    assert!(refusal.contains("is being deleted"), "{refusal}");
}

#[tokio::test]
async fn a_pool_serves_only_the_namespaces_that_it_selects() {
    let (_, server) = shared().await;
    server.add_pool("private", json!({"namespaceSelector": {"matchLabels": {"team": "orders"}}})).await;
    server.create("/api/v1/namespaces", &json!({"metadata": {"name": "shop"}})).await.unwrap();
    let admit = async || server.try_create("/api/v1/namespaces/shop/pods", &pod("private")).await;

    assert_refused(admit().await, r#"only namespaces that match "team=orders""#);
    server
        .patch("/api/v1/namespaces/shop", &json!({"metadata": {"labels": {"team": "orders"}}}))
        .await
        .unwrap();
    admit().await.unwrap();
}
