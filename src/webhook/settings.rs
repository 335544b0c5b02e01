//! The webhook's flags.

use std::net::SocketAddr;
use std::time::Duration;

use http::Uri;

/// The name of the Service and of the MutatingWebhookConfiguration.
pub(super) const NAME: &str = "machineid";
/// The Secret through which the replicas share the certificate that they issue.
const OWN_SECRET: &str = "machineid-webhook";

/// Where the webhook listens, and where its certificate comes from.
#[derive(Clone, Debug, clap::Args)]
#[group(id = "webhook")]
pub struct Settings {
    /// The Kubernetes namespace of the operator's Service and Secret
    #[arg(long, env = "MACHINEID_POD_NAMESPACE", value_name = "NAME", default_value = "machineid-system")]
    pub pod_namespace: String,

    /// Where the webhook listens
    #[arg(long, env = "MACHINEID_WEBHOOK_ADDRESS", value_name = "IP:PORT", default_value = "[::]:8443")]
    pub webhook_address: SocketAddr,

    /// Outside a cluster: have the API server call this process here, unless another process answers
    #[arg(long, env = "MACHINEID_WEBHOOK_URL", value_name = "URL", value_parser = https_url)]
    pub webhook_url: Option<Uri>,

    /// A TLS Secret that something else keeps, in place of a certificate that the operator issues
    #[arg(long, env = "MACHINEID_WEBHOOK_SECRET", value_name = "NAME")]
    pub webhook_secret: Option<String>,

    /// How long a certificate that the operator issues is valid; it is renewed halfway
    #[arg(
        long,
        env = "MACHINEID_WEBHOOK_CERTIFICATE_LIFETIME",
        value_name = "DURATION",
        default_value = "2160h",
        value_parser = lifetime
    )]
    pub webhook_certificate_lifetime: Duration,
}

impl Settings {
    pub(super) fn secret_name(&self) -> &str {
        self.webhook_secret.as_deref().unwrap_or(OWN_SECRET)
    }

    /// The name that the API server expects in the certificate.
    pub(super) fn host(&self) -> String {
        match self.webhook_url.as_ref().and_then(Uri::host) {
            Some(host) => host.trim_matches(['[', ']']).into(),
            None => format!("{NAME}.{}.svc", self.pod_namespace),
        }
    }
}

fn https_url(text: &str) -> Result<Uri, &'static str> {
    let url = text.trim().parse::<Uri>().ok();
    url.filter(|url| url.scheme_str() == Some("https") && url.port().is_some() && url.query().is_none())
        .ok_or("expected an https URL with a port, such as https://127.0.0.1:8443")
}

fn lifetime(text: &str) -> Result<Duration, &'static str> {
    let allowed = Duration::from_secs(20)..=Duration::from_hours(87_600);
    let lifetime = humantime::parse_duration(text).ok();
    lifetime.filter(|lifetime| allowed.contains(lifetime)).ok_or("expected a duration from 20s to 87600h")
}
