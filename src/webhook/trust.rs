//! Keeps the API server able to call this replica.
//!
//! Every replica runs the same steps, with no leader: take the certificate from the Secret, renewing it
//! if it is ours and due; add its authority to the webhook's `caBundle`; and serve it only once the API
//! servers have had time to see that. The old authority stays, so no handshake fails in between.

use std::convert::Infallible;
use std::fmt::Debug;
use std::pin::pin;
use std::time::Duration;

use axum_server::tls_rustls::RustlsConfig;
use futures::{Stream, StreamExt, stream};
use http::Uri;
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, WebhookClientConfig};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ObjectMeta, Patch, PatchParams};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use super::certificate::{self, Identity};
use super::settings::NAME;
use super::{Metrics, Settings};

const STEP_TIMEOUT: Duration = Duration::from_secs(10);
/// How long the API servers get to learn of a new bundle, which they do through a watch.
const SETTLE: Duration = Duration::from_secs(5);
const SHORT_PAUSE: Duration = Duration::from_secs(1);
const LONG_PAUSE: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("cannot read or update the MutatingWebhookConfiguration {NAME}, which the chart installs: {0}")]
    Configuration(Box<kube::Error>),
    #[error("cannot read or update the Secret: {0}")]
    Secret(Box<kube::Error>),
    #[error("cannot use the Secret: {0}")]
    Certificate(#[from] certificate::Error),
    #[error("the API server did not answer in time")]
    Timeout,
}

pub struct Keeper<'a> {
    settings: &'a Settings,
    secrets: Api<Secret>,
    configurations: Api<MutatingWebhookConfiguration>,
    tls: RustlsConfig,
    metrics: Metrics,
    ready: watch::Sender<bool>,
    serving: Option<Identity>,
    /// The certificate to serve next, and from when.
    next: Option<(Identity, Instant)>,
}

impl<'a> Keeper<'a> {
    pub fn new(
        settings: &'a Settings,
        client: Client,
        tls: RustlsConfig,
        metrics: Metrics,
        ready: watch::Sender<bool>,
    ) -> Self {
        let secrets = Api::namespaced(client.clone(), &settings.pod_namespace);
        Self {
            settings,
            secrets,
            configurations: Api::all(client),
            tls,
            metrics,
            ready,
            serving: None,
            next: None,
        }
    }

    pub async fn run(mut self) -> Infallible {
        let secret = self.settings.secret_name();
        let changes =
            stream::select(changes(self.secrets.clone(), secret), changes(self.configurations.clone(), NAME));
        let mut changes = pin!(changes.ready_chunks(16));
        let mut last_failure = None;
        loop {
            let outcome = timeout(STEP_TIMEOUT, self.step()).await.unwrap_or(Err(Error::Timeout));
            let failure = outcome.err().filter(|error| !error.is_lost_race()).map(|error| error.to_string());
            if let Some(error) = failure.as_ref().filter(|_| failure != last_failure) {
                tracing::warn!(secret, error, "the webhook's certificate is not up to date; retrying");
            }
            last_failure = failure;

            let time_left =
                self.serving.as_ref().map(|identity| identity.time_left(now())).unwrap_or_default();
            self.ready.send_replace(!time_left.is_zero());
            let is_settled =
                last_failure.is_none() && self.next.is_none() && self.settings.webhook_url.is_none();
            let pause = if is_settled { (time_left / 8).clamp(SHORT_PAUSE, LONG_PAUSE) } else { SHORT_PAUSE };
            timeout(pause, changes.next()).await.ok();
        }
    }

    async fn step(&mut self) -> Result<(), Error> {
        let configuration =
            self.configurations.get(NAME).await.map_err(|e| Error::Configuration(e.into()))?;
        let stored = self.stored_identity(&configuration).await;
        // A broken Secret must not keep the bundle from holding what is being served.
        let changed = self.publish(&configuration, stored.as_ref().ok()).await?;
        self.switch_to(stored?, changed);
        Ok(())
    }

    async fn stored_identity(&self, owner: &MutatingWebhookConfiguration) -> Result<Identity, Error> {
        let (name, host) = (self.settings.secret_name(), self.settings.host());
        let lifetime = self.settings.webhook_certificate_lifetime;
        let failed = |error: kube::Error| Error::Secret(error.into());
        let secret = self.secrets.get_opt(name).await.map_err(failed)?.unwrap_or_default();
        let stored = Identity::read(&secret.data.unwrap_or_default(), &host, now());
        if self.settings.webhook_secret.is_some()
            || stored.as_ref().is_ok_and(|it| !it.is_due(lifetime, now()))
        {
            return Ok(stored?);
        }

        let data = certificate::issue(&host, lifetime, now())?;
        let identity = Identity::read(&data, &host, now())?;
        let metadata = ObjectMeta {
            name: Some(name.into()),
            resource_version: secret.metadata.resource_version,
            // The owner takes the Secret with it when the chart is uninstalled.
            owner_references: Some(owner.owner_ref(&()).into_iter().collect()),
            ..ObjectMeta::default()
        };
        let secret = Secret { metadata, data: Some(data), ..Secret::default() };
        // RBAC can limit an apply to one name, but not a create.
        let params = PatchParams::apply(NAME).force();
        self.secrets.patch(name, &params, &Patch::Apply(secret)).await.map_err(failed)?;
        tracing::info!(secret = name, "webhook certificate issued");
        Ok(identity)
    }

