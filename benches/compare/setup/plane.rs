//! A control plane as in production, and what bare clients do on it.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use futures::stream::{self, StreamExt};
use kube::Client;
use kube::config::{AuthInfo, Kubeconfig};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::link::Link;
use super::pod::{self, PODS};
use super::pod_watch::{PodWatch, Step};
use super::{add_node, nodes};
use crate::support::{ControlPlane, Kubernetes, Process};

pub const CLIENTS: usize = 16;
const NODES: usize = 10;

/// How a control plane and the operator on it differ from the defaults.
#[derive(Clone, Copy, Default)]
pub struct Settings {
    /// Lifts the scheduler's limit of 50 pods a second.
    pub fast_scheduler: bool,
    /// Leaves out the scheduler, the controller manager and their nodes.
    pub without_controllers: bool,
    pub api_server_flags: &'static [&'static str],
    /// With one of these, the traffic goes through a link that adds this time to each round trip.
    pub api_delay: Option<Duration>,
    pub zookeeper_delay: Option<Duration>,
}

pub struct Plane {
    /// A service account's, because priority and fairness exempts the admin.
    pub client: Client,
    pub pods: PodWatch,
    pub link: Option<Link>,
    _tasks: JoinSet<()>,
    _controllers: Vec<Process>,
    pub servers: ControlPlane,
}

/// Sends a request, and reads the answer without parsing it. A patch that is a list is a JSON patch.
pub async fn send(client: &Client, method: &str, path: &str, body: &Value) -> String {
    let content_type = match method {
        "PATCH" if body.is_array() => "application/json-patch+json",
        "PATCH" => "application/strategic-merge-patch+json",
        _ => "application/json",
    };
    let request = http::Request::builder().method(method).uri(path).header("content-type", content_type);
    let body = if body.is_null() { Vec::new() } else { body.to_string().into() };
    let answer = client.request_text(request.body(body).unwrap()).await;
    answer.unwrap_or_else(|error| panic!("{method} {path}: {error}"))
}

impl Plane {
    pub async fn start(settings: Settings) -> Self {
        let flags = [&["--enable-priority-and-fairness=true", "--profiling=true"], settings.api_server_flags];
        let servers = ControlPlane::start_with(&["--unsafe-no-fsync=false"], &flags.concat()).await;
        let admin = servers.client().await;
        let (pods, follow) = PodWatch::start(admin.clone()).await;
        let mut tasks = JoinSet::from_iter([follow]);
        let mut controllers = Vec::new();
        if !settings.without_controllers {
            let names: Vec<String> = (0..NODES).map(|number| format!("node-{number}")).collect();
            for name in &names {
                add_node(&admin, name).await;
            }
            tasks.spawn(nodes::keep_alive(admin.clone(), names));
            let limit: &[&str] = if settings.fast_scheduler { &["--kube-api-qps=1000"] } else { &[] };
            controllers = vec![servers.controller_manager("*"), servers.scheduler(limit)];
        }
        let link = match settings.api_delay {
            Some(delay) => Some(Link::to(servers.address(), delay).await),
            None => None,
        };
        let mut plane = Self { client: admin, pods, link, _tasks: tasks, _controllers: controllers, servers };
        plane.client = plane.client_of("clients").await;
        if !settings.without_controllers {
            plane.bare("warm-up", 32).await;
        }
        plane
    }

    /// A client of a new service account that may do anything.
    pub async fn client_of(&self, account: &str) -> Client {
        self.servers.kubectl(&["create", "serviceaccount", account]).await.ok();
        let subject = format!("--serviceaccount=default:{account}");
        let bind = ["create", "clusterrolebinding", account, "--clusterrole=cluster-admin", &subject];
        self.servers.kubectl(&bind).await.ok();
        Kubernetes::new(self.kubeconfig_of(account).await).client().await
    }

    /// A service account's kubeconfig, by way of the link if there is one.
    pub async fn kubeconfig_of(&self, account: &str) -> PathBuf {
        let token = self.servers.kubectl(&["create", "token", account, "--duration=24h"]).await.ok();
        let mut kubeconfig = Kubeconfig::read_from(self.servers.kubeconfig()).unwrap();
        kubeconfig.auth_infos[0].auth_info =
            Some(AuthInfo { token: Some(token.trim().into()), ..Default::default() });
        if let Some(link) = &self.link {
            kubeconfig.clusters[0].cluster.as_mut().unwrap().server =
                Some(format!("https://{}", link.address));
        }
        let path = self.servers.kubeconfig().with_file_name(format!("kubeconfig-{account}"));
        std::fs::write(&path, json!(kubeconfig).to_string()).unwrap();
        path
    }

    pub async fn send(&self, method: &str, path: &str, body: &Value) -> String {
        send(&self.client, method, path, body).await
    }

    pub async fn get(&self, path: &str) -> String {
        self.send("GET", path, &Value::Null).await
    }

    /// Creates the pods that `manifest` makes for `names`, from 16 clients.
    pub async fn create_all(&self, names: &[String], manifest: impl Fn(usize, &str) -> Value) {
        let create = async |(number, name): (usize, &String)| {
            _ = self.send("POST", PODS, &manifest(number, name)).await
        };
        stream::iter(names.iter().enumerate()).for_each_concurrent(CLIENTS, create).await;
    }

    /// The time in which 16 clients create `count` pods and make the operator's two patches to each.
    pub async fn bare(&self, prefix: &str, count: usize) -> Duration {
        let (names, start) = (pod::names(prefix, count), Instant::now());
        let work = async |name: &String| {
            pod::create_and_ungate(&self.client, name).await;
            pod::set_condition(&self.client, name).await;
        };
        stream::iter(&names).for_each_concurrent(CLIENTS, work).await;
        let taken = self.pods.until(Step::Condition, &names).await - start;
        self.pods.until(Step::Bound, &names).await;
        self.pods.settle().await;
        taken
    }
}
