//! What earlier releases stored opens whole.
//!
//! Each file in `tests/formats` is a recording of a release at work: its znodes, its pools with their
//! status, and their pods. Recordings never change. The API server assigns UIDs and time has passed,
//! so the replay substitutes the first and shifts the second, and copies all else.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::Client;
use machineid::clock;
use machineid::kubernetes::cluster_uid;
use machineid::lease::{HolderKind, Ledger};
use machineid::zk::{Op, Session};
use regex::{Captures, Regex};
use serde_json::{Value, json};

use crate::node::Node;
use crate::pool::Pool;
use crate::support::{ControlPlane, Installation, ZooKeeper, eventually, repository};
use crate::world::World;

/// The recording's text, moved to the present.
fn recording(name: &str) -> String {
    let text = std::fs::read_to_string(repository().join("tests/formats").join(name)).unwrap();
    let recorded_at = serde_json::from_str::<Value>(&text).unwrap()["recordedAt"].as_i64().unwrap();
    let seconds = (clock::now() - recorded_at) / 1000;
    let millis = Regex::new(r"\b[0-9]{13}\b").unwrap();
    let text = millis.replace_all(&text, |found: &Captures| {
        (found[0].parse::<i64>().unwrap() + seconds * 1000).to_string()
    });
    let times = Regex::new(r"[0-9-]{10}T[0-9:]{8}Z").unwrap();
    let shift = |found: &Captures| {
        (found[0].parse::<Timestamp>().unwrap() + SignedDuration::from_secs(seconds)).to_string()
    };
    times.replace_all(&text, shift).into_owned()
}

async fn send(client: &Client, request: http::request::Builder, object: &Value) -> Value {
    let request = request.header("content-type", "application/json").body(object.to_string().into_bytes());
    client.request(request.unwrap()).await.unwrap()
}

/// Creates the recorded objects of a kind, and returns the recording with their new UIDs.
async fn create(
    client: &Client,
    mut text: String,
    kind: &str,
    collection: impl Fn(&str) -> String,
) -> String {
    let recorded: Value = serde_json::from_str(&text).unwrap();
    for object in recorded["objects"].as_array().unwrap().iter().filter(|object| object["kind"] == kind) {
        let path = collection(object["metadata"]["namespace"].as_str().unwrap_or_default());
        let mut new = object.clone();
        json_patch::merge(&mut new["metadata"], &json!({"uid": null, "resourceVersion": null}));
        let mut created = send(client, http::Request::post(&path), &new).await;
        created["status"] = object["status"].clone();
        let name = object["metadata"]["name"].as_str().unwrap();
        send(client, http::Request::put(format!("{path}/{name}/status")), &created).await;
        text = text.replace(
            object["metadata"]["uid"].as_str().unwrap(),
            created["metadata"]["uid"].as_str().unwrap(),
        );
    }
    text
}

async fn write_znodes(session: &Session, znodes: &Value) {
    // The recorded witnesses name transactions that this server has yet to reach.
    session.ensure("/filler").await.unwrap();
    for _ in 0..200 {
        session.commit(&[Op::Set { path: "/filler".into(), data: Vec::new(), version: None }]).await.unwrap();
    }
    for (path, data) in znodes.as_object().unwrap() {
        let data = data.as_str().map_or_else(|| serde_json::from_value(data.clone()).unwrap(), Vec::from);
        session.commit(&[Op::Create { path: path.clone(), data }]).await.unwrap();
    }
}

