//! The way from a workstation: a kubeconfig, `pods/exec` or the viewer's role, and a ZooKeeper that is out of reach.

use std::path::Path;

use kube::config::{AuthInfo, Kubeconfig};
use serde_json::json;

use crate::pool::Pool;
use crate::site::has_line;
use crate::support::{Cluster, binary, eventually, run, scratch};

/// Writes a kubeconfig for a new service account that has only `role`.
async fn account(cluster: &Cluster, role: &str, path: &Path) {
    let kubectl = async |line: String| {
        let line = format!("--namespace {} create {line}", Cluster::NAMESPACE);
        cluster.kubectl(&line.split(' ').collect::<Vec<_>>()).await.ok()
    };
    let name = format!("as-{role}");
    kubectl(format!("serviceaccount {name}")).await;
    kubectl(format!("rolebinding {name} --role={role} --serviceaccount={}:{name}", Cluster::NAMESPACE)).await;
    let token = kubectl(format!("token {name}")).await;
    let mut kubeconfig = Kubeconfig::read_from(cluster.kubeconfig()).unwrap();
    kubeconfig.auth_infos[0].auth_info =
        Some(AuthInfo { token: Some(token.trim().into()), ..Default::default() });
    std::fs::write(path, json!(kubeconfig).to_string()).unwrap();
}

/// Writes a kubeconfig with a client certificate for the user `name`.
async fn certified_user(cluster: &Cluster, name: &str, path: &Path) {
    let sign = r#"openssl req -new -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj "/CN=$1" -keyout "$0.key" |
        openssl x509 -req -CA ca.crt -CAkey ca.key -set_serial 2 -extfile <(echo extendedKeyUsage=clientAuth) -out "$0.crt""#;
    let mut command = cluster.command("bash");
    command.args(["-c", sign]).arg(path).arg(name).current_dir(cluster.folder().join("plane"));
    run(command, "").await.ok();
    let file = |extension| Some(format!("{}.{extension}", path.display()));
    let mut kubeconfig = Kubeconfig::read_from(cluster.kubeconfig()).unwrap();
    kubeconfig.auth_infos[0].auth_info =
        Some(AuthInfo { client_certificate: file("crt"), client_key: file("key"), ..Default::default() });
    std::fs::write(path, json!(kubeconfig).to_string()).unwrap();
}