    /// Makes the configuration trust the stored and the served certificate. Tells whether it had to write.
    async fn publish(
        &self,
        configuration: &MutatingWebhookConfiguration,
        stored: Option<&Identity>,
    ) -> Result<bool, Error> {
        let needed: Vec<_> = stored.into_iter().chain(&self.serving).flat_map(|it| &it.authorities).collect();
        let mut webhooks = Vec::new();
        for webhook in configuration.webhooks.iter().flatten() {
            let mut client = json!({});
            let bundle = webhook.client_config.ca_bundle.as_ref().map_or(&[][..], |bundle| &bundle.0);
            if let Some(bundle) = certificate::extended_bundle(bundle, &needed, now()) {
                client["caBundle"] = json!(ByteString(bundle));
            }
            if let Some(url) =
                self.settings.webhook_url.as_ref().map(|base| url_of(&webhook.client_config, base))
                && !needed.is_empty()
                && !calls_live_process(&webhook.client_config).await
                && webhook.client_config.url.as_ref() != Some(&url)
            {
                client["url"] = json!(url);
                client["service"] = json!(null);
            }
            if client != json!({}) {
                webhooks.push(json!({"name": webhook.name, "clientConfig": client}));
            }
        }
        if webhooks.is_empty() {
            return Ok(false);
        }
        let version = &configuration.metadata.resource_version;
        let patch = Patch::Strategic(json!({"metadata": {"resourceVersion": version}, "webhooks": webhooks}));
        let patched = self.configurations.patch(NAME, &PatchParams::default(), &patch).await;
        patched.map(|_| true).map_err(|error| Error::Configuration(error.into()))
    }

    fn switch_to(&mut self, stored: Identity, bundle_changed: bool) {
        if self.serving.as_ref().is_some_and(|serving| serving.leaf == stored.leaf) {
            self.next = None;
            return;
        }
        match self.next.take().filter(|(next, _)| next.leaf == stored.leaf && !bundle_changed) {
            Some((_, from)) if from <= Instant::now() => {
                self.tls.reload_from_config(stored.tls.clone());
                self.metrics.certificate_expiry.set(stored.leaf.expires);
                tracing::info!(expires = stored.leaf.expires, "webhook certificate loaded");
                self.serving = Some(stored);
            }
            Some(waiting) => self.next = Some(waiting),
            None => {
                let can_wait = self.serving.as_ref().is_some_and(|serving| serving.time_left(now()) > SETTLE);
                let wait = if can_wait { SETTLE } else { SHORT_PAUSE };
                self.next = Some((stored, Instant::now() + wait));
            }
        }
    }
}

impl Error {
    /// Another replica wrote first, and its write wakes this one.
    fn is_lost_race(&self) -> bool {
        matches!(self, Self::Configuration(error) | Self::Secret(error)
            if matches!(&**error, kube::Error::Api(status) if status.is_conflict()))
    }
}

/// Yields whenever the named object may have changed.
fn changes<K>(api: Api<K>, name: &str) -> impl Stream<Item = ()> + use<K>
where
    K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let only_this = watcher::Config::default().fields(&format!("metadata.name={name}"));
    watcher(api, only_this).default_backoff().map(drop)
}

/// The URL at which the process at `base` serves the same path as `client` calls.
fn url_of(client: &WebhookClientConfig, base: &Uri) -> String {
    let url = client.url.as_ref().and_then(|url| url.parse::<Uri>().ok());
    let path =
        client.service.as_ref().and_then(|service| service.path.as_deref()).or(url.as_ref().map(Uri::path));
    format!("https://{}{}", base.authority().map_or("", |authority| authority.as_str()), path.unwrap_or("/"))
}

/// Processes have no Service to share out requests, so one takes over when the chosen one has gone.
async fn calls_live_process(client: &WebhookClientConfig) -> bool {
    let url = client.url.as_ref().and_then(|url| url.parse::<Uri>().ok());
    let Some(authority) = url.as_ref().and_then(Uri::authority) else { return false };
    matches!(timeout(SHORT_PAUSE, TcpStream::connect(authority.as_str())).await, Ok(Ok(_)))
}

fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}
