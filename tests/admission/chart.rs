//! The chart's values, and what it renders.

use serde_json::{Value, json};

use crate::fixture::{assert_refused, shared, with};
use crate::support::{ControlPlane, Output, repository, run, tool};

const EVERYTHING: &str = "zookeeper.tls.caSecret=ca,zookeeper.tls.clientSecret=client,zookeeper.auth.secret=login,\
    certificate.certManager.enabled=true,monitoring.serviceMonitor=true,monitoring.alerts=true,\
    monitoring.dashboard=true,monitoring.labels.release=metrics";

async fn render(arguments: &[&str]) -> Output {
    let mut helm = tool(&["helm"], "helm");
    helm.args(["template", "machineid", "charts/machineid", "--set=zookeeper.connect=zookeeper"]);
    helm.args(arguments).current_dir(repository());
    run(helm, "").await
}

/// The objects of one template.
async fn objects(template: &str, values: &str) -> Vec<Value> {
    let yaml = render(&["--set", values, "--show-only", &format!("templates/{template}.yaml")]).await.ok();
    let mut kubectl = ControlPlane::shared().await.command("kubectl");
    kubectl.args(["patch", "--local", "--type=merge", "--patch={}", "--filename=-", "--output=json"]);
    let json = run(kubectl, &yaml).await.ok();
    serde_json::Deserializer::from_str(&json).into_iter().map(Result::unwrap).collect()
}

#[tokio::test]
async fn every_render_is_the_same() {
    for values in ["replicaCount=2", EVERYTHING] {
        assert_eq!(
            render(&["--set", values]).await.ok(),
            render(&["--set", values, "--is-upgrade"]).await.ok()
        );
    }
}

#[tokio::test]
async fn bad_values_are_refused_by_name() {
    for (values, name) in [
        ("zookeeper.connect= ", "zookeeper.connect"),
        ("zookeeper.conect=a", "conect"),
        ("replicas=3", "replicas"),
        ("zookeeper.sessionTimeout=soon", "sessionTimeout"),
        ("zookeeper.auth.scheme=kerberos", "scheme"),
        ("certificate.certManager.enabled=true,certificate.existingSecret=a", "certificate.existingSecret"),
    ] {
        let refusal = render(&["--set", values]).await.refused();
        assert!(refusal.contains(name), "{refusal}");
    }
}

#[tokio::test]
async fn the_operators_pod_is_restricted_spread_and_has_priority() {
    let (_, server) = shared().await;
    let level = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    server
        .create("/api/v1/namespaces", &json!({"metadata": {"name": "restricted", "labels": level}}))
        .await
        .unwrap();
    let template = objects("deployment", EVERYTHING).await[0]["spec"]["template"].take();
    let pod = with(template, json!({"metadata": {"name": "operator"}}));

    let stored = server.try_create("/api/v1/namespaces/restricted/pods", &pod).await.unwrap();
    assert_eq!(stored["spec"]["priority"], 1_000_000_000);
    assert_eq!(stored["spec"]["topologySpreadConstraints"][0]["topologyKey"], "kubernetes.io/hostname");
}

#[tokio::test]
async fn the_operator_reads_the_secret_that_cert_manager_writes() {
    let [certificate, issuer] = &objects("cert-manager", EVERYTHING).await[..] else { panic!("two objects") };
    assert_eq!(
        certificate["spec"]["issuerRef"],
        json!({"kind": issuer["kind"], "name": issuer["metadata"]["name"]})
    );
    assert_eq!(certificate["spec"]["dnsNames"], json!(["machineid.default.svc"]));
    let secret = &certificate["spec"]["secretName"];

    let deployment = &objects("deployment", EVERYTHING).await[0];
    let variables = deployment["spec"]["template"]["spec"]["containers"][0]["env"].as_array().unwrap();
    assert!(variables.contains(&json!({"name": "MACHINEID_WEBHOOK_SECRET", "value": secret})));
    let rbac = objects("rbac", EVERYTHING).await;
    let rule =
        rbac.iter().map(|role| &role["rules"][0]).find(|rule| rule["resources"][0] == "secrets").unwrap();
    assert_eq!(
        (&rule["resourceNames"], &rule["verbs"]),
        (&json!([secret]), &json!(["get", "list", "watch"]))
    );
}

#[tokio::test]
async fn the_monitoring_objects_carry_their_labels_and_contents() {
    let [dashboard, rules, monitor] = &objects("monitoring", EVERYTHING).await[..] else {
        panic!("three objects")
    };
    for object in [dashboard, rules, monitor] {
        assert_eq!(object["metadata"]["labels"]["release"], "metrics");
    }
    let panels: Value = serde_json::from_str(dashboard["data"]["machineid.json"].as_str().unwrap()).unwrap();
    assert_eq!(panels["uid"], "machineid");
    assert_eq!(rules["spec"]["groups"][0]["name"], "machineid");

    let service = &objects("webhook", EVERYTHING).await[0];
    let labels = service["metadata"]["labels"].clone();
    assert_eq!(with(labels.clone(), monitor["spec"]["selector"]["matchLabels"].clone()), labels);
    assert_eq!(service["spec"]["ports"][1]["name"], monitor["spec"]["endpoints"][0]["port"]);
}

#[tokio::test]
async fn the_service_account_reaches_no_other_secret_or_webhook() {
    let (shared, _) = shared().await;
    let operator = shared.as_operator().await;
    let secrets = "/api/v1/namespaces/default/secrets";
    let webhook = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/other";
    for answer in [
        operator.get(secrets).await,
        operator.try_create(secrets, &json!({"metadata": {"name": "other"}})).await,
        operator.try_patch(webhook, &json!({})).await,
    ] {
        assert_refused(answer, "forbidden");
    }
}
