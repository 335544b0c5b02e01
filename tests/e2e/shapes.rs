//! The variables as containers see them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use crate::scene::Scene;
use crate::support::{Cluster, eventually};

#[tokio::test]
async fn every_container_sees_the_ids_and_their_slices() {
    let slice = |name, offset| json!({"name": name, "bits": {"offset": offset, "width": 5}});
    let env = json!([slice("WORKER_ID", 0), slice("DATACENTER_ID", 5), {"name": "NODE_ID"}]);
    let scene = Scene::new("shapes", json!({"reserved": [{"from": 0, "to": 69}], "env": env})).await;
    let init = json!({
        "name": "init",
        "image": Cluster::BUSYBOX,
        "command": ["env"],
        "env": [{"name": "DERIVED", "value": "worker-$(MACHINE_ID)"}],
    });
    let pod = scene.workload("server").beside("env; wait").with(json!({
        "metadata": {"annotations": {"machineid.dev/count": "3"}},
        "spec": {"initContainers": [init]},
    }));
    let holder = scene.start(pod).await;
    assert!(holder.id >= 70, "{holder:?}");

    for container in ["init", "main"] {
        let log = eventually("the container's variables", async || {
            Some(scene.kubectl(&format!("logs server -c {container}")).await.stdout)
                .filter(|log| !log.is_empty())
        })
        .await;
        let variables: BTreeMap<_, _> = log.lines().filter_map(|line| line.split_once('=')).collect();
        let number = |name: &str| variables[name].parse::<u64>().unwrap();
        assert_eq!([number("MACHINE_ID"), number("NODE_ID")], [holder.id; 2]);
        assert_eq!([number("DATACENTER_ID"), number("WORKER_ID")], [holder.id / 32, holder.id % 32]);
        assert!((holder.first - 300_000..=holder.first).contains(&number("MACHINE_ID_NOT_BEFORE")), "{log}");
        let ids: BTreeSet<u64> = variables["MACHINE_IDS"].split(',').map(|id| id.parse().unwrap()).collect();
        assert!(ids.len() == 3 && ids.contains(&holder.id), "{ids:?}");
        if container == "init" {
            assert_eq!(variables["DERIVED"], format!("worker-{}", holder.id));
        }
    }
    scene.pool_shows("three leased ids", |pool| pool.leased == 3).await;
}

#[tokio::test]
async fn containers_that_run_side_by_side_have_ids_of_their_own() {
    let scene = Scene::new("side-by-side", json!({})).await;
    let script =
        "echo ids=$MACHINE_IDS first=$MACHINE_ID; [ -n \"$ONCE\" ] || { trap exit TERM; sleep 600 & wait; }";
    let container =
        |name: &str| json!({"name": name, "image": Cluster::BUSYBOX, "command": ["sh", "-c", script]});
    let mut sidecar = container("sidecar");
    sidecar["restartPolicy"] = json!("Always");
    let mut init = container("init");
    init["env"] = json!([{"name": "ONCE", "value": "1"}]);
    let pod = scene.workload("shop").with(json!({
        "metadata": {"annotations": {"machineid.dev/count": "2"}},
        "spec": {
            "initContainers": [sidecar, init],
            "containers": [container("istio-proxy"), container("web"), container("worker")],
        },
    }));
    scene.apply(pod.pod()).await.ok();

    let printed = async |name: &str| {
        let logs = format!("logs shop -c {name}");
        eventually(&logs, async || Some(scene.kubectl(&logs).await.stdout).filter(|log| !log.is_empty()))
            .await
    };
    assert_eq!(printed("istio-proxy").await, "ids= first=\n");
    assert_eq!(printed("init").await, printed("web").await);
    let mut ids = BTreeSet::new();
    for name in ["web", "worker", "sidecar"] {
        let line = printed(name).await;
        let (own, first) = line.trim().strip_prefix("ids=").unwrap().split_once(" first=").unwrap();
        assert_eq!(own.split(',').next(), Some(first));
        ids.extend(own.split(',').map(|id| id.parse::<u32>().unwrap()));
    }
    assert_eq!(ids.len(), 6, "{ids:?}");
    scene.pool_shows("six leased ids", |pool| pool.leased == 6).await;
}
