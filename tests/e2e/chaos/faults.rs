//! The faults of the chaos run. Each one heals before it returns.

use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use fastrand::Rng;
use futures::future::join_all;
use tokio::time::sleep;

use super::SHELTERED;
use crate::replicas;
use crate::scene::{QUARANTINE, Scene, container_id};
use crate::support::{Cluster, eventually, run};
use Fault::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    FreezeKubelet,
    KillKubelet,
    CutOffKubelet,
    FreezeActive,
    KillActive,
    CutOffActive,
    WipeZooKeeper,
    RestoreZooKeeper,
    KillZooKeeperServer,
    FreezeZooKeeperServer,
    CutOffZooKeeperServer,
    LoseQuorum,
    LoseQuorumWhileScalingUp,
}

pub static SPARE_IDS_TAKEN: AtomicUsize = AtomicUsize::new(0);

/// Faults that come one after another, beside those of the other lanes.
pub struct Lane {
    pub faults: &'static [Fault],
    /// The time that the other lanes have to themselves at the start.
    pub head_start: Duration,
    /// The mean pause between two faults.
    pub rest: Duration,
}

/// Even a short run opens with the worst case: ZooKeeper forgets pods that run on behind a silent kubelet.
pub const LANES: [Lane; 3] = [
    Lane {
        faults: &[FreezeKubelet, KillKubelet, CutOffKubelet],
        head_start: Duration::ZERO,
        rest: Duration::from_secs(80),
    },
    Lane {
        faults: &[
            WipeZooKeeper,
            KillZooKeeperServer,
            FreezeZooKeeperServer,
            LoseQuorumWhileScalingUp,
            CutOffZooKeeperServer,
            LoseQuorum,
            RestoreZooKeeper,
            // Lost history stops the pool for a while, so the milder faults come more often.
            KillZooKeeperServer,
            FreezeZooKeeperServer,
            CutOffZooKeeperServer,
            LoseQuorumWhileScalingUp,
            KillZooKeeperServer,
            FreezeZooKeeperServer,
            CutOffZooKeeperServer,
            LoseQuorumWhileScalingUp,
            KillZooKeeperServer,
            FreezeZooKeeperServer,
            CutOffZooKeeperServer,
        ],
        head_start: Duration::from_secs(2),
        rest: Duration::from_secs(16),
    },
    Lane {
        faults: &[FreezeActive, KillActive, CutOffActive],
        head_start: Duration::from_secs(22),
        rest: Duration::from_secs(35),
    },
];

/// Longer than the replicas' sessions.
const OUTAGE: Duration = Duration::from_secs(6);
const ENSEMBLE: [&str; 3] = ["zookeeper-1", "zookeeper-2", "zookeeper-3"];

impl Fault {
    pub async fn inject(self, scene: &Scene, rng: &mut Rng) {
        let cluster = &*scene.cluster;
        let index = rng.usize(..ENSEMBLE.len());
        let server = ENSEMBLE[index];
        let majority = [server, ENSEMBLE[(index + 1) % 3]];
        let outage = sleep(OUTAGE);
        match self {
            FreezeKubelet => frozen(cluster, "kubelet-2", strand_pods(scene)).await,
            KillKubelet => killed(cluster, &["kubelet-2"], strand_pods(scene)).await,
            CutOffKubelet => frozen(cluster, "link-2", strand_pods(scene)).await,
            FreezeActive => {
                let container = signal_active(cluster, "STOP").await;
                sleep(OUTAGE).await;
                cluster.control("signal-container", &["CONT", &container]).await.ok();
            }
            KillActive => drop(signal_active(cluster, "KILL").await),
            CutOffActive => {
                let address = replicas::active(cluster).await.status.unwrap().pod_ip.unwrap();
                cut_off(cluster, "replica", &format!("ip saddr {address}")).await;
            }
            WipeZooKeeper => killed(cluster, &ENSEMBLE, move_data(cluster, "rm -r version-2")).await,
            RestoreZooKeeper => {
                killed(cluster, &ENSEMBLE, move_data(cluster, "cp -R version-2 backup")).await;
                sleep(OUTAGE * 2).await;
                let restore = "rm -r version-2 && mv backup version-2";
                killed(cluster, &ENSEMBLE, move_data(cluster, restore)).await;
            }
            KillZooKeeperServer => killed(cluster, &[server], outage).await,
            FreezeZooKeeperServer => frozen(cluster, server, outage).await,
            CutOffZooKeeperServer => {
                let [client, quorum, election] = [2181, 2881, 3881].map(|first| first + index);
                cut_off(cluster, "server", &format!("tcp dport {{ {client}, {quorum}, {election} }}")).await;
            }
            LoseQuorum => killed(cluster, &majority, outage).await,
            LoseQuorumWhileScalingUp => {
                // A full pool keeps no spare ids.
                scale(scene, SHELTERED / 3).await;
                sleep(OUTAGE * 2).await;
                killed(cluster, &majority, start_pods_with_spare_ids(scene)).await;
            }
        }
    }
}

/// Force-deletes the pods of the silent node, whose containers run on, and outwaits their quarantine.
async fn strand_pods(scene: &Scene) {
    scene.kubectl("delete pods --selector=app=exposed --force --wait=false").await.ok();
    sleep(QUARANTINE * 2).await;
}

async fn scale(scene: &Scene, replicas: u32) {
    scene.kubectl(&format!("scale deployment/sheltered --replicas={replicas}")).await.ok();
}

async fn start_pods_with_spare_ids(scene: &Scene) {
    scale(scene, SHELTERED).await;
    sleep(OUTAGE).await;
    let list = scene.pools.get(&scene.name).await.unwrap().status.and_then(|status| status.spares);
    SPARE_IDS_TAKEN.fetch_add(list.map_or(0, |list| list.taken.len()), Ordering::Relaxed);
}

async fn frozen(cluster: &Cluster, server: &str, meanwhile: impl Future<Output = ()>) {
    cluster.control("signal", &["STOP", server]).await.ok();
    meanwhile.await;
    cluster.control("signal", &["CONT", server]).await.ok();
}

async fn killed(cluster: &Cluster, servers: &[&str], meanwhile: impl Future<Output = ()>) {
    join_all(servers.iter().map(async |server| cluster.control("signal", &["KILL", server]).await.ok()))
        .await;
    meanwhile.await;
    join_all(servers.iter().map(async |server| cluster.control("restart", &[server]).await.ok())).await;
}

/// Drops the packets that match `rule` for a while.
async fn cut_off(cluster: &Cluster, table: &str, rule: &str) {
    let chain = format!("chain faults {{ type filter hook prerouting priority -300; {rule} drop; }}");
    cluster.control("exec", &["nft", &format!("table ip {table} {{ {chain}; }}")]).await.ok();
    sleep(OUTAGE).await;
    cluster.control("exec", &["nft", &format!("delete table ip {table}")]).await.ok();
}

/// Returns the id of the container that got the signal.
async fn signal_active(cluster: &Cluster, signal: &str) -> String {
    eventually("a replica to signal", async || {
        let container = container_id(&replicas::active(cluster).await)?.to_owned();
        cluster.control("signal-container", &[signal, &container]).await.succeeded().then_some(container)
    })
    .await
}

/// Runs `script` in each ZooKeeper server's data folder.
async fn move_data(cluster: &Cluster, script: &str) {
    for server in ENSEMBLE {
        let mut command = Command::new("sh");
        command.args(["-c", script]).current_dir(cluster.folder().join(server).join("data"));
        run(command, "").await.ok();
    }
}
