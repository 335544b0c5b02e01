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
