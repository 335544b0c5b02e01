//! Slips that are refused when a manifest is applied, and those that get a warning.

use machineid::api::names::{CONTAINERS, COUNT, POOL_LABEL};
use serde_json::{Value, json};

use crate::fixture::{PODS, POOLS, assert_denied, assert_refused, plain_pod, pool, shared, slice, with};
use crate::support::{ControlPlane, eventually};

const WORKLOADS: [&str; 7] =
    ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController", "Job", "CronJob"];

/// An object of a kind whose pods have `changes`.
fn manifest(kind: &str, name: &str, changes: Value) -> Value {
    let pod = with(with(plain_pod(name), json!({"metadata": {"labels": {"app": name}}})), changes);
    let mut template = with(pod.clone(), json!({"metadata": {"name": null}}));
    let (version, spec) = match kind {
        "Pod" => return with(pod, json!({"apiVersion": "v1", "kind": "Pod"})),
        "ReplicationController" => ("v1", json!({"template": template})),
        "Job" | "CronJob" => {
            template["spec"]["restartPolicy"] = json!("Never");
            let job = json!({"template": template});
            (
                "batch/v1",
                if kind == "Job" { job } else { json!({"schedule": "@daily", "jobTemplate": {"spec": job}}) },
            )
        }
        _ => ("apps/v1", json!({"selector": {"matchLabels": {"app": name}}, "template": template})),
    };
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn collection(object: &Value) -> String {
    let version = object["apiVersion"].as_str().unwrap();
    let root = if version == "v1" { "api" } else { "apis" };
    format!("/{root}/{version}/namespaces/default/{}s", object["kind"].as_str().unwrap().to_lowercase())
}

fn labels(labels: Value) -> Value {
    json!({"metadata": {"labels": labels}})
}

#[tokio::test]
async fn a_slip_is_refused_with_the_line_to_write() {
    let (_, server) = shared().await;
    server.add_pool("hello", json!({})).await;
    let label = "write the label machineid.dev/namespace: hello";
    let count = r#"write the annotation machineid.dev/count: "4""#;
    let annotated =
        |annotations| json!({"metadata": {"labels": {POOL_LABEL: "hello"}, "annotations": annotations}});
    for (changes, line) in [
        (json!({"metadata": {"annotations": {POOL_LABEL: "hello"}}}), label),
        (json!({"metadata": {"annotations": {"MachineId.dev/namespace": "hello"}}}), label),
        (labels(json!({"machineid.dev/namepsace": "hello"})), label),
        (labels(json!({"machineid.dev/Namespace": "hello"})), label),
        (labels(json!({"machineid.dev/pool": "hello"})), label),
        (labels(json!({POOL_LABEL: "hello", COUNT: "4"})), count),
        (annotated(json!({"machineid.dev/counts": "4"})), count),
        (
            annotated(json!({"machineid.dev/container": "app"})),
            r#"write the annotation machineid.dev/containers: "app""#,
        ),
        (json!({"metadata": {"annotations": {COUNT: "4"}}}), "write the label machineid.dev/namespace: POOL"),
    ] {
        for kind in ["Pod"].into_iter().chain(WORKLOADS) {
            let object = manifest(kind, "slip", changes.clone());
            assert_denied(line, async || server.try_create(&collection(&object), &object).await).await;
        }
    }
    for kind in WORKLOADS {
        let misplaced = with(manifest(kind, "slip", json!({})), labels(json!({POOL_LABEL: "hello"})));
        let path = collection(&misplaced);
        assert_refused(
            server.try_create(&path, &misplaced).await,
            "write machineid.dev/namespace: hello under spec.",
        );
        let right = manifest(kind, "right", annotated(json!({COUNT: "2", CONTAINERS: "app"})));
        server.try_create(&path, &with(right, labels(json!({POOL_LABEL: "hello"})))).await.unwrap();
        server.try_create(&path, &manifest(kind, "unrelated", json!({}))).await.unwrap();
    }
}

#[tokio::test]
async fn a_workload_changes_its_pool_only_while_none_of_its_pods_runs() {
    let (_, server) = shared().await;
    let in_pool = |kind, name: &str| manifest(kind, "mover", labels(json!({POOL_LABEL: name})));
    for kind in ["Deployment", "StatefulSet", "DaemonSet"] {
        let path = collection(&in_pool(kind, "old"));
        server.create(&path, &in_pool(kind, "old")).await.unwrap();
        let change = async |changes| server.try_patch(&format!("{path}/mover"), &changes).await;
        assert_denied("stop the old pods first", async || change(in_pool(kind, "new")).await).await;
        change(json!({"spec": {"template": labels(json!({"version": "2"}))}})).await.unwrap();
        change(json!({"spec": {"template": labels(json!({POOL_LABEL: null}))}})).await.unwrap();
        if kind == "Deployment" {
            let recreate = json!({"spec": {"strategy": {"type": "Recreate", "rollingUpdate": null}}});
            let mut moved = in_pool(kind, "new");
            moved["spec"]["strategy"] = recreate["spec"]["strategy"].clone();
            change(moved).await.unwrap();
        } else if kind == "StatefulSet" {
            server.patch(&format!("{path}/mover"), &json!({"spec": {"replicas": 0}})).await.unwrap();
            change(in_pool(kind, "new")).await.unwrap();
        }
    }
}

#[tokio::test]
async fn a_likely_mistake_gets_a_warning_and_goes_through() {
    let (_, server) = shared().await;
    server.add_pool("warned", json!({})).await;
    let plane = ControlPlane::shared().await;
    let warnings = async |object: &Value| {
        let mut kubectl = plane.command("kubectl");
        kubectl.args(["apply", "--server-side", "--force-conflicts", "--dry-run=server", "--filename=-"]);
        let output = crate::support::run(kubectl, &object.to_string()).await;
        assert!(output.succeeded(), "{output:?}");
        output.stderr
    };
    let labelled = labels(json!({POOL_LABEL: "warned"}));
    let with_args =
        json!({"spec": {"containers": [{"name": "app", "image": "app", "args": ["--node=$(MACHINE_ID)"]}]}});
    let no_grace = with(labelled.clone(), json!({"spec": {"terminationGracePeriodSeconds": 0}}));
    for (object, warning) in [
        (
            manifest("Deployment", "w", labels(json!({POOL_LABEL: "absent"}))),
            r#""absent", which does not exist"#,
        ),
        (
            manifest("CronJob", "w", labels(json!({POOL_LABEL: "absent"}))),
            r#""absent", which does not exist"#,
        ),
        (manifest("Deployment", "w", with_args.clone()), "refers to $(MACHINE_ID)"),
        (manifest("Pod", "w", labels(json!({"machineid.io/namespace": "warned"}))), "looks like machineid's"),
        (manifest("StatefulSet", "w", no_grace), "terminationGracePeriodSeconds 0"),
        (pool("warned", json!({"machineBits": 11})), "cannot be undone"),
    ] {
        eventually(warning, async || Some(warnings(&object).await).filter(|text| text.contains(warning)))
            .await;
    }
    for changes in [json!({}), with(labelled, with_args)] {
        assert_eq!(warnings(&manifest("Deployment", "fine", changes)).await, "");
    }
}

#[tokio::test]
async fn a_pool_in_use_keeps_its_slices_and_is_not_deleted_without_its_finalizer() {
    let (_, server) = shared().await;
    let path = format!("{POOLS}/sliced");
    let env = json!([slice("LOW", 0, 5), slice("HIGH", 5, 5), {"name": "WHOLE"}]);
    server.add_pool("sliced", json!({"env": env})).await;
    let swapped = json!({"env": [slice("LOW", 5, 5), slice("HIGH", 0, 5)]});
    let change = async |spec: &Value| server.try_patch(&path, &json!({"spec": spec})).await;
    change(&swapped).await.unwrap();

    server.patch(&format!("{path}/status"), &json!({"status": {"leased": 1}})).await.unwrap();
    for spec in [
        swapped,
        json!({"env": [slice("LOW", 0, 6), slice("HIGH", 6, 4)]}),
        json!({"env": null}),
        json!({"env": [slice("LOW", 0, 5), slice("HIGH", 5, 5), slice("WHOLE", 0, 3)]}),
    ] {
        assert_refused(change(&spec).await, "a variable must keep its bits");
    }
    change(&json!({"machineBits": 11, "env": [slice("LOW", 0, 5), slice("HIGH", 5, 6), {"name": "NEW"}]}))
        .await
        .unwrap();

    assert_denied("lost its finalizer", async || server.delete(&format!("{path}?dryRun=All")).await).await;
    server.try_create(PODS, &plain_pod("unrelated")).await.unwrap();
}
