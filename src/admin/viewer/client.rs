//! The workstation's side.

use anyhow::{Context, Result, bail};
use http::{HeaderValue, Request};
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::api::PostParams;
use kube::{Api, Client};
use serde_json::{Value, json};

use super::{AUDIENCE, PATH, SERVICE_ACCOUNT, TOKEN_HEADER};
use crate::admin::AdminRequest;

/// The least that Kubernetes allows.
const TOKEN_SECONDS: u32 = 600;
const NEEDS_ROLE: &str = "this takes the ClusterRole machineid-viewer, or the Role machineid-admin and -n";

/// Has a ready replica answer `request`. It travels in the URL, so the API server's audit log shows it.
pub async fn ask(client: &Client, namespace: Option<&str>, request: &AdminRequest) -> Result<Value> {
    let namespace = match namespace {
        Some(namespace) => namespace.to_owned(),
        None => operators_namespace(client).await?,
    };
    let query = form_urlencoded::Serializer::new(String::new())
        .append_pair("request", &serde_json::to_string(request)?)
        .finish();
    let url = format!("/api/v1/namespaces/{namespace}/services/https:machineid:webhook/proxy{PATH}?{query}");
    let get = Request::get(url).header(TOKEN_HEADER, token(client, &namespace).await?).body(Vec::new())?;
    match client.request(get).await {
        Ok(answer) => Ok(answer),
        Err(kube::Error::Api(status)) if status.code == 422 => bail!("{}", status.message),
        Err(kube::Error::Api(status)) if status.code == 404 => {
            bail!("the operator in namespace {namespace} does not answer viewers; have it upgraded")
        }
        Err(error) => Err(error).context(format!("cannot ask the Service {namespace}/machineid")),
    }
}

/// Anyone can label a pod, but only the chart installs the webhook.
async fn operators_namespace(client: &Client) -> Result<String> {
    let configurations = Api::<MutatingWebhookConfiguration>::all(client.clone());
    let configuration =
        configurations.get("machineid").await.map_err(failed("cannot find the operator".into()))?;
    let service = configuration.webhooks.into_iter().flatten().find_map(|it| it.client_config.service);
    Ok(service.context("the webhook machineid names no Service; give --zookeeper")?.namespace)
}

async fn token(client: &Client, namespace: &str) -> Result<HeaderValue> {
    let wanted = json!({"spec": {"audiences": [AUDIENCE], "expirationSeconds": TOKEN_SECONDS}});
    let issued: Value = Api::<ServiceAccount>::namespaced(client.clone(), namespace)
        .create_subresource("token", SERVICE_ACCOUNT, &PostParams::default(), &wanted)
        .await
        .map_err(failed(format!("cannot get a viewer's token in namespace {namespace}")))?;
    let token = issued["status"]["token"].as_str().context("the API server issued no token")?;
    let mut header = HeaderValue::from_str(token)?;
    header.set_sensitive(true);
    Ok(header)
}

fn failed(what: String) -> impl FnOnce(kube::Error) -> anyhow::Error {
    move |error| {
        let is_forbidden = matches!(&error, kube::Error::Api(status) if status.code == 403);
        let advice = if is_forbidden { NEEDS_ROLE } else { "check --context and -n" };
        anyhow::Error::new(error).context(format!("{what} ({advice})"))
    }
}
