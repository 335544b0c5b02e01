//! `machineid run` as a process.

use std::net::SocketAddr;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Kubernetes, Port, Process, http_get};

/// The program under test.
pub fn binary() -> PathBuf {
    env!("CARGO_BIN_EXE_machineid").into()
}

/// One replica. As a [`Process`] it can be signalled, frozen and killed, and has a log.
pub struct Operator {
    /// Its `--pod-name`.
    pub name: String,
    process: Process,
    http: Port,
    webhook: Port,
}

/// The settings of a replica that has not started.
pub struct OperatorBuilder {
    name: String,
    command: Command,
    http: Port,
    webhook: Port,
}

impl Operator {
    /// Starts a replica with the usual settings and waits until it is ready.
    pub async fn start(kubernetes: &Kubernetes, zookeeper: &str) -> Self {
        Self::builder(kubernetes, zookeeper).start().await
    }

    /// A replica with a name of its own, loopback ports, a 4 s session and the namespace `default`.
    pub fn builder(kubernetes: &Kubernetes, zookeeper: &str) -> OperatorBuilder {
        let (http, webhook) = (Port::reserve(), Port::reserve());
        let (http_address, webhook_address) = (http.address(), webhook.address());
        let mut command = Command::new(binary());
        command.arg("run");
        OperatorBuilder { name: format!("machineid-{http}"), command, http, webhook }
            .kubeconfig(kubernetes.kubeconfig())
            .set("zookeeper", zookeeper)
            .set("session-timeout", "4s")
            .set("pod-namespace", "default")
            .set("http-address", http_address)
            .set("webhook-address", webhook_address)
            .set("webhook-url", format!("https://{webhook_address}"))
    }

    /// Where it serves probes and metrics.
    pub fn http_address(&self) -> SocketAddr {
        self.http.address()
    }

    /// Where it serves admission.
    pub fn webhook_address(&self) -> SocketAddr {
        self.webhook.address()
    }

    /// The status and body of a GET on its HTTP port, if it answers.
    pub async fn get(&self, path: &str) -> Option<(u16, String)> {
        http_get(self.http_address(), path).await.ok()
    }

    /// The value of a series, written as in `/metrics` but without the prefix: `capacity{pool="a"}`.
    pub async fn metric(&self, series: &str) -> Option<f64> {
        let (_, metrics) = self.get("/metrics").await?;
        let start = format!("machineid_{series} ");
        metrics.lines().find_map(|line| line.strip_prefix(&start)?.parse().ok())
    }

    /// Whether it says that it is the active replica.
    pub async fn is_active(&self) -> bool {
        self.metric("active").await == Some(1.0)
    }

    /// Waits until `/readyz` answers 200.
    pub async fn ready(&self) {
        self.until("ready", async || self.get("/readyz").await.filter(|(status, _)| *status == 200)).await;
    }
}

impl Deref for Operator {
    type Target = Process;
    fn deref(&self) -> &Process {
        &self.process
    }
}

impl OperatorBuilder {
    /// Sets `--{flag}`, through its environment variable.
    pub fn set(mut self, flag: &str, value: impl ToString) -> Self {
        self.command.env(variable(flag), value.to_string());
        self
    }

    /// Takes back a setting.
    pub fn unset(mut self, flag: &str) -> Self {
        self.command.env_remove(variable(flag));
        self
    }

    /// Sets `--pod-name`.
    pub fn name(self, name: &str) -> Self {
        Self { name: name.to_owned(), ..self }
    }

    /// Uses another kubeconfig.
    pub fn kubeconfig(mut self, path: &Path) -> Self {
        self.command.env("KUBECONFIG", path);
        self
    }

    /// Starts the replica without waiting for it.
    pub fn spawn(mut self) -> Operator {
        self.command.env(variable("pod-name"), &self.name);
        let Self { name, command, http, webhook } = self;
        Operator { process: Process::spawn(&name, command), name, http, webhook }
    }

    /// Starts the replica and waits until it is ready.
    pub async fn start(self) -> Operator {
        let operator = self.spawn();
        operator.ready().await;
        operator
    }
}

fn variable(flag: &str) -> String {
    format!("MACHINEID_{}", flag.to_uppercase().replace('-', "_"))
}
