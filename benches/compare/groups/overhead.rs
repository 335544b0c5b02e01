//! What the chart costs the API server for objects that ask for no id.

use futures::stream::{self, StreamExt};
use serde_json::json;

use crate::Effort;
use crate::results::{Row, Samples};
use crate::setup::pod::{self, PODS};
use crate::setup::usage::processor_time;
use crate::setup::{CLIENTS, Plane, Settings, Stage};
use crate::support::ZooKeeper;

const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";

pub async fn measure(zookeeper: &ZooKeeper, effort: Effort) -> Vec<Row> {
    let with_chart = Stage::start(zookeeper, Settings::default()).await;
    let without = Plane::start(Settings::default()).await;
    // The other has had a second batch of pods to warm up.
    without.bare("more", 32).await;
    let planes = [&*with_chart, &without];
    let pods = compare("create and bind an unlabelled pod", planes, effort, create_and_bind).await;
    for plane in planes {
        for number in 0..CLIENTS {
            create_deployment(plane, number).await;
        }
    }
    vec![pods, compare("update a Deployment", planes, effort, update_deployment).await]
}

/// Both API servers do each piece of work at the same time, so that they meet the same noise.
async fn compare(what: &str, planes: [&Plane; 2], effort: Effort, work: impl AsyncFn(&Plane, usize)) -> Row {
    let size = effort.of(400);
    let times = || planes.map(|plane| processor_time(&plane.servers.api_server));
    let mut samples: [Samples; 2] = Default::default();
    for round in 0..=effort.of(9) {
        let before = times();
        let on_both = async |number| _ = tokio::join!(work(planes[0], number), work(planes[1], number));
        stream::iter(round * size..(round + 1) * size).for_each_concurrent(CLIENTS / 2, on_both).await;
        let after = times();
        // The first round warms up.
        for side in (0..2).filter(|_| round > 0) {
            samples[side].add((after[side] - before[side]) / size as u32);
        }
    }
    // The mean, because a collection of garbage falls into some rounds and not into others.
    let row = Row::time(format!("The API server's processor time to {what}"), samples[0].mean());
    row.within(1.05, "without the chart", samples[1].mean())
}

async fn create_and_bind(plane: &Plane, number: usize) {
    let name = format!("plain-{number}");
    let mut manifest = pod::service(&name);
    manifest["spec"]["schedulerName"] = "none".into();
    plane.send("POST", PODS, &manifest).await;
    let binding = json!({"metadata": {"name": name}, "target": {"name": "node-0"}});
    plane.send("POST", &format!("{PODS}/{name}/binding"), &binding).await;
}

/// It is paused, so that no rollout hides the cost of an update.
async fn create_deployment(plane: &Plane, number: usize) {
    let mut template = pod::service("");
    let labels = template["metadata"]["labels"].as_object_mut().unwrap();
    labels.remove("pod-template-hash");
    labels.insert("app".into(), format!("app-{number}").into());
    let metadata = json!({"name": format!("app-{number}"), "labels": labels});
    let selector = json!({"matchLabels": {"app": format!("app-{number}")}});
    let spec = json!({"paused": true, "selector": selector, "template": template});
    plane.send("POST", DEPLOYMENTS, &json!({"metadata": metadata, "spec": spec})).await;
}

async fn update_deployment(plane: &Plane, number: usize) {
    let container = json!({"name": "app", "image": format!("registry.test/shop/orders:{number}")});
    let patch = json!({"spec": {"template": {"spec": {"containers": [container]}}}});
    plane.send("PATCH", &format!("{DEPLOYMENTS}/app-{}", number % CLIENTS), &patch).await;
}
