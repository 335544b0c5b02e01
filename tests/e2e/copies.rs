//! A copy of a running pod never runs with the original's id, or with none.

use serde_json::json;

use crate::scene::Scene;

#[tokio::test]
async fn a_copied_manifest_gets_an_id_of_its_own() {
    let scene = Scene::new("copied", json!({})).await;
    let original = scene.start(scene.workload("original")).await;
    let mut copy = json!(scene.pods.get("original").await.unwrap());
    let identity = json!({"name": "copy", "uid": null, "resourceVersion": null, "managedFields": null});
    json_patch::merge(&mut copy["metadata"], &identity);

    scene.apply(copy).await.ok();
    assert_ne!(scene.running("copy").await.id, original.id);
}

#[tokio::test]
async fn a_debug_copy_is_refused_until_it_asks_for_an_id() {
    let scene = Scene::new("debugged", json!({})).await;
    let original = scene.start(scene.workload("original")).await;
    let debug = "debug original --copy-to=copy --profile=general --image=busybox:stable";

    let refusal = scene.kubectl(debug).await.refused();
    assert!(refusal.contains("--keep-labels"), "{refusal}");

    scene.kubectl(&format!("{debug} --keep-labels")).await.ok();
    assert_ne!(scene.running("copy").await.id, original.id);
}
