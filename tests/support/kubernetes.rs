//! Talking to an API server as its admin.

use std::path::{Path, PathBuf};
use std::process::Command;

use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

use super::{Output, eventually, run, tool};

/// The way to an API server, which a control plane and a whole cluster both offer.
#[derive(Clone, Debug)]
pub struct Kubernetes {
    kubeconfig: PathBuf,
}

impl Kubernetes {
    /// Uses `kubeconfig`. Programs keep their caches beside it.
    pub fn new(kubeconfig: PathBuf) -> Self {
        Self { kubeconfig }
    }

    /// The kubeconfig file.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// The settings of a client, for those who want to change them.
    pub async fn config(&self) -> Config {
        let kubeconfig = Kubeconfig::read_from(&self.kubeconfig).unwrap();
        Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.unwrap()
    }

    /// A new client, bound to the current runtime.
    pub async fn client(&self) -> Client {
        Client::try_from(self.config().await).unwrap()
    }

    /// A command for `program` that knows no other cluster, with kubectl and helm on its PATH.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = tool(&["control-plane", "helm"], program);
        command.env("KUBECONFIG", &self.kubeconfig);
        command.env("KUBECACHEDIR", self.kubeconfig.with_file_name("kubecache"));
        command
    }

    /// Runs kubectl.
    pub async fn kubectl(&self, arguments: &[&str]) -> Output {
        self.run("kubectl", arguments, "").await
    }

    /// Runs `kubectl apply` on YAML or JSON.
    pub async fn apply(&self, manifest: &str) -> Output {
        self.run("kubectl", &["apply", "--validate=strict", "--filename=-"], manifest).await
    }

    /// Runs helm.
    pub async fn helm(&self, arguments: &[&str]) -> Output {
        self.run("helm", arguments, "").await
    }

    async fn run(&self, program: &str, arguments: &[&str], input: &str) -> Output {
        let mut command = self.command(program);
        command.args(arguments).current_dir(super::repository());
        run(command, input).await
    }

    /// Whether the API server is ready and has made its namespaces.
    pub async fn is_ready(&self) -> Result<(), String> {
        if !self.kubeconfig.exists() {
            return Err("no kubeconfig yet".into());
        }
        let client = self.client().await;
        for path in ["/readyz", "/api/v1/namespaces/default", "/api/v1/namespaces/kube-node-lease"] {
            let request = http::Request::get(path).body(Vec::new()).unwrap();
            client.request_text(request).await.map_err(|error| error.to_string())?;
        }
        Ok(())
    }

    /// Waits until [`Self::is_ready`].
    pub async fn ready(&self) {
        eventually("the API server", async || self.is_ready().await).await;
    }
}
