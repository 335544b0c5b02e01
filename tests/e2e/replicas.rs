//! The operator's own pods.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::{Api, ResourceExt};

use crate::support::{Cluster, eventually};

/// Waits for a replica whose metrics say that it is active.
pub async fn active(cluster: &Cluster) -> Pod {
    let client = cluster.client().await;
    let pods: Api<Pod> = Api::namespaced(client.clone(), Cluster::NAMESPACE);
    eventually("an active replica", async || {
        for pod in pods.list(&ListParams::default()).await.ok()? {
            let path = format!("{}/{}:8080/proxy/metrics", pods.resource_url(), pod.name_any());
            let request = client.request_text(http::Request::get(path).body(Vec::new()).unwrap());
            if let Ok(Ok(metrics)) = tokio::time::timeout(Duration::from_secs(3), request).await
                && metrics.lines().any(|line| line == "machineid_active 1")
            {
                // The list may be older than the container that answered.
                return pods.get(&pod.name_any()).await.ok().filter(is_ready);
            }
        }
        None
    })
    .await
}

fn is_ready(pod: &Pod) -> bool {
    crate::scene::condition(pod, "Ready").is_some_and(|ready| ready.status == "True")
}
