//! Opens sessions, and explains why one could not be opened.

use std::sync::Arc;
use std::time::{Duration, Instant};

use backon::{ExponentialBuilder, Retryable};
use futures::future::join_all;
use tokio::net::TcpStream;
use tokio::time::timeout;
use zookeeper_client::{self as client, Acl, Acls, Client};

use super::address::{Address, Server};
use super::credentials::Credentials;
use super::tls::Tls;
use super::{Error, Metrics, Session, SettingError, Settings, acl};

/// How long each stage of a diagnosis waits for a server.
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

/// Opens sessions with checked [`Settings`].
#[derive(Clone)]
pub struct Connector {
    settings: Arc<Settings>,
    address: Arc<Address>,
    acl: Arc<[Acl]>,
    metrics: Metrics,
}

impl Connector {
    pub(super) fn new(settings: Settings, metrics: Metrics) -> Result<Self, SettingError> {
        let address = Address::parse(settings.zookeeper.as_deref().unwrap_or_default())
            .map_err(|problem| SettingError::new("zookeeper", problem))?;
        Tls::read(&settings)?;
        let identified = Credentials::read(&settings)?.is_some() || settings.zookeeper_cert_file.is_some();
        let acl = match &settings.zookeeper_acl {
            Some(text) => acl::parse(text).map_err(|problem| SettingError::new("zookeeper-acl", problem))?,
            None if identified => Acls::creator_all().to_vec(),
            None => Acls::anyone_all().to_vec(),
        };
        if !identified && acl.iter().any(|entry| entry.scheme() == "auth") {
            let problem = "the auth scheme needs a password or a client certificate";
            return Err(SettingError::new("zookeeper-acl", problem));
        }
        Ok(Self { settings: settings.into(), address: address.into(), acl: acl.into(), metrics })
    }

    /// The connect string in its clean form.
    pub fn address(&self) -> String {
        self.address.hosts() + self.address.chroot.as_deref().unwrap_or_default()
    }

    /// A connector for each server alone, without the chroot.
    pub fn each_server(&self) -> impl Iterator<Item = Self> {
        self.address.servers.iter().map(|server| {
            let address = Address { servers: vec![server.clone()], chroot: None };
            Self { address: address.into(), ..self.clone() }
        })
    }

    /// Tries each server, and creates the chroot if it is missing.
    ///
    /// Files are read anew, so a rotated password or certificate takes effect with the next session.
    pub async fn connect(&self) -> Result<Session, Error> {
        let start = Instant::now();
        let opened = self.open().await;
        self.metrics.observe("connect", start.elapsed(), opened.as_ref().err());
        let client = opened?;
        let Some(chroot) = &self.address.chroot else { return Ok(self.session(client)) };
        self.session(client.clone()).ensure(chroot).await?;
        let invalid = |_| Error::Invalid { path: chroot.clone(), cause: "not a valid chroot".into() };
        Ok(self.session(client.chroot(chroot.as_str()).map_err(invalid)?))
    }

    /// Runs `work` on a session of its own, and closes that.
    pub async fn visit<T, E: From<Error>>(
        &self,
        work: impl AsyncFnOnce(&Session) -> Result<T, E>,
    ) -> Result<T, E> {
        let session = self.connect().await?;
        let result = work(&session).await;
        session.close().await;
        result
    }

    fn session(&self, client: Client) -> Session {
        let deadline = client.session_timeout();
        Session::new(client, self.acl.clone(), deadline, self.metrics.clone())
    }

    async fn open(&self) -> Result<Client, Error> {
        let unreadable = |error: SettingError| Error::Unreachable { cause: error.to_string() };
        let tls = Tls::read(&self.settings).map_err(unreadable)?;
        let mut connector =
            Client::connector().with_session_timeout(self.settings.session_timeout).with_fail_eagerly();
        let credentials = Credentials::read(&self.settings).map_err(unreadable)?;
        if let Some(credentials) = &credentials {
            connector = credentials.apply(connector);
        }
        let (hosts, start) = (self.address.hosts(), Instant::now());
        let attempt = || async {
            match &tls {
                Some(tls) => connector.clone().with_tls(tls.options.clone()).secure_connect(&hosts).await,
                None => connector.clone().connect(&hosts).await,
            }
        };
        // A Netty server may answer the credentials before the request for a session, several times
        // in a row if it has few cores and a fast disk. The client then gives that server up.
        let may_be_reordered = |error: &client::Error| {
            credentials.is_some() && *error != client::Error::AuthFailed && start.elapsed() < PROBE_TIMEOUT
        };
        let pauses = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(2))
            .with_factor(1.2)
            .with_max_times(25);
        match attempt.retry(pauses).when(may_be_reordered).await {
            Ok(client) => Ok(client),
            Err(client::Error::AuthFailed) => Err(Error::Unauthenticated),
            Err(_) => {
                let probes = self.address.servers.iter().map(|server| async {
                    format!("{}: {}", server.clone(), diagnose(server, tls.as_ref()).await)
                });
                Err(Error::Unreachable { cause: join_all(probes).await.join("; ") })
            }
        }
    }
}

/// Finds how far a connection to `server` gets. The client reports every failure as "no hosts".
async fn diagnose(server: &Server, tls: Option<&Tls>) -> String {
    let host = server.host.to_str();
    let stream = match timeout(PROBE_TIMEOUT, TcpStream::connect((host.as_ref(), server.port))).await {
        Ok(Ok(stream)) => stream,
        Ok(Err(error)) => return format!("{error}, check the address and that the server runs"),
        Err(_) => return "no answer, check the address and any firewall or network policy".into(),
    };
    let Some(tls) = tls else {
        return "it gives no session, check that it has a quorum and whether the port expects TLS".into();
    };
    match timeout(PROBE_TIMEOUT, tls.objection(server.host.clone(), stream)).await {
        Ok(Err(error)) => {
            format!(
                "TLS failed ({error}), check the CA file, the client certificate and that the port speaks TLS"
            )
        }
        _ => "it gives no session, check that it has a quorum".into(),
    }
}
