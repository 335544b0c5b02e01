//! The chart's values, and what it renders.

use serde_json::{Value, json};

use crate::fixture::{assert_refused, shared, with};
use crate::support::{ControlPlane, Output, repository, run, tool};

const EVERYTHING: &str = "zookeeper.tls.caSecret=ca,zookeeper.tls.clientSecret=client,zookeeper.auth.secret=login,\
    certificate.certManager.enabled=true,monitoring.serviceMonitor=true,monitoring.alerts=true,\
    monitoring.dashboard=true,monitoring.labels.release=metrics";

const BUNDLED: &str = "zookeeper.connect=,zookeeper.bundled.enabled=true";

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
    for values in ["pools.orders.machineBits=8", EVERYTHING, BUNDLED] {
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
        ("zookeeper.bundled.enabled=true", "exactly one"),
        ("zookeeper.bundled.replicas=2", "replicas"),
        (&format!("{BUNDLED},zookeeper.tls.enabled=true"), "no TLS"),
        ("zookeeper.sessionTimeout=10m1s", "sessionTimeout"),
        ("certificate.lifetime=19s", "lifetime"),
        ("hostNetwork=true,webhook.port=10250", "kubelet"),
        ("webhook.port=8080", "must differ"),
        ("image.digest=abc", "digest"),
        (r"podLabels.machineid\.dev/namespace=orders", "podLabels"),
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
async fn connect_strings_are_refused_as_the_program_refuses_them() {
    let render = async |text: &str| render(&["--set-literal", &format!("zookeeper.connect={text}")]).await;
    for text in [" ZK-0:2181, zk-1 ,\r\n zk-2:2182,\n", "\"a:1,b:65535/apps/.ids/\"", "[::1]:2182,[::1],::1"]
    {
        render(text).await.ok();
    }
    for text in ["zk://a", "me:secret@a", "a:0", "a:65536", "a:1;b:2", "/ids", "a/x,b/x", "a/x/../y", "a//x"]
    {
        let refusal = render(text).await.refused();
        assert!(refusal.contains("write host:port"), "{text}: {refusal}");
    }
}

#[tokio::test]
async fn a_platforms_values_reach_the_pod() {
    let digest = format!("sha256:{}", "0".repeat(64));
    let values = format!(
        "enabled=true,image.digest={digest},hostNetwork=true,commonLabels.team=ids,podLabels.tier=system,\
        podLabels.app\\.kubernetes\\.io/name=other,extraEnv[0].name=TZ,extraEnv[0].value=UTC,\
        affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution[0].topologyKey=rack,\
        topologySpreadConstraints[0].topologyKey=rack"
    );
    let deployment = &objects("deployment", &values).await[0]["spec"];
    let (labels, pod) = (&deployment["template"]["metadata"]["labels"], &deployment["template"]["spec"]);
    assert_eq!([&labels["team"], &labels["tier"]], ["ids", "system"]);
    assert_eq!(labels["app.kubernetes.io/name"], "machineid");
    assert_eq!(pod["hostNetwork"], true);
    assert!(pod["affinity"]["podAntiAffinity"].is_object());
    let spread = json!([{"topologyKey": "rack", "labelSelector": deployment["selector"]}]);
    assert_eq!(pod["topologySpreadConstraints"], spread);

    let container = &pod["containers"][0];
    assert_eq!(container["image"], format!("machineid:{}@{digest}", env!("CARGO_PKG_VERSION")));
    let variables = container["env"].as_array().unwrap();
    assert!(variables.contains(&json!({"name": "TZ", "value": "UTC"})));
    assert!(variables.contains(&json!({"name": "MACHINEID_WEBHOOK_ADDRESS", "value": "[::]:8443"})));
}

#[tokio::test]
async fn the_network_policy_opens_the_ports_in_use() {
    let values = r"networkPolicy.enabled=true,zookeeper.connect=a\,b:2281\,[::1]:2281\,::1/ids:1";
    let policy = &objects("network-policy", values).await[0]["spec"];
    assert_eq!(policy["ingress"], json!([{"ports": [{"port": 10250}, {"port": 8080}]}]));
    assert_eq!(policy["egress"][2], json!({"ports": [{"port": 2181}, {"port": 2281}]}));
}

#[tokio::test]
async fn pools_come_with_the_first_install_and_outlive_the_only_release() {
    let plane = ControlPlane::start().await;
    let helm = async |line: &str| plane.helm(&line.split_whitespace().collect::<Vec<_>>()).await;
    let deploy = async |arguments: &str| {
        helm(&format!("{arguments} charts/machineid --set=zookeeper.connect=a,replicaCount=0")).await
    };
    let pool = async |field: &str| {
        plane
            .kubectl(&["get", "machineidnamespace/orders", &format!("--output=jsonpath={{{field}}}")])
            .await
            .ok()
    };

    deploy("install first --set=pools.orders.machineBits=6").await.ok();
    assert_eq!(pool(".spec.machineBits").await, "6");
    let uid = pool(".metadata.uid").await;
    let grow = "upgrade first --set=pools.orders.machineBits=7";
    if helm("version --short").await.ok().starts_with("v3.") {
        assert!(deploy(grow).await.refused().contains("upgrade once with the pool unchanged"));
        deploy("upgrade first --reuse-values").await.ok();
    }
    deploy(grow).await.ok();
    assert_eq!(pool(".spec.machineBits").await, "7");
    let refusal = deploy("upgrade first --set=pools.orders.machineBits=5").await.refused();
    assert!(refusal.contains("machineBits"), "{refusal}");

    let second = "install second --take-ownership --set=pools.orders.machineBits=8";
    for namespace in ["default", "kube-public"] {
        let refusal = deploy(&format!("{second} --namespace={namespace}")).await.refused();
        assert!(refusal.contains("already installed, as first in namespace default"), "{refusal}");
    }
    helm("uninstall first").await.ok();
    deploy("install first --set=pools.orders.machineBits=7").await.ok();
    helm("uninstall first").await.ok();
    deploy(&format!("{second} --namespace=kube-public")).await.ok();
    assert_eq!(pool(".spec.machineBits").await, "8");
    assert_eq!(pool(".metadata.uid").await, uid);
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
