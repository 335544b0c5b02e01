//! A whole cluster with real kubelets, run by `scripts/cluster`. It needs root.

use std::net::SocketAddr;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::atomic::{AtomicU8, Ordering};

use tempfile::TempDir;
use tokio::sync::OnceCell;

use super::process::{on_exit, show_log};
use super::{Kubernetes, Output, binary, repository, run, scratch};

/// A cluster with the node `node-1`, the image [`Cluster::BUSYBOX`] and ZooKeeper. It derefs to
/// [`Kubernetes`], whose clients work from outside.
pub struct Cluster {
    kubernetes: Kubernetes,
    folder: PathBuf,
    zookeepers: u16,
    nodes: AtomicU8,
    teardown: Child,
}

impl Cluster {
    /// The namespace of the chart's release, which is named `machineid`.
    pub const NAMESPACE: &str = "machineid-system";
    /// An image with a shell, on every node.
    pub const BUSYBOX: &str = "busybox:stable";

    /// Starts a cluster with one ZooKeeper server.
    pub async fn start() -> Self {
        Self::with_zookeepers(1).await
    }

    /// Starts a cluster with 0, 1 or 3 ZooKeeper servers.
    pub async fn with_zookeepers(zookeepers: u16) -> Self {
        let folder = TempDir::with_prefix("machineid-cluster-").unwrap().keep();
        let down = r#"read -r _; "$0" down "$1" || rm -rf "$1""#;
        let teardown = on_exit(Command::new("sh").args(["-c", down]).arg(script("cluster")).arg(&folder));
        let kubernetes = Kubernetes::new(folder.join("kubeconfig"));
        let cluster = Self { kubernetes, folder, zookeepers, nodes: AtomicU8::new(1), teardown };
        cluster.control("up", &[&zookeepers.to_string()]).await.ok();
        cluster
    }

    /// Runs a verb of `scripts/cluster`, such as `exec`, `signal` or `restart`.
    pub async fn control(&self, verb: &str, arguments: &[&str]) -> Output {
        let mut command = Command::new(script("cluster"));
        command.arg(verb).arg(&self.folder).args(arguments);
        run(command, "").await
    }

    /// The folder with its state and logs.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// ZooKeeper's connect string, for use inside.
    pub fn zookeeper(&self) -> String {
        (1..=self.zookeepers).map(|id| format!("10.244.0.1:{}", 2180 + id)).collect::<Vec<_>>().join(",")
    }

    /// A loopback address that leads to `host:port` inside.
    pub async fn forward(&self, address: &str) -> SocketAddr {
        format!("127.0.0.1:{}", self.control("forward", &[address]).await.ok().trim()).parse().unwrap()
    }

    /// Starts `node-N` with its `kubelet-N`, and returns N. Pods must tolerate the taint `dedicated`.
    pub async fn add_node(&self) -> u8 {
        let number = self.nodes.fetch_add(1, Ordering::Relaxed) + 1;
        self.control("add-node", &[&number.to_string()]).await.ok();
        number
    }

    /// Loads `localhost/machineid:dev`, built from the program under test, into every node.
    pub async fn load_operator_image(&self) {
        static IMAGE: OnceCell<TempDir> = OnceCell::const_new();
        let archive = |folder: &TempDir| folder.path().join("machineid.tar");
        let build = async || {
            let folder = scratch();
            let mut command = Command::new(script("image"));
            command.arg("operator").arg(archive(&folder)).arg(binary());
            run(command, "").await.ok();
            folder
        };
        self.control("load", &[archive(IMAGE.get_or_init(build).await).to_str().unwrap()]).await.ok();
    }

    /// Starts DNS and volumes, and loads a stand-in for the image of the chart's ZooKeeper.
    pub async fn prepare_for_bundled_zookeeper(&self) {
        self.control("add-ons", &[]).await.ok();
        let archive = self.folder.join("zookeeper.tar");
        let mut command = Command::new(script("image"));
        command.arg("zookeeper").arg(&archive);
        run(command, "").await.ok();
        self.control("load", &[archive.to_str().unwrap()]).await.ok();
    }

    /// Loads the image and installs the chart, in a namespace at the `restricted` level.
    pub async fn install(&self, values: &[&str]) {
        self.load_operator_image().await;
        self.create_restricted_namespace(Self::NAMESPACE).await;
        self.upgrade("charts/machineid", values).await.ok();
    }

    /// Runs `helm upgrade --install --wait` with `chart`. Each of `values` is a `key=value` for `--set`.
    pub async fn upgrade(&self, chart: &str, values: &[&str]) -> Output {
        let zookeeper = format!("zookeeper.connect={}", self.zookeeper().replace(',', r"\,"));
        let usual = ["image.repository=localhost/machineid,image.tag=dev,image.pullPolicy=Never", &zookeeper];
        let mut arguments = vec!["upgrade", "--install", "machineid", chart, "--wait"];
        arguments.extend(["--namespace", Self::NAMESPACE]);
        arguments.extend(usual.iter().chain(values).flat_map(|value| ["--set", value]));
        self.helm(&arguments).await
    }

    /// Creates a namespace that enforces the `restricted` Pod Security level.
    pub async fn create_restricted_namespace(&self, name: &str) {
        let metadata =
            serde_json::json!({"name": name, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}});
        let namespace = serde_json::json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
        self.apply(&namespace.to_string()).await.ok();
    }

    /// Prints the pods and pools and the ends of the operator's logs, and keeps the servers' logs.
    pub fn show(&self) {
        for kind in ["nodes,pods", "machineidnamespaces"] {
            let table =
                Output::of(self.command("kubectl").args(["get", kind, "-A", "--request-timeout=5s"]), "");
            eprintln!("{}{}", table.stdout, table.stderr);
        }
        let mut find = Command::new("find");
        find.arg(self.folder.join("node-1/pod-logs")).args(["-path", "*/machineid-system_*.log"]);
        for log in Output::of(&mut find, "").stdout.lines() {
            show_log("operator", Path::new(log));
        }
        let kept = Path::new(env!("CARGO_TARGET_TMPDIR")).join("logs");
        let _ = std::fs::create_dir_all(&kept);
        let kept = kept.join(self.folder.file_name().unwrap_or_default());
        Output::of(Command::new("cp").arg("-RT").arg(self.folder.join("logs")).arg(&kept), "");
        eprintln!("--- the servers' logs are in {}", kept.display());
    }
}

impl Deref for Cluster {
    type Target = Kubernetes;
    fn deref(&self) -> &Kubernetes {
        &self.kubernetes
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.show();
        }
        // Waiting closes its standard input, which sets it off.
        let _ = self.teardown.wait();
    }
}

fn script(name: &str) -> PathBuf {
    repository().join("scripts").join(name)
}
