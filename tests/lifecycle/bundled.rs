//! The chart's own ZooKeeper, through a rolling restart and the loss of one volume, of two and of all.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use machineid::api::MachineIdNamespace;
use zookeeper_client::{Acls, Client, CreateMode, Error};

use crate::support::{Cluster, eventually, exchange};
use crate::workload::run_pod;

const SERVERS: &str = "statefulset/machineid-zookeeper";
const VALUES: &str = "zookeeper.bundled.enabled=true,zookeeper.sessionTimeout=4s,replicaCount=1,\
    pools.orders.expireAfter=5s,pools.orders.reuseDelay=1s";

#[tokio::test]
async fn the_bundled_ensemble_keeps_its_history_until_every_volume_is_lost() {
    let cluster = Cluster::with_zookeepers(0).await;
    cluster.prepare_for_bundled_zookeeper().await;
    cluster.install(&[VALUES]).await;
    let mut ids = BTreeSet::from([run_pod(&cluster, "orders").await]);
    let first_store = store_id(&cluster).await;
    a_client_without_the_password_cannot_write(&cluster).await;
    let resized = cluster.upgrade("charts/machineid", &[VALUES, "zookeeper.bundled.replicas=1"]).await;
    assert!(resized.refused().contains("cannot change in place"));

    kubectl(&cluster, &["rollout", "restart", SERVERS]).await;
    kubectl(&cluster, &["rollout", "status", SERVERS, "--timeout=5m"]).await;
    // Servers 0 and 1 would be the first to vote, and so the first to outvote server 2's data.
    for lost in [&[2][..], &[0, 1]] {
        lose_volumes(&cluster, lost).await;
        assert!(ids.insert(run_pod(&cluster, "orders").await));
        assert_eq!(store_id(&cluster).await, first_store, "after losing {lost:?}");
    }

    lose_volumes(&cluster, &[0, 1, 2]).await;
    assert!(ids.insert(run_pod(&cluster, "orders").await));
    assert_ne!(store_id(&cluster).await, first_store);
}

async fn kubectl(cluster: &Cluster, arguments: &[&str]) -> String {
    cluster.kubectl(&[&["--namespace", Cluster::NAMESPACE], arguments].concat()).await.ok()
}

/// The pool's witness gets another store id whenever the operator finds that history was lost.
async fn store_id(cluster: &Cluster) -> String {
    let pools = Api::<MachineIdNamespace>::all(cluster.client().await);
    pools.get("orders").await.unwrap().status.unwrap().witness.unwrap().store_id
}

/// Replaces the servers' claims and pods, and waits until the ensemble is whole again.
async fn lose_volumes(cluster: &Cluster, ordinals: &[u8]) {
    let claims = ordinals.iter().map(|ordinal| format!("pvc/data-of-3-machineid-zookeeper-{ordinal}"));
    let pods = ordinals.iter().map(|ordinal| format!("pod/machineid-zookeeper-{ordinal}"));
    let objects: Vec<_> = claims.chain(pods).collect();
    let delete: Vec<_> = ["delete"].into_iter().chain(objects.iter().map(String::as_str)).collect();
    kubectl(cluster, &delete).await;

    let list = ["get", "pods", "--selector=app.kubernetes.io/name=machineid-zookeeper", "--no-headers"];
    eventually("three ready servers", async || {
        let table = kubectl(cluster, &list).await;
        if table.matches(" 1/1 ").count() == 3 { Ok(()) } else { Err(table) }
    })
    .await;
}

async fn a_client_without_the_password_cannot_write(cluster: &Cluster) {
    let pods = Api::<Pod>::namespaced(cluster.client().await, Cluster::NAMESPACE);
    let ip = pods.get("machineid-zookeeper-0").await.unwrap().status.unwrap().pod_ip.unwrap();
    let address = cluster.forward(&format!("{ip}:2181")).await;
    assert!(exchange(address, "srvr").await.unwrap().contains("Mode:"));

    let open = CreateMode::Persistent.with_acls(Acls::anyone_all());
    let write = async { Client::connect(&address.to_string()).await?.create("/stranger", b"", &open).await };
    assert_eq!(write.await.unwrap_err(), Error::AuthFailed);
}
