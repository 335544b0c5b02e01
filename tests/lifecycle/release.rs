//! One release's life: installed, its certificate renewed, upgraded from a package, and removed.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::api::ListParams;
use kube::{Api, ResourceExt};

use crate::churn::under_churn;
use crate::support::{Cluster, eventually, repository, run, scratch};
use crate::workload::{add_pool, run_pod};

const OURS: &str = "app.kubernetes.io/name=machineid";

#[tokio::test]
async fn a_release_is_renewed_upgraded_and_removed_with_no_failed_admission() {
    let (cluster, folder) = (Cluster::start().await, scratch());
    cluster.load_operator_image().await;
    cluster.create_restricted_namespace(Cluster::NAMESPACE).await;
    cluster.upgrade(&older_chart(folder.path()).await, &["certificate.lifetime=30s"]).await.ok();
    add_pool(&cluster, "orders").await;
    let first_id = run_pod(&cluster, "orders").await;
    let columns = async || cluster.kubectl(&["get", "midns"]).await.ok();
    assert!(columns().await.contains("QUEUED"));

    under_churn(&cluster, "orders", async {
        certificate_is_renewed_twice(&cluster).await;
        let old_replicas = replicas(&cluster).await;
        cluster
            .upgrade(&packaged_chart(&cluster, folder.path()).await, &["certificate.lifetime=1h"])
            .await
            .ok();
        eventually("the old replicas to go", async || replicas(&cluster).await.is_disjoint(&old_replicas))
            .await;
    })
    .await;
    assert!(columns().await.contains("WAITING"));
    assert_ne!(run_pod(&cluster, "orders").await, first_id);

    cluster.kubectl(&["delete", "pods", "--all"]).await.ok();
    uninstall_as_documented(&cluster).await;
}

/// A copy of the chart whose CRD has another column.
async fn older_chart(folder: &Path) -> String {
    let chart = folder.join("older");
    let mut copy = Command::new("cp");
    copy.arg("-R").arg(repository().join("charts/machineid")).arg(&chart);
    run(copy, "").await.ok();
    let crd = chart.join("files/crd.yaml");
    fs::write(&crd, fs::read_to_string(&crd).unwrap().replace("name: Waiting", "name: Queued")).unwrap();
    chart.display().to_string()
}

async fn packaged_chart(cluster: &Cluster, folder: &Path) -> String {
    cluster.helm(&["package", "charts/machineid", "--destination", folder.to_str().unwrap()]).await.ok();
    format!("{}/machineid-{}.tgz", folder.display(), env!("CARGO_PKG_VERSION"))
}

async fn replicas(cluster: &Cluster) -> BTreeSet<String> {
    let pods = Api::<Pod>::namespaced(cluster.client().await, Cluster::NAMESPACE);
    pods.list(&ListParams::default().labels(OURS)).await.unwrap().iter().map(Pod::name_any).collect()
}

/// A renewal makes the API server connect anew, so the second one tries the first one's certificate.
async fn certificate_is_renewed_twice(cluster: &Cluster) {
    let secrets = Api::<Secret>::namespaced(cluster.client().await, Cluster::NAMESPACE);
    let mut seen = BTreeSet::new();
    eventually("two renewals", async || {
        seen.insert(secrets.get("machineid-webhook").await.unwrap().data.unwrap().remove("tls.crt"));
        seen.len() > 2
    })
    .await;
}

async fn uninstall_as_documented(cluster: &Cluster) {
    let manual = fs::read_to_string(repository().join("docs/operations.md")).unwrap();
    let section = manual.split_once("\n## Uninstall\n").unwrap().1;
    let commands = section.split("```").nth(1).unwrap().strip_prefix("sh").unwrap();
    let mut shell = cluster.command("timeout");
    shell.args(["180", "sh", "-ec", commands]);
    run(shell, "").await.ok();

    let kinds = "all,leases,secrets,serviceaccounts,poddisruptionbudgets,priorityclasses,flowschemas,crd,\
        clusterroles,clusterrolebindings,roles,rolebindings,\
        mutatingwebhookconfigurations,validatingadmissionpolicies,validatingadmissionpolicybindings";
    eventually("nothing to be left", async || {
        let objects = cluster.kubectl(&["get", kinds, "--all-namespaces", "--output=name"]).await.ok();
        let left: Vec<_> =
            objects.lines().filter(|name| name.contains("machineid")).map(String::from).collect();
        if left.is_empty() { Ok(()) } else { Err(left) }
    })
    .await;
}
