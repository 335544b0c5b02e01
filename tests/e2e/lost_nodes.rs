//! Pods that vanish while their kubelet says nothing.

use crate::journal::Tenure;
use crate::scene::{QUARANTINE, Scene, container_id, one_id, short_quarantine};
use crate::support::eventually;

/// A holder on a node of its own whose kubelet is frozen, and a pod `next` that waits for its id.
async fn behind_a_silent_kubelet(name: &str) -> (Scene, Tenure, u8) {
    let scene = Scene::new(name, short_quarantine(one_id())).await;
    let node = scene.cluster.add_node().await;
    let holder = scene.start(scene.workload("holder").on_node(node)).await;
    scene.pod_shows("holder", "/status/phase", "Running").await;
    scene.enqueue("next").await;
    scene.cluster.control("signal", &["STOP", &format!("kubelet-{node}")]).await.ok();
    (scene, holder, node)
}

#[tokio::test]
async fn a_force_deleted_pods_id_rests_until_its_node_is_back() {
    let (scene, holder, node) = behind_a_silent_kubelet("forced").await;
    scene.kubectl("delete pod holder --force").await.ok();
    scene
        .pool_shows("the id in quarantine", |pool| {
            matches!(&pool.quarantined_ids[..], [resting] if resting.id == 1 && resting.pod == "forced/holder")
        })
        .await;
    scene.keeps_waiting("next", QUARANTINE * 3 / 2).await;
    scene.still_running(&holder).await;

    scene.cluster.control("signal", &["CONT", &format!("kubelet-{node}")]).await.ok();
    scene.hands_over(&holder, "next").await;
}

#[tokio::test]
async fn a_pod_failed_by_the_garbage_collector_is_quarantined() {
    let (scene, holder, node) = behind_a_silent_kubelet("collected").await;
    let pod = scene.pods.get("holder").await.unwrap();
    scene.kubectl(&format!("delete node node-{node}")).await.ok();
    // The machine goes off, and nobody is left to report it.
    scene.cluster.control("signal-container", &["KILL", container_id(&pod).unwrap()]).await.ok();

    eventually("the garbage collector", async || scene.pods.get_opt("holder").await.unwrap().is_none()).await;
    scene.event("collected", "Quarantined").await;
    scene.hands_over(&holder, "next").await;
}
