//! The chart's values for a ZooKeeper that asks for credentials.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{
    Authority, Cluster, Process, eventually, repository, scratch, secure_zookeeper, session,
};
use crate::workload::{add_pool, run_pod};

const PLAIN: &str = "10.244.0.1:2191";
const TLS: &str = "10.244.0.1:2291";
const USER: &str = "ids";
const PASSWORD: &str = "correct horse battery";

async fn add_secret(cluster: &Cluster, name: &str, files: Value) {
    let metadata = json!({"name": name, "namespace": Cluster::NAMESPACE});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": files});
    cluster.apply(&secret.to_string()).await.ok();
}

#[tokio::test]
async fn pods_get_ids_through_mutual_tls_and_sasl_and_through_digest() {
    let (cluster, folder, authority) = (Cluster::start().await, scratch(), Authority::new());
    let mut serve = Command::new(repository().join("scripts/cluster"));
    serve.arg("exec").arg(cluster.folder()).arg(repository().join("scripts/serve"));
    serve.arg("zookeeper").arg(folder.path()).args(PLAIN.split(':')).arg("ssl.clientAuth=need");
    serve.args(secure_zookeeper(folder.path(), &authority, TLS.parse().unwrap(), (USER, PASSWORD)));
    let _zookeeper = Process::spawn("secured-zookeeper", serve);

    cluster.load_operator_image().await;
    cluster.create_restricted_namespace(Cluster::NAMESPACE).await;
    let (certificate, key) = authority.issue("operator", &[]);
    add_secret(&cluster, "ca", json!({"ca.crt": authority.pem()})).await;
    add_secret(&cluster, "client", json!({"tls.crt": certificate, "tls.key": key})).await;
    add_secret(&cluster, "login", json!({"username": USER, "password": PASSWORD})).await;

    let stranger = session(&cluster.forward(PLAIN).await.to_string()).await;
    let tls = "zookeeper.tls.caSecret=ca,zookeeper.tls.clientSecret=client,zookeeper.auth.scheme=sasl";
    for (name, address, values, identities) in [
        ("sasl", TLS, tls, &["sasl", "world", "x509"][..]),
        ("digest", PLAIN, "log.format=json", &["digest", "world"]),
    ] {
        let connect = format!("zookeeper.connect={address}/{name}");
        let common = "replicaCount=1,zookeeper.auth.secret=login,zookeeper.acl={auth::cdrwa,world:anyone:r}";
        cluster.upgrade("charts/machineid", &[&connect, common, values]).await.ok();
        // The replica that is being replaced must not serve the new pool.
        let list = ["get", "pods", "--namespace", Cluster::NAMESPACE, "--output=name"];
        eventually("one replica", async || cluster.kubectl(&list).await.ok().lines().count() == 1).await;
        add_pool(&cluster, name).await;
        assert!(run_pod(&cluster, name).await <= 64, "{name} got an id beyond a new pool's spare ids");

        let (acl, _) = stranger.client().get_acl(&format!("/{name}/cosid/{name}/__counter")).await.unwrap();
        let mut schemes: Vec<_> = acl.iter().map(|entry| entry.scheme()).collect();
        schemes.sort_unstable();
        assert_eq!(schemes, identities);
    }

    let logs = ["logs", "--namespace", Cluster::NAMESPACE, "deploy/machineid"];
    for shown in [&logs[..], &["get", "pods,midns,events", "--all-namespaces", "--output=yaml"]] {
        let text = cluster.kubectl(shown).await.ok();
        assert!(text.contains("digest") && !text.contains(PASSWORD), "{text}");
    }
}
