//! Running pods outlast the operator, the chart and their pool.

use std::time::Duration;

use serde_json::json;

use crate::scene::{Scene, own_cluster, short_quarantine};
use crate::support::{Cluster, eventually};

#[tokio::test]
async fn an_outage_of_the_operator_holds_up_only_pods_that_need_an_id() {
    let scene = Scene::on(own_cluster(1).await, "outage", short_quarantine(json!({"machineBits": 1}))).await;
    let stays = scene.start(scene.workload("stays")).await;
    let leaves = scene.start(scene.workload("leaves")).await;
    let operator =
        async |verb| scene.kubectl(&format!("{verb} --namespace={}", Cluster::NAMESPACE)).await.ok();
    operator("scale deployment/machineid --replicas=0").await;
    eventually("the replicas to go", async || operator("get pods --output=name").await.is_empty()).await;
    let past_expiry = tokio::time::sleep(Duration::from_secs(6));

    scene.apply(scene.workload("next").pod()).await.refused();
    scene.kubectl(&format!("run plain --image={}", Cluster::BUSYBOX)).await.ok();
    scene.kubectl("delete pod leaves --timeout=2m").await.ok();
    scene.pod_shows("plain", "/status/phase", "Running").await;
    past_expiry.await;

    operator("scale deployment/machineid --replicas=2").await;
    eventually("admission", async || scene.apply(scene.workload("next").pod()).await.succeeded()).await;
    scene.hands_over(&leaves, "next").await;
    scene.still_running(&stays).await;
}

#[tokio::test]
async fn no_id_changes_hands_when_the_chart_is_installed_again() {
    let scene = Scene::on(own_cluster(1).await, "reinstall", json!({"machineBits": 1})).await;
    let holder = scene.start(scene.workload("holder")).await;
    scene.cluster.helm(&["uninstall", "machineid", "--wait", "--namespace", Cluster::NAMESPACE]).await.ok();
    scene.apply(scene.workload("second").pod()).await.refused();

    scene.cluster.upgrade("charts/machineid", &[]).await.ok();
    assert_ne!(scene.start(scene.workload("second")).await.id, holder.id);
    scene.enqueue("third").await;
    scene.still_running(&holder).await;
}

#[tokio::test]
async fn a_pool_in_use_cannot_shrink_and_goes_only_with_its_last_pod() {
    let scene = Scene::new("retired", json!({"machineBits": 4})).await;
    let holder = scene.start(scene.workload("holder")).await;
    let refusal =
        scene.kubectl(r#"patch midns retired --type=merge -p {"spec":{"machineBits":3}}"#).await.refused();
    assert!(refusal.contains("machineBits"), "{refusal}");

    scene.kubectl("delete midns retired --wait=false").await.ok();
    scene.pool_shows("Terminating", |pool| pool.conditions.iter().any(|it| it.reason == "Terminating")).await;
    assert_ne!(scene.start(scene.workload("late")).await.id, holder.id);
    scene.kubectl("delete pod late").await.ok();
    scene.still_running(&holder).await;
    scene.pool_shows("the lease", |pool| pool.leased == 1).await;

    scene.kubectl("delete pod holder").await.ok();
    eventually("the pool to go", async || scene.pools.get_opt("retired").await.unwrap().is_none()).await;
}
