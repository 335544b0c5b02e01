//! The alerts under promtool, and every query against a Prometheus that scrapes the operator.

use std::fs;

use regex::Regex;
use serde_json::{Value, json};

use crate::fixture::{PODS, Server, pod};
use crate::support::{
    ControlPlane, Installation, Port, Process, ZooKeeper, eventually, http_get, repository, run, scratch,
    tool,
};

const ALERTS: &str = "charts/machineid/files/alerts.yaml";
const DASHBOARD: &str = "charts/machineid/files/dashboard.json";

fn read(path: &str) -> String {
    fs::read_to_string(repository().join(path)).unwrap()
}

fn find_all(pattern: &str, text: &str) -> Vec<String> {
    let found: Vec<_> =
        Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect();
    assert!(!found.is_empty(), "nothing matches {pattern}");
    found
}

#[tokio::test]
async fn each_alert_fires_when_it_should_and_has_a_runbook() {
    let cases = "tests/admission/alerts.yaml";
    let mut promtool = tool(&["prometheus"], "promtool");
    promtool.args(["test", "rules", cases]).current_dir(repository());
    run(promtool, "").await.ok();

    for alert in find_all("- alert: ([A-Za-z]+)", &read(ALERTS)) {
        assert!(read(cases).contains(&alert), "{alert} has no test");
        assert!(read(ALERTS).contains(&format!("docs/operations.md#{}\n", alert.to_lowercase())), "{alert}");
        assert!(read("docs/operations.md").contains(&format!("### {alert}\n")), "{alert} has no runbook");
    }
    for rule in read(ALERTS).split("- alert: ").skip(1) {
        assert!(rule.contains("description:"), "no first step in {rule}");
    }
}

#[tokio::test]
async fn every_query_has_data_in_a_prometheus_that_scrapes_the_operator() {
    let (plane, zookeeper) = tokio::join!(ControlPlane::start(), ZooKeeper::shared());
    let server = Server::of(&plane).await;
    let installation = Installation::without_policies(&plane).await;
    let operator = installation.start(&zookeeper.connect()).await;
    server.add_pool("orders", json!({})).await;
    server.create(PODS, &pod("orders")).await.unwrap();

    let (folder, port) = (scratch(), Port::reserve());
    let job = json!({"job_name": "machineid", "static_configs": [{"targets": [operator.http_address()]}]});
    let config = json!({"global": {"scrape_interval": "500ms"}, "scrape_configs": [job]});
    fs::write(folder.path().join("prometheus.yml"), config.to_string()).unwrap();
    let mut command = tool(&["prometheus"], "prometheus");
    command.current_dir(folder.path()).args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
    command.arg(format!("--web.listen-address={}", port.address()));
    let prometheus = Process::spawn("prometheus", command);
    prometheus
        .until("ready", async || matches!(http_get(port.address(), "/-/ready").await, Ok((200, _))))
        .await;

    let dashboard: Value = serde_json::from_str(&read(DASHBOARD)).unwrap();
    let targets =
        dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let expand = |query: &str| query.replace("$pool", "orders").replace("$__rate_interval", "5m");
    let mut queries: Vec<_> = targets.map(|target| expand(target["expr"].as_str().unwrap())).collect();
    // A query may hide a misspelt metric behind `or`. Only the errors have no series until the first one.
    queries.extend(find_all("(machineid_[a-z_]+)", &(read(ALERTS) + &read(DASHBOARD))));
    queries.retain(|query| query != "machineid_zookeeper_errors_total");

    for query in queries {
        let escaped: String = query.bytes().map(|byte| format!("%{byte:02x}")).collect();
        eventually(&query, async || {
            let (_, body) =
                http_get(port.address(), &format!("/api/v1/query?query={escaped}")).await.unwrap();
            let answer: Value = serde_json::from_str(&body).unwrap();
            if answer["data"]["result"][0].is_object() { Ok(()) } else { Err(body) }
        })
        .await;
    }
}
