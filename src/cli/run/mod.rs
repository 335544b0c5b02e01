//! `machineid run`: the operator.

mod http;
mod logs;

use std::net::SocketAddr;

use anyhow::Context;
use prometheus_client::registry::Registry;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::admin::viewer;
use crate::controller::{self, Controller};
use crate::kubernetes::PoolCache;
use crate::lease::{BadName, Instance};
use crate::{listen, webhook, zk};

/// Run the operator: the webhook, and the controller while this replica is the active one
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  machineid run --zookeeper zk-0:2181,zk-1:2181/ids --pod-name machineid-0 --pod-namespace machineid-system"
)]
pub struct Args {
    /// This replica's name in the election; no two replicas share one
    #[arg(long, env = "MACHINEID_POD_NAME", value_name = "NAME", value_parser = replica_name)]
    pod_name: String,
    /// Where /healthz, /readyz and /metrics are served
    #[arg(long, env = "MACHINEID_HTTP_ADDRESS", value_name = "IP:PORT", default_value = "[::]:8080", value_parser = address)]
    http_address: SocketAddr,
    #[command(flatten)]
    logs: logs::Settings,
    #[command(flatten)]
    webhook: webhook::Settings,
    #[command(flatten)]
    zookeeper: zk::Settings,
}

fn replica_name(text: &str) -> Result<String, BadName> {
    Instance::new(text.trim(), false).map(|instance| instance.name().to_string())
}

fn address(text: &str) -> Result<SocketAddr, std::net::AddrParseError> {
    text.trim().parse()
}

/// Runs until SIGTERM or SIGINT, or until a part fails for good.
pub async fn run(args: Args) -> anyhow::Result<()> {
    let zk_metrics = zk::Metrics::default();
    let metrics = controller::Metrics::default();
    let webhook_metrics = webhook::Metrics::default();
    let mut registry = Registry::with_prefix("machineid");
    zk_metrics.register(&mut registry);
    metrics.register(&mut registry);
    webhook_metrics.register(&mut registry);

    let connector = args.zookeeper.connector(zk_metrics)?;
    let client = kube::Client::try_default()
        .await
        .context("cannot find the API server; run in a pod, or set KUBECONFIG")?;
    // Its own metrics, which nobody reads: what viewers ask is not the controller's traffic.
    let viewers_connector = args.zookeeper.connector(zk::Metrics::default())?;
    let viewers = viewer::routes(client.clone(), viewers_connector, &args.webhook.pod_namespace);
    let listener = listen::bind(args.http_address).await;
    let listener =
        listener.with_context(|| format!("cannot listen on --http-address {}", args.http_address))?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    args.logs.install();
    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        replica = args.pod_name,
        zookeeper = connector.address(),
        "starting"
    );

    let (ready_sender, ready) = watch::channel(false);
    let (stuck_sender, stuck) = watch::channel(None);
    tokio::spawn(axum::serve(listener, http::routes(registry, ready, stuck)).into_future());

    // Whichever part ends first ends the others, and each is awaited so that it can leave in order.
    let shutdown = CancellationToken::new();
    let pools = PoolCache::default();
    let controller = Controller {
        client: client.clone(),
        connector,
        pools: pools.clone(),
        name: args.pod_name,
        namespace: args.webhook.pod_namespace.clone(),
        metrics,
        stuck: stuck_sender,
    };
    let controller = async {
        let _end = shutdown.drop_guard_ref();
        controller.run(shutdown.clone()).await
    };
    let webhook = async {
        let _end = shutdown.drop_guard_ref();
        webhook::serve(
            args.webhook,
            client.clone(),
            pools.clone(),
            viewers,
            webhook_metrics,
            ready_sender,
            shutdown.clone(),
        )
        .await
    };
    let signals = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            () = shutdown.cancelled() => {}
            never = pools.run(client.clone()) => match never {},
        }
        shutdown.cancel();
    };
    let (controller, webhook, ()) = tokio::join!(controller, webhook, signals);
    controller.and(webhook.map_err(Into::into))
}