/// A world that holds the recording, with no operator yet.
async fn replay(name: &str) -> World {
    let (plane, zookeeper) = tokio::join!(ControlPlane::start(), ZooKeeper::start());
    let client = plane.client().await;
    let text = recording(name);
    let recorded_cluster =
        serde_json::from_str::<Value>(&text).unwrap()["cluster"].as_str().unwrap().to_owned();
    let cluster = cluster_uid(&client).await.unwrap();
    let text = text.replace(&recorded_cluster, &cluster).replace(&recorded_cluster[..8], &cluster[..8]);
    for namespace in ["busy", "recovering"] {
        plane.kubectl(&["create", "namespace", namespace]).await.ok();
    }
    // The pods come before the chart, whose webhook would take their ids away.
    let text =
        create(&client, text, "StatefulSet", |it| format!("/apis/apps/v1/namespaces/{it}/statefulsets"))
            .await;
    let text = create(&client, text, "Pod", |it| format!("/api/v1/namespaces/{it}/pods")).await;
    let chart = Installation::without_policies(&plane).await;
    let pools = |_: &str| "/apis/machineid.dev/v1alpha1/machineidnamespaces".to_owned();
    let text = create(&client, text, "MachineIdNamespace", pools).await;
    write_znodes(&zookeeper.session().await, &serde_json::from_str::<Value>(&text).unwrap()["znodes"]).await;
    World { plane, zookeeper, chart }
}

/// Each lease's id and name, and how its pod is recorded to have ended.
fn leases(ledger: &Ledger) -> Vec<String> {
    let end = |record: Value| record["end"].as_object().map(|end| end.keys().cloned().collect::<String>());
    let describe = |holder: machineid::lease::Holder| {
        format!("{} {} {:?}", holder.id, holder.instance, end(json!(holder.record())))
    };
    ledger.holders().filter(|holder| !matches!(holder.kind, HolderKind::Spare { .. })).map(describe).collect()
}

#[tokio::test]
async fn the_operator_carries_on_from_what_release_0_1_0_stored() {
    let world = replay("1.json").await;
    let client = world.plane.client().await;
    let session = world.zookeeper.session().await;
    let (busy, recovering) = (Pool::open(client.clone(), "busy"), Pool::open(client.clone(), "recovering"));
    let node = Node::join(&client, "silent").await;
    let stored = leases(&busy.ledger(&session).await);
    assert_eq!(stored.len(), 13);
    let store_ids = async || {
        [&busy.status().await, &recovering.status().await].map(|it| it.witness.clone().unwrap().store_id)
    };
    let recorded_store_ids = store_ids().await;

    let started = clock::now();
    let operator = world.operator().await;
    eventually("a renewal", async || {
        busy.ledger(&session).await.holders_of(2).any(|holder| holder.stamp > started)
    })
    .await;
    assert_eq!(leases(&busy.ledger(&session).await), stored);

    // The released id has yet to rest, so only the two that were never used are free.
    let unused = [busy.launch("new-1", "silent").await, busy.launch("new-2", "silent").await];
    assert!(matches!(unused, [14, 15] | [15, 14]), "{unused:?}");
    busy.add("new-3").await;
    busy.until_told("new-3", "PoolExhausted").await;
    recovering.until("Ready", "Recovering").await;
    recovering.keeps_waiting("waiting", 2).await;

    // With shorter timings, each wait that the recording left open comes to its end.
    busy.change(json!({"reuseDelay": "1s"})).await;
    busy.add("new-4").await;
    let mut rested = [busy.id("new-3").await, busy.id("new-4").await];
    rested.sort_unstable();
    assert_eq!(rested, [8, 13]);
    busy.add("new-5").await;
    busy.keeps_waiting("new-5", 2).await;
    let owner = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "kept", "uid": "any", "controller": true});
    busy.add_with("kept-0", json!({"metadata": {"ownerReferences": [owner]}})).await;
    assert_eq!(busy.id("kept-0").await, 9);
    node.taint_out_of_service().await;
    busy.change(json!({"quarantine": "5s"})).await;
    assert_eq!(busy.id("new-5").await, 7);

    busy.assert_untouched(&[("running", 2), ("several", 3), ("two-containers", 6), ("unscheduled", 12)])
        .await;
    recovering.assert_untouched(&[("survivor", 0)]).await;
    assert_eq!(store_ids().await, recorded_store_ids);
    assert!(!operator.log().contains("wiped or restored"), "the recording was taken for lost history");
}
