//! The published CosId, and the ZooKeeper that it shares with everything else in these tests.

use std::collections::BTreeMap;
use std::time::Duration;

use machineid::zk::{Op, Session};
use tokio::sync::{Mutex, OnceCell};

use crate::java::{Dialogue, java};
use crate::support::{Chroot, ZooKeeper};

/// Tests keep apart by their namespaces.
pub async fn zookeeper() -> &'static Chroot {
    static CHROOT: OnceCell<Chroot> = OnceCell::const_new();
    CHROOT.get_or_init(ZooKeeper::shared).await
}

/// A JVM that runs `tests/java`'s driver.
pub struct CosId(Mutex<Dialogue>);

impl CosId {
    /// A JVM of the test's own. Dropping it is a crash of all its clients.
    pub async fn start() -> Self {
        let flags = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"];
        let command = tokio::task::spawn_blocking(move || java("tests/java", &flags, "CosIdDriver"));
        let connect = zookeeper().await.connect();
        Self(Mutex::new(Dialogue::start(command.await.unwrap().arg(connect))))
    }

    /// A JVM that all tests share.
    pub async fn shared() -> &'static Self {
        static JVM: OnceCell<CosId> = OnceCell::const_new();
        JVM.get_or_init(Self::start).await
    }

    /// Sends the driver a line. `None` if CosId gave nothing or refused.
    pub async fn ask(&self, line: &str) -> Option<String> {
        Some(self.0.lock().await.ask(line).await).filter(|answer| answer != "none")
    }

    /// An application instance that draws from a pool of `bits` bits.
    pub fn client(&self, namespace: &str, bits: u8, name: &str) -> Client<'_> {
        Client { jvm: self, namespace: namespace.into(), bits, name: name.into(), stable: false }
    }
}

/// What an application does through CosId's `LeaseStoreMachineIdDistributor`.
pub struct Client<'a> {
    jvm: &'a CosId,
    namespace: String,
    bits: u8,
    name: String,
    stable: bool,
}

impl Client<'_> {
    /// After this long without a heartbeat, clients take each other's ids.
    pub const SAFE_GUARD: Duration = Duration::from_secs(5);

    /// The same client with `cosid.machine.stable=true`.
    pub fn stable(self) -> Self {
        Self { stable: true, ..self }
    }

    /// Starts, and gives its id unless the pool is full.
    pub async fn start(&self) -> Option<u32> {
        let arguments = format!("{} {}", self.bits, Self::SAFE_GUARD.as_millis());
        Some(self.call("distribute", &arguments).await?.parse().unwrap())
    }

    /// Renews its lease. False if it has lost it.
    pub async fn heartbeat(&self) -> bool {
        self.call("guard", &Self::SAFE_GUARD.as_millis().to_string()).await.is_some()
    }

    /// Shuts down in good order.
    pub async fn stop(&self) {
        self.call("revert", "").await.unwrap();
    }

    async fn call(&self, verb: &str, arguments: &str) -> Option<String> {
        self.jvm.ask(&format!("{verb} {} {} {} {arguments}", self.namespace, self.name, self.stable)).await
    }
}

/// The bytes of each child of `/cosid/{namespace}/{parent}`, by name.
pub async fn children(session: &Session, namespace: &str, parent: &str) -> BTreeMap<String, String> {
    let parent = format!("/cosid/{namespace}/{parent}");
    let names = session.children(&[&parent]).await.unwrap().remove(0);
    let paths: Vec<_> = names.iter().map(|name| format!("{parent}/{name}")).collect();
    let nodes = names.into_iter().zip(session.get_all(&paths).await.unwrap());
    nodes.filter_map(|(name, node)| Some((name, String::from_utf8(node?.data).unwrap()))).collect()
}

/// Creates or replaces `/cosid/{namespace}/{node}`.
pub async fn write(session: &Session, namespace: &str, node: &str, data: impl AsRef<[u8]>) {
    let (path, data) = (format!("/cosid/{namespace}/{node}"), data.as_ref().to_vec());
    session.ensure(path.rsplit_once('/').unwrap().0).await.unwrap();
    let write = match session.stat(&path).await.unwrap() {
        Some(_) => Op::Set { path, data, version: None },
        None => Op::Create { path, data },
    };
    session.commit(&[write]).await.unwrap();
}
