//! Ends that the kubelet reports: the id comes back with no quarantine, and only after a real end.

use serde_json::json;

use crate::scene::{Scene, one_id};
use crate::support::eventually;
use crate::workload::Workload;

/// Runs `script` in a pod that holds the only id, once a second pod waits for that id.
async fn ends_by(name: &str, script: &str, adjust: impl FnOnce(Workload) -> Workload) -> Scene {
    let scene = Scene::new(name, one_id()).await;
    let script = format!("until [ -e /journal/go ]; do sleep 0.2; done; {script}");
    let holder = scene.start(adjust(scene.workload("holder").never_restarted().beside(&script))).await;
    scene.enqueue("next").await;
    std::fs::write(scene.journal.join("go"), "").unwrap();
    scene.hands_over(&holder, "next").await;
    scene
}

#[tokio::test]
async fn a_pod_waits_in_a_full_pool_until_a_holder_is_deleted() {
    let scene = Scene::new("full", one_id()).await;
    let slow_to_stop = json!({"spec": {"terminationGracePeriodSeconds": 4}});
    let holder = scene.start(scene.workload("holder").with(slow_to_stop)).await;
    scene.enqueue("next").await;
    scene.event("next", "PoolExhausted").await;
    scene
        .pool_shows("one waiting pod", |pool| (pool.leased, pool.available, pool.waiting) == (1, 0, 1))
        .await;
    scene.kubectl("delete pod holder --wait=false").await.ok();
    scene.hands_over(&holder, "next").await;
}

#[tokio::test]
async fn a_finished_pod_gives_its_id_back_while_it_still_exists() {
    let scene = ends_by("finished", "exit 0", |pod| pod).await;
    scene.pod_shows("holder", "/status/phase", "Succeeded").await;
}

#[tokio::test]
async fn an_oom_killed_pod_gives_its_id_back() {
    let limit = json!({"resources": {"limits": {"memory": "32Mi"}}});
    let hoard = "text=x; for _ in $(seq 28); do text=$text$text; done";
    let scene = ends_by("oom", hoard, |pod| pod.container(limit)).await;
    // The runtime now and then misses the reason, but never the kernel's SIGKILL.
    let holder = json!(scene.pods.get("holder").await.unwrap());
    assert_eq!(holder["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"], 137);
}

#[tokio::test]
async fn a_pod_that_the_kubelet_evicts_gives_its_id_back() {
    let overfill = "head -c 3000000 /dev/zero >/scratch/big; wait";
    let scene = ends_by("evicted", overfill, |pod| pod.with_scratch(json!({"sizeLimit": "1Mi"}))).await;
    scene.pod_shows("holder", "/status/reason", "Evicted").await;
}

#[tokio::test]
async fn a_pod_evicted_through_the_api_gives_its_id_back() {
    let scene = Scene::new("drained", one_id()).await;
    let holder = scene.start(scene.workload("holder")).await;
    scene.enqueue("next").await;
    scene.pods.evict("holder", &Default::default()).await.unwrap();
    scene.hands_over(&holder, "next").await;
}

#[tokio::test]
async fn a_pod_deleted_before_it_starts_gives_its_id_back() {
    let scene = Scene::new("unstarted", one_id()).await;
    scene.apply(scene.workload("unscheduled").on_node(99).pod()).await.ok();
    scene.pod_shows("unscheduled", "/metadata/labels/machineid.dev~1id", "1").await;
    scene.kubectl("delete pod unscheduled").await.ok();

    let no_image = json!({"image": "localhost/absent", "imagePullPolicy": "Never"});
    scene.apply(scene.workload("imageless").container(no_image).pod()).await.ok();
    scene
        .pod_shows("imageless", "/status/containerStatuses/0/state/waiting/reason", "ErrImageNeverPull")
        .await;
    scene.kubectl("delete pod imageless").await.ok();

    assert_eq!(scene.start(scene.workload("next")).await.id, 1);
}

#[tokio::test]
async fn a_crash_looping_pod_keeps_its_id_in_a_full_pool() {
    let scene = Scene::new("crashing", one_id()).await;
    let holder = scene.start(scene.workload("holder").beside("sleep 0.5; exit 1")).await;
    scene.enqueue("next").await;
    let restarts = async || {
        let pod = json!(scene.pods.get("holder").await.unwrap());
        pod["status"]["containerStatuses"][0]["restartCount"].as_u64().unwrap_or(0)
    };
    let before = restarts().await;
    eventually("three more restarts", async || restarts().await >= before + 3).await;
    scene.still_running(&holder).await;
    assert_eq!(scene.report().tenures.len(), 1);
    scene.kubectl("delete pod holder --wait=false").await.ok();
    scene.hands_over(&holder, "next").await;
}
