//! No tenant holds up the rest.

use futures::future::join_all;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::pool::wanting;
use crate::support::eventually;
use crate::world::World;

fn queued() -> Value {
    json!({"spec": {"schedulingGates": [{"name": "example.com/queue"}]}})
}

#[tokio::test]
async fn pods_behind_another_gate_leave_half_the_pool() {
    let pool = World::shared().await.pool("queued", json!({})).await;
    for name in ["q1", "q2", "q3", "q4"] {
        pool.add_with(name, queued()).await;
    }
    pool.until_told("q3", "WaitingForOtherGates").await;
    pool.until_counts((2, 0, 2)).await;
    pool.launch("plain", "node").await;

    let ours = json!([{"name": machineid::api::names::GATE}]);
    pool.edit("q4", json!({"spec": {"schedulingGates": ours}})).await;
    pool.id("q4").await;
    pool.keeps_waiting("q3", 1).await;
}

#[tokio::test]
async fn a_freed_id_goes_by_priority_then_to_the_namespace_with_the_fewest() {
    let world = World::shared().await;
    let class = json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "urgent"}, "value": 1_000_000});
    world.plane.apply(&class.to_string()).await.ok();
    let greedy = world.pool("crowded", json!({})).await;
    let modest = greedy.in_namespace("modest").await;
    for name in ["g0", "g1", "g2", "g3", "g4", "g5"] {
        greedy.add(name).await;
    }
    let told = greedy.until_told("g5", "PoolExhausted").await;
    assert!(told.contains("4 leased") && !told.contains("machineid "), "{told}");
    modest.add("plain").await;
    greedy.add_with("urgent", json!({"spec": {"priorityClassName": "urgent"}})).await;
    greedy.until_told("urgent", "PoolExhausted").await;

    for (leaves, pool, next) in [("g0", &greedy, "urgent"), ("g1", &modest, "plain"), ("g2", &greedy, "g4")] {
        let id = greedy.id(leaves).await;
        greedy.remove(leaves).await;
        assert_eq!(pool.id(next).await, id);
    }
}

#[tokio::test]
async fn a_namespace_stops_at_its_limit_and_a_pod_that_can_never_start_blocks_nobody() {
    let capped = World::shared().await.pool("capped", json!({"machineBits": 3, "namespaceLimit": 2})).await;
    capped.add_with("never", wanting(3)).await;
    assert!(capped.until_told("never", "NamespaceLimit").await.contains("Ask for fewer"));
    for name in ["a", "b", "c"] {
        capped.add(name).await;
    }
    capped.until_told("c", "NamespaceLimit").await;
    capped.in_namespace("uncapped").await.launch("other", "node").await;
    capped.remove("a").await;
    capped.id("c").await;
}

#[tokio::test]
async fn a_webhook_that_hangs_in_one_namespace_holds_up_no_other() {
    let world = World::start().await;
    let _operator = world.operator().await;
    let stuck = world.pool("stuck", json!({"machineBits": 8})).await;
    let bystander = stuck.in_namespace("bystander").await;
    let never_answers = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let webhook = json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "metadata": {"name": "hangs"},
        "webhooks": [{
            "name": "hangs.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"], "timeoutSeconds": 10,
            "clientConfig": {"url": format!("https://{}", never_answers.local_addr().unwrap())},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "stuck"}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["UPDATE"]}],
        }],
    });
    world.plane.apply(&webhook.to_string()).await.ok();
    stuck.add_with("probe", json!({"metadata": {"labels": null}})).await;
    eventually("the webhook to take effect", async || {
        world
            .plane
            .kubectl(&[
                "label",
                "--overwrite",
                "--request-timeout=2s",
                "-n=stuck",
                "pod/probe",
                &format!("n={}", fastrand::u32(..)),
            ])
            .await
            .code
            != Some(0)
    })
    .await;

    let names: Vec<String> = (0..200).map(|number| format!("pod-{number}")).collect();
    for some in names.chunks(20) {
        join_all(some.iter().map(|name| stuck.add(name))).await;
    }
    // First in, first out, it would wait a minute for the others' calls to time out.
    bystander.add("pod").await;
    let soon = std::time::Duration::from_secs(9);
    tokio::time::timeout(soon, bystander.id("pod")).await.expect("the pod waited for another namespace's");
    for name in &names {
        assert!(stuck.until_told(name, "PatchFailed").await.contains("pods of this namespace fails"));
    }

    world.plane.kubectl(&["delete", "validatingwebhookconfiguration", "hangs"]).await.ok();
    for name in &names {
        stuck.id(name).await;
    }
}
