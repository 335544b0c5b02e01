//! The chart on a control plane, for operators that run as processes with the chart's permissions.

use std::path::PathBuf;

use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{Patch, PatchParams, PostParams};
use kube::config::{AuthInfo, Kubeconfig};
use kube::{Api, Error};
use machineid::api::names;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Kubernetes, Operator, OperatorBuilder, eventually, scratch};

/// The release `machineid` in the namespace `default`, scaled to no pods.
pub struct Installation {
    admin: Kubernetes,
    folder: TempDir,
}

impl Installation {
    /// Installs the CRD, RBAC, the webhook's configuration and the admission policies.
    pub async fn new(admin: &Kubernetes) -> Self {
        let installation = Self::with(admin, &[]).await;
        let stray = json!({"spec": {"schedulingGates": [{"name": names::GATE}]}});
        eventually("the policies", async || installation.answer_to(&stray).await.contains("asks for none"))
            .await;
        installation
    }

    /// The same without the policies, so that a test can tamper with pods.
    pub async fn without_policies(admin: &Kubernetes) -> Self {
        Self::with(admin, &["admissionPolicies.enabled=false"]).await
    }

    /// Installs with more `key=value` settings, and does not wait for the policies to take effect.
    pub async fn with(admin: &Kubernetes, values: &[&str]) -> Self {
        let values = [&["zookeeper.connect=unused", "replicaCount=0"], values].concat().join(",");
        let install = ["install", "machineid", "charts/machineid", "--disable-openapi-validation"];
        admin.helm(&[&install[..], &["--namespace=default", "--set", &values]].concat()).await.ok();
        let client = admin.client().await;
        let pools = Api::<machineid::api::MachineIdNamespace>::all(client);
        eventually("the CRD", async || pools.list(&Default::default()).await).await;

        let token = admin.kubectl(&["create", "token", "machineid", "--duration=24h"]).await.ok();
        let mut kubeconfig = Kubeconfig::read_from(admin.kubeconfig()).unwrap();
        kubeconfig.auth_infos[0].auth_info =
            Some(AuthInfo { token: Some(token.trim().into()), ..Default::default() });
        let installation = Self { admin: admin.clone(), folder: scratch() };
        std::fs::write(installation.kubeconfig(), json!(kubeconfig).to_string()).unwrap();
        installation
    }

    /// The kubeconfig of the operator's service account.
    pub fn kubeconfig(&self) -> PathBuf {
        self.folder.path().join("kubeconfig")
    }

    /// A replica that runs as the service account.
    pub fn operator(&self, zookeeper: &str) -> OperatorBuilder {
        Operator::builder(&self.admin, zookeeper).kubeconfig(&self.kubeconfig())
    }

    /// Starts a replica, and waits until some replica admits pods.
    pub async fn start(&self, zookeeper: &str) -> Operator {
        let operator = self.operator(zookeeper).start().await;
        self.admitting().await;
        operator
    }

    /// Waits until the API server reaches a webhook. A live replica takes over from a dead one by itself.
    pub async fn admitting(&self) {
        let lost = json!({"metadata": {"labels": {names::POOL_LABEL: "no-such-pool"}}});
        eventually("the webhook", async || {
            let answer = self.answer_to(&lost).await;
            if answer.contains("which does not exist") { Ok(()) } else { Err(answer) }
        })
        .await;
    }

    /// Sends admissions to `operator`, as a Service would once the others are frozen or gone.
    pub async fn route_to(&self, operator: &Operator) {
        let client = json!({"url": format!("https://{}/", operator.webhook_address()), "service": null});
        let patch =
            Patch::Strategic(json!({"webhooks": [{"name": "pods.machineid.dev", "clientConfig": client}]}));
        let configurations = Api::<MutatingWebhookConfiguration>::all(self.admin.client().await);
        configurations.patch("machineid", &PatchParams::default(), &patch).await.unwrap();
        let refusals =
            async || operator.metric(r#"webhook_request_duration_seconds_count{result="refused"}"#).await;
        let before = refusals().await;
        eventually("the new route", async || {
            self.admitting().await;
            refusals().await > before
        })
        .await;
    }

    /// Why the API server would refuse a plain pod with `changes`, or nothing.
    async fn answer_to(&self, changes: &Value) -> String {
        let mut pod =
            json!({"metadata": {"name": "probe"}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
        json_patch::merge(&mut pod, changes);
        let pods = Api::<Pod>::default_namespaced(self.admin.client().await);
        let dry_run = PostParams { dry_run: true, ..Default::default() };
        let created = pods.create(&dry_run, &serde_json::from_value(pod).unwrap()).await;
        created.err().as_ref().map(Error::to_string).unwrap_or_default()
    }
}