/// A kubelet would run it on a cordoned node, so the scheduler must too.
async fn a_pod_with_a_node_name_runs_there(cluster: &Cluster) {
    cluster.kubectl(&["cordon", "node-1"]).await.ok();
    let run = ["-n", "orders", "run", "pinned", "--restart=Never", "--labels=machineid.dev/namespace=orders"];
    let pinned = ["--image", Cluster::BUSYBOX, r#"--overrides={"spec": {"nodeName": "node-1"}}"#];
    cluster.kubectl(&[&run[..], &pinned, &["--", "sh", "-c", "echo $MACHINE_ID"]].concat()).await.ok();
    let printed_id =
        async || cluster.kubectl(&["-n", "orders", "logs", "pinned"]).await.stdout.trim().parse::<u32>();
    eventually("the pinned pod's id", printed_id).await;
}

/// The operator's image has no other program to run, so the command is `machineid` too.
async fn exec_works_as_a_containers_entry_point(cluster: &Cluster, pool: &Pool) {
    let zookeeper = format!("--env=MACHINEID_ZOOKEEPER={}", cluster.zookeeper());
    let run =
        ["-n", "orders", "run", "plain", "--restart=Never", "--image=localhost/machineid:dev", &zookeeper];
    let arguments = ["--", "exec", "orders", "--expire", "--", "machineid", "--version"];
    cluster.kubectl(&[&run[..], &arguments].concat()).await.ok();
    let phase = async || pool.pods.get("plain").await.ok()?.status?.phase;
    eventually("the container's end", async || phase().await.as_deref() == Some("Succeeded")).await;
    assert!(cluster.kubectl(&["-n", "orders", "logs", "plain"]).await.ok().starts_with("machineid 0."));
}

#[tokio::test]
async fn the_kubectl_plugin_does_what_the_users_role_allows() {
    let (cluster, folder) = (Cluster::start().await, scratch());
    cluster.install(&[]).await;
    std::os::unix::fs::symlink(binary(), folder.path().join("kubectl-machineid")).unwrap();
    let plugin = async |line: &str| {
        let mut command = cluster.command("sh");
        command.args(["-c", r#"PATH=$0:$PATH exec kubectl machineid "$@""#]).arg(folder.path());
        command.args(line.split_whitespace());
        run(command, "").await
    };
    assert!(plugin("--help").await.ok().contains("Usage: kubectl machineid"));

    // A pod on a node that does not exist stays in quarantine.
    let pool = Pool::create(cluster.client().await, "orders", json!({"quarantine": "1h"})).await;
    pool.until_spare(64).await;
    let account_exists =
        async || cluster.kubectl(&["-n", "orders", "get", "serviceaccount", "default"]).await.succeeded();
    eventually("the namespace's service account", account_exists).await;
    pool.add_with("lost", json!({"spec": {"schedulerName": "none"}})).await;
    let id = pool.start("lost", "missing").await;
    pool.remove("lost").await;
    pool.until_counts((0, 1, 1023)).await;

    let status = plugin("status").await.ok();
    assert!(
        has_line(&status, &["Active:", "machineid-"]) && has_line(&status, &["orders", "1023"]),
        "{status}"
    );
    let leases = plugin("leases orders").await.ok();
    assert!(has_line(&leases, &["Quarantined", "orders/lost"]), "{leases}");
    assert_eq!(
        plugin("leases other").await.refused(),
        "error: there is no pool \"other\"; the pools are: orders\n"
    );
    let inside = ["-n", Cluster::NAMESPACE, "exec", "deploy/machineid", "--", "machineid", "check"];
    assert_eq!(cluster.kubectl(&inside).await.ok(), "No findings in orders.\n");

    let viewer = ["-n", Cluster::NAMESPACE, "create", "role", "viewer", "--verb=get,list", "--resource=pods"];
    cluster.kubectl(&viewer).await.ok();
    for role in ["viewer", "machineid-admin"] {
        account(&cluster, role, &folder.path().join(role)).await;
    }
    let with = |role: &str, line: &str| {
        format!("{line} -n {} --kubeconfig {}", Cluster::NAMESPACE, folder.path().join(role).display())
    };
    let denied = plugin(&with("viewer", "status")).await.refused();
    assert!(denied.contains("ClusterRole machineid-viewer") && denied.contains("forbidden"), "{denied}");

    certified_user(&cluster, "developer", &folder.path().join("developer")).await;
    let bind =
        ["create", "clusterrolebinding", "viewers", "--clusterrole=machineid-viewer", "--user=developer"];
    let account = format!("--serviceaccount={}:as-viewer", Cluster::NAMESPACE);
    cluster.kubectl(&[&bind[..], &[&account]].concat()).await.ok();
    let developer = |line: &str| format!("{line} --kubeconfig {}", folder.path().join("developer").display());
    eventually("the role", async || plugin(&developer("check")).await.succeeded()).await;
    assert!(has_line(&plugin(&developer("status")).await.ok(), &["Active:", "machineid-"]));
    assert!(has_line(&plugin(&developer("leases orders")).await.ok(), &["Quarantined", "orders/lost"]));
    assert_eq!(plugin(&with("viewer", "check")).await.ok(), "No findings in orders.\n");
    assert_eq!(
        plugin(&developer("leases other")).await.refused(),
        "error: there is no pool \"other\"; the pools are: orders\n"
    );
    assert!(plugin(&developer("failover")).await.refused().contains("Role machineid-admin"));

    let holders = plugin(&developer(&format!("who orders {id}"))).await.ok();
    assert!(holders.contains("orders/lost"), "{holders}");

    let release = format!("release orders {id} --yes");
    let denied = plugin(&with("viewer", &release)).await.refused();
    assert!(denied.contains("pods/exec") && denied.contains("forbidden"), "{denied}");
    assert!(plugin(&with("machineid-admin", &release)).await.ok().contains(&format!("Released id {id}")));
    pool.until_counts((0, 0, 1024)).await;
    assert!(plugin(&with("machineid-admin", "failover")).await.ok().contains("has taken over from"));

    exec_works_as_a_containers_entry_point(&cluster, &pool).await;
    a_pod_with_a_node_name_runs_there(&cluster).await;
}
