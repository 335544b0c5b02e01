//! A server with a TLS port and a SASL user, and the files that a client needs for it.

use std::path::PathBuf;
use std::time::Duration;

use machineid::zk::{self, Auth, Metrics, Session, Settings};
use tempfile::TempDir;
use tokio::sync::OnceCell;

pub use crate::support::Authority;
use crate::support::{Port, ZooKeeper, scratch, secure_zookeeper};

pub const USER: &str = "ids";
pub const PASSWORD: &str = "correct horse: battery";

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
        let mut settings = secure_zookeeper(files.0.path(), &authority, tls_port.address(), (USER, PASSWORD));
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
