//! The commands against a world's ZooKeeper.

use std::process::Command;

use serde_json::Value;

use crate::program::{Program, exec};
use crate::support::{Output, binary, eventually, run};
use crate::world::World;

impl World {
    pub async fn exec(&self, line: &str, script: &str) -> Output {
        run(exec(&self.zookeeper.connect(), line, script), "").await
    }

    pub async fn program(&self, line: &str) -> Program {
        Program::start(&self.zookeeper.connect(), line).await
    }

    pub async fn admin(&self, line: &str) -> Output {
        let mut command = Command::new(binary());
        command.args(line.split_whitespace()).env("TZ", "UTC0");
        command
            .env("KUBECONFIG", self.chart.kubeconfig())
            .env("MACHINEID_ZOOKEEPER", self.zookeeper.connect());
        run(command, "").await
    }

    pub async fn json(&self, line: &str) -> Value {
        let output = self.admin(&format!("{line} -o json")).await;
        serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
    }

    /// Waits until the pool's leases are in these states, by id.
    pub async fn until_states(&self, pool: &str, states: &[&str]) {
        eventually(&format!("the leases to be {states:?}"), async || {
            let leases = self.json(&format!("leases {pool}")).await;
            let found =
                leases["items"].as_array().unwrap().iter().map(|item| item["state"].as_str().unwrap());
            if found.eq(states.iter().copied()) { Ok(()) } else { Err(leases) }
        })
        .await;
    }
}
