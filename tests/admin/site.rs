//! One cluster with two replicas, and ways to run commands against it.

use std::process::Command;

use machineid::clock;
use machineid::lease::{ClusterRecord, HolderRecord, Instance};
use machineid::model::allocation::Sources;
use machineid::model::request::{Claim, Request};
use machineid::store::Store;
use machineid::zk::{Op, Session};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::pool::Pool;
use crate::support::{Operator, Output, binary, eventually, run, session};
use crate::world::World;

pub struct Site {
    pub world: World,
    pub operators: [Operator; 2],
}

impl Site {
    pub async fn shared() -> &'static Self {
        static SITE: OnceCell<Site> = OnceCell::const_new();
        SITE.get_or_init(Self::start).await
    }

    /// A site of the test's own, for a failover. One that meets a spare id being stocked quarantines that id.
    pub async fn own() -> &'static Self {
        Box::leak(Box::new(Self::start().await))
    }

    async fn start() -> Self {
        let world = World::start().await;
        let start = || world.chart.operator(&world.zookeeper.connect()).set("session-timeout", "60s").start();
        let operators = tokio::join!(start(), start()).into();
        world.chart.admitting().await;
        Self { world, operators }
    }

    /// The commands as they are in an operator's pod.
    pub fn console(&'static self) -> Console {
        Console { site: self, zookeeper: self.world.zookeeper.connect() }
    }

    /// The commands on a part of ZooKeeper where no operator mends anything.
    pub async fn unattended(&'static self, chroot: &str) -> Console {
        self.world.zookeeper.session().await.ensure(&format!("/{chroot}")).await.unwrap();
        Console { site: self, zookeeper: format!("{}/{chroot}", self.world.zookeeper.connect()) }
    }

    /// A pool whose quarantine outlasts any test.
    pub async fn pool(&self, name: &str, mut spec: Value) -> Pool {
        json_patch::merge(&mut spec, &json!({"quarantine": "1h"}));
        self.world.pool(name, spec).await
    }
}

/// Runs commands with the rights of the operator's service account.
pub struct Console {
    site: &'static Site,
    pub zookeeper: String,
}

impl Console {
    pub fn prepare(&self, mut command: Command) -> Command {
        command
            .env("KUBECONFIG", self.site.world.chart.kubeconfig())
            .env("MACHINEID_ZOOKEEPER", &self.zookeeper);
        command
    }

    pub async fn run(&self, line: &str) -> Output {
        run(self.prepare(machineid(line)), "").await
    }

    /// The JSON that a command prints, and its exit code.
    pub async fn json(&self, line: &str) -> (Value, Option<i32>) {
        let output = self.run(&format!("{line} -o json")).await;
        (serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output:?}")), output.code)
    }

    /// Waits until a command's standard output has a line with all of `words`, and returns that output.
    pub async fn shows(&self, line: &str, words: &[&str]) -> Output {
        eventually(&format!("`{line}` to show {words:?}"), async || {
            let output = self.run(line).await;
            if has_line(&output.stdout, words) { Ok(output) } else { Err(output) }
        })
        .await
    }

    #[track_caller]
    pub fn refuses(&self, line: &str, cause: &str) -> impl Future<Output = ()> {
        let caller = std::panic::Location::caller();
        async move {
            let output = self.run(line).await;
            assert!(output.code == Some(1) && output.stderr.contains(cause), "{caller}: {output:?}");
        }
    }

    pub async fn session(&self) -> Session {
        session(&self.zookeeper).await
    }

    /// Writes a znode of a pool's, whether or not it exists.
    pub async fn write(&self, pool: &str, node: &str, data: impl Into<Vec<u8>>) {
        let (session, path) = (self.session().await, format!("/cosid/{pool}/{node}"));
        session.ensure(&path).await.unwrap();
        session.commit(&[Op::Set { path, data: data.into(), version: None }]).await.unwrap();
    }

    /// Enrols another cluster in `pool`, with a lease for its pod `far/away`.
    pub async fn add_cluster(&self, pool: &Pool, cluster: &str) {
        let machine_bits = pool.api.get(&pool.name).await.unwrap().spec.machine_bits;
        let [namespace, pod, uid] = ["far", "away", "uid"].map(String::from);
        let claim = Claim {
            instances: vec![Instance::new("far-away", true).unwrap()],
            max: (1 << machine_bits) - 1,
            sources: Sources { new: true, ..Sources::default() },
            record: Some(HolderRecord {
                cluster: cluster.into(),
                namespace,
                pod,
                uid,
                ..HolderRecord::default()
            }),
        };
        let enrol = Request::Register {
            cluster: cluster.into(),
            record: ClusterRecord { machine_bits, ..ClusterRecord::default() },
            issued: 0,
        };
        let mut store = Store::new(self.session().await, &pool.name).unwrap();
        let outcomes = store.apply(&[enrol, Request::Claim(claim)], clock::now()).await.unwrap();
        assert!(outcomes.iter().all(Option::is_some));
    }
}

/// The program with the arguments in `line`. It knows no cluster and no ZooKeeper.
pub fn machineid(line: &str) -> Command {
    let mut command = Command::new(binary());
    command.args(line.split_whitespace()).env_clear().env("KUBECONFIG", "/nonexistent");
    command
}

pub fn has_line(text: &str, words: &[&str]) -> bool {
    text.lines().any(|line| words.iter().all(|word| line.contains(word)))
}
