//! Pods that come and go without a pause, while the operator changes under them.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, PostParams};
use kube::{Api, ResourceExt};
use machineid::api::names;
use tokio_util::sync::CancellationToken;

use crate::support::{Cluster, eventually};
use crate::workload::pod;

/// Runs `work`, and fails if a pod of `pool` is not admitted, or gets no id, meanwhile.
pub async fn under_churn(cluster: &Cluster, pool: &str, work: impl Future<Output = ()>) {
    let pods = Api::<Pod>::default_namespaced(cluster.client().await);
    let mut pod = pod(pool);
    // No node takes them, which spares the kubelet.
    pod.spec.get_or_insert_default().scheduler_name = Some("none".into());
    let done = CancellationToken::new();

    // These wait for no id, so they go on through a change of the active replica.
    let dry_runs = async {
        let dry_run = PostParams { dry_run: true, ..Default::default() };
        while !done.is_cancelled() {
            for created in futures::future::join_all([(); 3].map(|()| pods.create(&dry_run, &pod))).await {
                let gates = created.expect("an admission").spec.unwrap().scheduling_gates.unwrap();
                assert_eq!(gates[0].name, names::GATE);
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    let lives = async {
        while !done.is_cancelled() {
            let name = pods.create(&PostParams::default(), &pod).await.expect("an admission").name_any();
            eventually("an id", async || pods.get(&name).await.unwrap().labels().contains_key(names::ID))
                .await;
            pods.delete(&name, &DeleteParams::default()).await.unwrap();
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    };
    tokio::join!(dry_runs, lives, async {
        work.await;
        done.cancel();
    });
}
