//! A ZooKeeper server on loopback.

use std::net::SocketAddr;
use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use machineid::zk::{Metrics, Session};
use tempfile::TempDir;
use tokio::sync::OnceCell;
use zookeeper_client::{Acls, Client};

use super::{Backup, Port, Process, eventually, exchange, scratch, script};

/// Long enough that a busy machine loses no session by accident.
const SESSION_TIMEOUT: Duration = Duration::from_secs(30);

/// A new session with the servers at `connect`, whose nodes anyone may change.
pub async fn session(connect: &str) -> Session {
    let client = eventually(&format!("a session with {connect}"), async || {
        Client::connector().with_session_timeout(SESSION_TIMEOUT).with_fail_eagerly().connect(connect).await
    })
    .await;
    Session::new(client, Acls::anyone_all().to_vec().into(), SESSION_TIMEOUT, Metrics::default())
}

/// One server. It grants sessions from 200 ms to 2 minutes. As a [`Process`] it can be killed and frozen.
pub struct ZooKeeper {
    process: Process,
    port: Port,
    folder: TempDir,
}

impl ZooKeeper {
    /// Starts a server of the test's own.
    pub async fn start() -> Self {
        Self::start_with(&[] as &[&str]).await
    }

    /// Starts a server with more lines of `zoo.cfg` and JVM flags (those start with `-`), which
    /// override the defaults of `scripts/serve`.
    pub async fn start_with(settings: &[impl AsRef<str>]) -> Self {
        let server = Self::spawn(scratch(), settings);
        server.ready().await;
        server
    }

    /// Starts a server of the oldest version that is supported.
    pub async fn start_oldest() -> Self {
        let mut command = script(&["zookeeper-oldest"], "serve");
        command.env("ZOOKEEPER_JAVA", "zookeeper-oldest-java");
        let server = Self::spawn_with(command, scratch(), &[] as &[&str]);
        server.ready().await;
        server
    }

    pub(super) fn spawn(folder: TempDir, settings: &[impl AsRef<str>]) -> Self {
        Self::spawn_with(script(&["zookeeper"], "serve"), folder, settings)
    }

    fn spawn_with(mut command: Command, folder: TempDir, settings: &[impl AsRef<str>]) -> Self {
        let port = Port::reserve();
        command.arg("zookeeper").arg(folder.path()).args(["127.0.0.1", &port.to_string()]);
        command.args(settings.iter().map(AsRef::as_ref));
        Self { process: Process::spawn("zookeeper", command), port, folder }
    }

    /// An empty chroot on a server that all tests of this process share.
    pub async fn shared() -> Chroot {
        static SERVER: OnceCell<ZooKeeper> = OnceCell::const_new();
        static CHROOTS: AtomicU32 = AtomicU32::new(0);
        let server = SERVER.get_or_init(Self::start).await;
        let path = format!("/test-{}", CHROOTS.fetch_add(1, Ordering::Relaxed));
        server.session().await.ensure(&path).await.unwrap();
        Chroot { address: server.address(), path }
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// Its connect string.
    pub fn connect(&self) -> String {
        self.address().to_string()
    }

    /// A new session.
    pub async fn session(&self) -> Session {
        session(&self.connect()).await
    }

    /// `standalone`, `leader` or `follower`, if it serves clients.
    pub async fn mode(&self) -> Option<String> {
        // A server that is starting may leave the question open for ever.
        let asking = tokio::time::timeout(Duration::from_secs(2), exchange(self.address(), "srvr"));
        let report = asking.await.ok()?.ok()?;
        report.lines().find_map(|line| line.strip_prefix("Mode: ")).map(str::to_owned)
    }

    /// Waits until it serves clients.
    pub async fn ready(&self) {
        self.until("serving", async || self.mode().await).await;
    }

    /// Kills it if it runs, starts it on the same port and data, and waits until it serves.
    pub async fn restart(&self) {
        self.respawn();
        self.ready().await;
    }

    /// Restarts it with no data.
    pub async fn wipe(&self) {
        self.erase();
        self.restart().await;
    }

    /// Copies its data as of now.
    pub fn backup(&self) -> Backup {
        Backup::of(&self.data())
    }

    /// Restarts it with the data of `backup`.
    pub async fn restore(&self, backup: &Backup) {
        self.erase();
        backup.write_to(&self.data());
        self.restart().await;
    }

    fn erase(&self) {
        self.kill();
        std::fs::remove_dir_all(self.data()).unwrap();
    }

    fn data(&self) -> PathBuf {
        self.folder.path().join("data/version-2")
    }
}

impl Deref for ZooKeeper {
    type Target = Process;
    fn deref(&self) -> &Process {
        &self.process
    }
}

/// One test's part of the shared server.
#[derive(Clone, Debug)]
pub struct Chroot {
    /// Where the server listens.
    pub address: SocketAddr,
    /// The chroot, which exists.
    pub path: String,
}

impl Chroot {
    /// The connect string.
    pub fn connect(&self) -> String {
        self.connect_through(self.address)
    }

    /// The connect string by way of a proxy at `address`.
    pub fn connect_through(&self, address: SocketAddr) -> String {
        format!("{address}{}", self.path)
    }

    /// A new session inside the chroot.
    pub async fn session(&self) -> Session {
        session(&self.connect()).await
    }
}
