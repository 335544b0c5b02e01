//! A server with a TLS port and a SASL user, and the files that a client needs for it.

use std::path::PathBuf;
use std::time::Duration;

use machineid::zk::{self, Auth, Metrics, Session, Settings};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, IsCa, KeyPair};
use tempfile::TempDir;
use tokio::sync::OnceCell;

use crate::support::{Port, ZooKeeper, scratch};

pub const USER: &str = "ids";
pub const PASSWORD: &str = "correct horse: battery";

/// A certificate authority.
pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn new() -> Self {
        let mut params = named("authority", &[]);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// A certificate and its key.
    pub fn issue(&self, name: &str, hosts: &[&str]) -> (String, String) {
        let key = KeyPair::generate().unwrap();
        (named(name, hosts).signed_by(&key, &self.0).unwrap().pem(), key.serialize_pem())
    }
}

fn named(name: &str, hosts: &[&str]) -> CertificateParams {
    let mut params =
        CertificateParams::new(hosts.iter().map(ToString::to_string).collect::<Vec<_>>()).unwrap();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

/// A folder of files with names of their own.
pub struct Files(TempDir);

impl Files {
    pub fn new() -> Self {
        Self(scratch())
    }

    pub fn write(&self, text: &str) -> PathBuf {
        let path = self.0.path().join(format!("{:x}.pem", fastrand::u64(..)));
        std::fs::write(&path, text).unwrap();
        path
    }

    /// Adds a user name and password, written as an editor would leave them.
    pub fn login(&self, settings: Settings, auth: Auth, password: &str) -> Settings {
        Settings {
            zookeeper_auth: Some(auth),
            zookeeper_username_file: Some(self.write(&format!("{USER}\n"))),
            zookeeper_password_file: Some(self.write(&format!("{password}\r\n"))),
            ..settings
        }
    }

    /// Adds a client certificate from `authority`.
    pub fn identify(&self, settings: Settings, authority: &Authority, name: &str) -> Settings {
        let (cert, key) = authority.issue(name, &[]);
        Settings {
            zookeeper_cert_file: Some(self.write(&cert)),
            zookeeper_key_file: Some(self.write(&key)),
            ..settings
        }
    }
}

pub struct Secured {
    pub server: ZooKeeper,
    pub authority: Authority,
    pub files: Files,
    pub tls_port: Port,
}

impl Secured {
    /// A shared server that asks no client for a certificate.
    pub async fn lenient() -> &'static Self {
        static SERVER: OnceCell<Secured> = OnceCell::const_new();
        SERVER.get_or_init(|| Self::start(&["ssl.clientAuth=none"])).await
    }

    /// A shared server whose TLS port needs a client certificate.
    pub async fn mutual() -> &'static Self {
        static SERVER: OnceCell<Secured> = OnceCell::const_new();
        SERVER.get_or_init(|| Self::start(&["ssl.clientAuth=need"])).await
    }

    pub async fn start(more: &[&str]) -> Self {
        let (authority, files, tls_port) = (Authority::new(), Files::new(), Port::reserve());
        let (cert, key) = authority.issue("zookeeper", &["127.0.0.1"]);
        let module = "org.apache.zookeeper.server.auth.DigestLoginModule";
        let jaas = files.write(&format!("Server {{ {module} required user_{USER}=\"{PASSWORD}\"; }};"));
        let mut settings = vec![
            "serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory".to_owned(),
            "secureClientPortAddress=127.0.0.1".into(),
            format!("secureClientPort={tls_port}"),
            format!("ssl.keyStore.location={}", files.write(&(key + &cert)).display()),
            format!("ssl.trustStore.location={}", files.write(&authority.pem()).display()),
            "ssl.hostnameVerification=false".into(),
            "authProvider.1=org.apache.zookeeper.server.auth.SASLAuthenticationProvider".into(),
            // FIPS mode, the default of 3.9, has no DIGEST-MD5.
            "-Dzookeeper.fips-mode=false".into(),
            format!("-Djava.security.auth.login.config={}", jaas.display()),
        ];
        settings.extend(more.iter().map(ToString::to_string));
        let server = ZooKeeper::start_with(&settings).await;
        server.until("the TLS port", async || tokio::net::TcpStream::connect(tls_port.address()).await).await;
        Self { server, authority, files, tls_port }
    }

    /// Settings for the plain port.
    pub fn plain(&self) -> Settings {
        patient(self.server.connect())
    }

    /// Settings for the TLS port that trust the server.
    pub fn tls(&self) -> Settings {
        let zookeeper_ca_file = Some(self.files.write(&self.authority.pem()));
        Settings { zookeeper_ca_file, ..patient(self.tls_port.address().to_string()) }
    }
}

/// Default settings, but for a session that outlasts a busy machine.
pub fn patient(connect: String) -> Settings {
    Settings { session_timeout: Duration::from_secs(60), ..Settings::new(connect) }
}

pub async fn connect(settings: &Settings) -> Result<Session, zk::Error> {
    settings.connector(Metrics::default()).unwrap().connect().await
}

/// Why `settings` give no session.
pub async fn failure(settings: &Settings) -> String {
    connect(settings).await.err().expect("no session").to_string()
}

/// Why `settings` are refused before any connection.
pub fn refusal(settings: &Settings) -> String {
    let error = settings.connector(Metrics::default()).err().expect("a refusal").to_string();
    assert_eq!(error.lines().count(), 1, "{error}");
    error
}

/// The ACL of `path`, as `scheme:id=permissions`.
pub async fn acl(session: &Session, path: &str) -> Vec<String> {
    let (acl, _) = session.client().get_acl(path).await.unwrap();
    acl.iter().map(|entry| format!("{}:{}={}", entry.scheme(), entry.id(), entry.permission())).collect()
}

/// Asserts that `session` can neither write `path` nor create a child of it.
pub async fn assert_locked_out(session: &Session, path: &str) {
    let set = zk::Op::Set { path: path.into(), data: vec![1], version: None };
    let create = zk::Op::Create { path: format!("{path}/child"), data: Vec::new() };
    for op in [set, create] {
        let error = session.commit(&[op]).await.unwrap_err();
        assert!(error.to_string().contains("check the credentials"), "{error}");
    }
}
