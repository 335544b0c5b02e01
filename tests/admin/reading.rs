//! `status`, `leases` and `check`.

use machineid::clock;
use serde_json::{Value, json};

use crate::site::{Site, has_line, machineid};
use crate::support::{Port, eventually, run};

#[tokio::test]
async fn status_shows_the_replicas_and_why_a_pool_is_in_trouble() {
    let site = Site::shared().await;
    let (console, pool) = (site.console(), site.pool("full", json!({"machineBits": 1})).await);
    for name in ["a", "b", "c"] {
        pool.add(name).await;
    }
    console.shows("status", &["full", "True", "[####################] 100%"]).await;
    let text = console.shows("status", &["full:", "Exhausted"]).await.stdout;
    assert!(has_line(&text, &["ZooKeeper:", &console.zookeeper, "1 of 1 serving"]), "{text}");

    let names = site.operators.each_ref().map(|operator| operator.name.as_str());
    eventually("an active, a standby and a pod that waits", async || {
        let (status, code) = console.json("status").await;
        let shown = [&status["active"], &status["standbys"][0]];
        let waits = |pool: &Value| pool["name"] == "full" && pool["waiting"] == 1;
        let complete = names.iter().all(|name| shown.iter().any(|shown| shown == name))
            && status["pools"].as_array().unwrap().iter().any(waits);
        if complete && code == Some(0) { Ok(()) } else { Err(status) }
    })
    .await;
}

#[tokio::test]
async fn status_names_a_dead_server_and_shows_the_pools_through_an_outage() {
    let site = Site::shared().await;
    site.pool("outage", json!({})).await;
    let (console, dead) = (site.console(), Port::reserve());
    let dead = dead.address().to_string();

    let text = console.run(&format!("status -o wide --zookeeper {dead},{}", console.zookeeper)).await.stdout;
    for words in [&["1 of 2 serving"][..], &[&dead, "refused"], &[&console.zookeeper, "answers in"]] {
        assert!(has_line(&text, words), "{text}");
    }
    let output = console.run(&format!("status --zookeeper {dead}")).await;
    assert_eq!(output.code, Some(3));
    for words in [["Active:", "unknown"], [&dead, "refused"], ["outage", "True"]] {
        assert!(has_line(&output.stdout, &words), "{output:?}");
    }
    console.refuses(&format!("leases outage --zookeeper {dead}"), "cannot connect to ZooKeeper").await;
}

#[tokio::test]
async fn leases_shows_every_kind_of_holder() {
    let site = Site::shared().await;
    let spec = json!({"machineBits": 3, "expireAfter": "1h", "reserved": [{"from": 0, "to": 0}]});
    let (console, pool) = (site.console(), site.pool("mixed", spec).await);
    console.shows("leases mixed", &["0 ", "Reserved"]).await;
    pool.launch("gone", "silent").await;
    let id = pool.launch("web", "node-a").await;
    pool.remove("gone").await;
    console.add_cluster(&pool, "elsewhere").await;
    console.write("mixed", "__itc_idx/10.0.0.7:80", format!("6|{}", clock::now())).await;
    console.write("mixed", "__revert/7", "7|1").await;

    let text =
        console.shows("leases Mixed -o wide", &["Quarantined", "mixed/gone", "node silent"]).await.stdout;
    for words in [
        &["Leased", "pod", "mixed/web", "node-a"][..],
        &["Leased", "other-cluster", "far/away", "elsewhere"],
        &["Leased", "cosid-client", "10.0.0.7:80"],
    ] {
        assert!(has_line(&text, words), "{text}");
    }
    assert!(!text.contains("Released"), "{text}");

    let yaml: Value = serde_yaml::from_str(&console.run("leases mixed --all -o YAML").await.ok()).unwrap();
    let item = |id: u32| yaml["items"].as_array().unwrap().iter().find(|item| item["id"] == id).unwrap();
    assert_eq!((&item(id)["holder"], &item(7)["state"]), (&json!("mixed/web"), &json!("Released")));
    assert!(item(id)["since"].as_i64().unwrap() <= yaml["readAt"].as_i64().unwrap());
    console.refuses("leases mixd", "mixed").await;
}

#[tokio::test]
async fn check_finds_nothing_while_pods_come_and_go() {
    let site = Site::shared().await;
    let (console, pool) = (site.console(), site.pool("busy", json!({"machineBits": 6})).await);
    let churn = async {
        for round in 0..12 {
            let name = format!("pod-{round}");
            pool.launch(&name, "node").await;
            if round % 3 > 0 { pool.stop(&name).await } else { pool.remove(&name).await }
        }
    };
    let checks = async {
        for _ in 0..4 {
            assert_eq!(console.run("check busy").await.ok(), "No findings in busy.\n");
        }
    };
    tokio::join!(churn, checks);
}

#[tokio::test]
async fn check_reports_damage_and_changes_nothing() {
    let site = Site::shared().await;
    let (console, pool) =
        (site.unattended("damaged").await, site.pool("damaged", json!({"machineBits": 4})).await);
    assert_eq!(pool.launch("web", "node").await, 0);
    console.write("damaged", "__counter", [0, 0, 0, 6]).await;
    for (node, data) in
        [("__itc_idx/vm-a", "0|1"), ("__itc_idx/vm-b", "1|1"), ("__revert/1", "1|1"), ("__revert/9", "nine")]
    {
        console.write("damaged", node, data).await;
    }
    let session = console.session().await;
    let before = format!("{:?}", pool.ledger(&session).await);

    let output = console.run("check damaged").await;
    assert_eq!(output.code, Some(3));
    let expected = [
        ["DuplicateId", "id 0 is with instance vm-a and pod damaged/web"],
        ["DuplicateId", "id 1 is with instance vm-b and the released ids"],
        ["UnrecordedId", "pod damaged/web has id 0"],
        ["MalformedNode", "/cosid/damaged/__revert/9"],
        ["LostIds", "ids 2 to 5"],
    ];
    assert!(expected.iter().all(|words| has_line(&output.stdout, words)), "{}", output.stdout);
    assert_eq!(output.stdout.lines().count(), 1 + expected.len());
    assert_eq!(format!("{:?}", pool.ledger(&session).await), before);
}

#[tokio::test]
async fn kubectls_flags_work_before_and_after_the_command() {
    let site = Site::shared().await;
    site.pool("flags", json!({})).await;
    let (kubeconfig, zookeeper) = (site.world.plane.kubeconfig().display(), site.console().zookeeper);
    let line = |context| {
        format!("--kubeconfig {kubeconfig} leases flags --context {context} --zookeeper {zookeeper}")
    };
    assert_eq!(run(machineid(&line("throwaway")), "").await.ok(), "No id of pool flags is held.\n");
    assert!(run(machineid(&line("other")), "").await.refused().contains("other"));

    let error = run(machineid(&format!("status --kubeconfig {kubeconfig} -n empty")), "").await.refused();
    assert!(error.contains("runs in namespace empty"), "{error}");
}
