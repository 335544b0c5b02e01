//! etcd and an API server on loopback, with no node.

use std::net::SocketAddr;
use std::ops::Deref;
use std::path::Path;

use tempfile::TempDir;
use tokio::sync::OnceCell;

use super::{Backup, Kubernetes, Port, Process, exchange, scratch, script};

/// A control plane with RBAC, in which pods need no service account. It derefs to [`Kubernetes`].
pub struct ControlPlane {
    /// The API server, to kill or freeze.
    pub api_server: Process,
    etcd: Process,
    kubernetes: Kubernetes,
    ports: [Port; 3],
    folder: TempDir,
}

impl ControlPlane {
    /// Starts a control plane of the test's own.
    pub async fn start() -> Self {
        Self::start_with(&[], &[]).await
    }

    /// Starts one with more flags. `--unsafe-no-fsync=false` makes etcd's writes durable.
    pub async fn start_with(etcd_flags: &[&str], api_server_flags: &[&str]) -> Self {
        Self::start_in(scratch(), etcd_flags, api_server_flags).await
    }

    /// Starts another control plane from a copy of etcd's data, as a recovery drill does.
    pub async fn clone_of(snapshot: &Backup) -> Self {
        let folder = scratch();
        snapshot.write_to(&folder.path().join("etcd"));
        Self::start_in(folder, &["--force-new-cluster"], &[]).await
    }

    async fn start_in(folder: TempDir, etcd_flags: &[&str], api_server_flags: &[&str]) -> Self {
        let ports = [(); 3].map(|()| Port::reserve());
        let [api, client, peer] = ports.each_ref().map(Port::to_string);
        let etcd = serve("etcd", folder.path(), &[&[&*client, &peer], etcd_flags].concat());
        etcd_is_listening(&etcd, &ports[1]).await;
        let arguments = [&["127.0.0.1", &api, &client], api_server_flags].concat();
        let api_server = serve("apiserver", folder.path(), &arguments);
        let kubernetes = Kubernetes::new(folder.path().join("kubeconfig"));
        api_server.until("ready", async || kubernetes.is_ready().await).await;
        Self { api_server, etcd, kubernetes, ports, folder }
    }

    /// A control plane that all tests of this process share.
    pub async fn shared() -> &'static Self {
        static PLANE: OnceCell<ControlPlane> = OnceCell::const_new();
        PLANE.get_or_init(Self::start).await
    }

    /// Where the API server listens.
    pub fn address(&self) -> SocketAddr {
        self.ports[0].address()
    }

    /// Kills the API server if it runs, starts it again, and waits until it is ready.
    pub async fn restart_api_server(&self) {
        self.api_server.respawn();
        self.ready().await;
    }

    /// Copies etcd's data as of now.
    pub fn snapshot(&self) -> Backup {
        self.etcd.freeze();
        let snapshot = Backup::of(&self.folder.path().join("etcd"));
        self.etcd.thaw();
        snapshot
    }

    /// Restarts etcd with the data of `snapshot`, and the API server on top of it.
    pub async fn restore(&self, snapshot: &Backup) {
        self.api_server.kill();
        self.etcd.kill();
        let data = self.folder.path().join("etcd");
        std::fs::remove_dir_all(&data).unwrap();
        snapshot.write_to(&data);
        self.etcd.respawn();
        etcd_is_listening(&self.etcd, &self.ports[1]).await;
        self.restart_api_server().await;
    }

    /// Starts a controller manager that runs `controllers`: `*`, or names such as `deployment,replicaset`.
    pub fn controller_manager(&self, controllers: &str) -> Process {
        serve("controller-manager", self.folder.path(), &["--controllers", controllers])
    }

    /// Starts a scheduler.
    pub fn scheduler(&self, flags: &[&str]) -> Process {
        serve("scheduler", self.folder.path(), flags)
    }
}

impl Deref for ControlPlane {
    type Target = Kubernetes;
    fn deref(&self) -> &Kubernetes {
        &self.kubernetes
    }
}

/// An API server that finds no etcd pauses for seconds.
async fn etcd_is_listening(etcd: &Process, port: &Port) {
    etcd.until("listening", async || exchange(port.address(), "GET /version HTTP/1.0\r\n\r\n").await).await;
}

fn serve(server: &str, folder: &Path, arguments: &[&str]) -> Process {
    let mut command = script(&["control-plane"], "serve");
    command.arg(server).arg(folder).args(arguments);
    Process::spawn(server, command)
}
