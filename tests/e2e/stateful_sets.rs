//! A StatefulSet's ids stay with its ordinals.

use serde_json::json;

use crate::scene::Scene;
use crate::support::eventually;

#[tokio::test]
async fn ids_survive_a_roll_but_not_a_scale_down_or_a_force_deletion() {
    let scene = Scene::new("stateful", json!({"machineBits": 2})).await;
    scene.apply(scene.workload("db").stateful_set(2)).await.ok();
    let (first, second) = (scene.running("db-0").await, scene.running("db-1").await);

    scene.kubectl("rollout restart statefulset/db").await.ok();
    eventually("both pods to be replaced", async || scene.report().tenures.len() == 4).await;
    scene.hands_over(&first, "db-0").await;
    scene.hands_over(&second, "db-1").await;

    scene.kubectl("scale statefulset/db --replicas=1").await.ok();
    scene.pool_shows("the second id to come back", |pool| (pool.leased, pool.available) == (1, 3)).await;

    scene.kubectl("delete pod db-0 --force").await.ok();
    assert_ne!(scene.running("db-0").await.id, first.id);
    scene.pool_shows("the first id in quarantine", |pool| (pool.leased, pool.quarantined) == (1, 1)).await;
}
