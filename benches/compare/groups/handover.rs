//! How long a standby takes to become active: our elector and Hadoop's, each candidate a process.

use std::process::Command;
use std::time::{Duration, Instant};

use machineid::elector::{Application, Elector, Error};
use machineid::zk::{Metrics, Session, Settings};

use crate::Effort;
use crate::java::{Dialogue, java};
use crate::results::{Row, Samples};
use crate::support::ZooKeeper;

const SESSION: Duration = Duration::from_secs(2);
const PEER: &str = "Hadoop's elector";

#[derive(Clone, Copy, Debug)]
enum Side {
    Ours,
    Hadoop,
}

/// The active and the standby of one election.
struct Pair {
    active: Dialogue,
    standby: Dialogue,
}

/// Waits until the candidate takes `role`.
async fn becomes(candidate: &mut Dialogue, role: &str) -> Instant {
    loop {
        match candidate.hear().await {
            (line, at) if line == role => return at,
            (line, _) => assert!(!line.starts_with("fatal"), "{line}"),
        }
    }
}

impl Side {
    /// Starts a candidate, and waits until it has joined and taken `role`.
    async fn join(self, zookeeper: &ZooKeeper, role: &str) -> Dialogue {
        let mut command = match self {
            Self::Hadoop => java("benches/java", &[], "HadoopCandidate"),
            Self::Ours => {
                let mut command = Command::new(std::env::current_exe().unwrap());
                command.arg("--candidate");
                command
            }
        };
        command.args([zookeeper.connect(), SESSION.as_millis().to_string(), format!("/election-{self:?}")]);
        let mut candidate = Dialogue::start(command.arg(format!("candidate-{}", fastrand::u32(..))));
        candidate.say("join");
        becomes(&mut candidate, role).await;
        candidate
    }

    async fn pair(self, zookeeper: &ZooKeeper) -> Pair {
        Pair { active: self.join(zookeeper, "active").await, standby: self.join(zookeeper, "standby").await }
    }

    /// A session expires a fixed time after its last heartbeat, so the kills are spread evenly in time.
    async fn kills(self, zookeeper: &ZooKeeper, mut pair: Pair, rounds: u32) -> Samples {
        let mut samples = Samples::default();
        for round in 1..=rounds {
            let Pair { active, mut standby } = pair;
            tokio::time::sleep(SESSION / 3 * round / rounds).await;
            let start = Instant::now();
            drop(active);
            samples.add(becomes(&mut standby, "active").await - start);
            pair = Pair { active: standby, standby: self.join(zookeeper, "standby").await };
        }
        samples
    }
}

impl Pair {
    async fn quit(&mut self) -> Duration {
        let start = Instant::now();
        self.active.say("quit");
        let taken = becomes(&mut self.standby, "active").await - start;
        std::mem::swap(&mut self.active, &mut self.standby);
        self.standby.say("join");
        becomes(&mut self.standby, "standby").await;
        // The new standby sets its watch after it has announced its role.
        tokio::time::sleep(Duration::from_millis(5)).await;
        taken
    }
}

pub async fn measure(zookeeper: &ZooKeeper, effort: Effort) -> Vec<Row> {
    let mut pairs = [Side::Ours.pair(zookeeper).await, Side::Hadoop.pair(zookeeper).await];
    let mut quits: [Samples; 2] = Default::default();
    for _warm_up_then_measurement in 0..2 {
        quits = Default::default();
        for _ in 0..effort.of(40) {
            for (pair, samples) in pairs.iter_mut().zip(&mut quits) {
                samples.add(pair.quit().await);
            }
        }
    }
    // Both sides only wait, so they can do it at the same time.
    let ([ours, hadoop], rounds) = (pairs, effort.of(9) as u32);
    let kills = tokio::join!(
        Side::Ours.kills(zookeeper, ours, rounds),
        Side::Hadoop.kills(zookeeper, hadoop, rounds)
    );
    vec![
        Row::time("Handover on quit", quits[0].median()).beats(PEER, quits[1].median(), 1.0),
        Row::time(format!("Handover on kill -9, {SESSION:?} session"), kills.0.median()).beats(
            PEER,
            kills.1.median(),
            1.0,
        ),
    ]
}

/// Our twin of `HadoopCandidate.java`, with the same arguments and lines.
pub async fn candidate(arguments: &[String]) {
    let [connect, session, parent, name] = arguments else { panic!("expected four arguments") };
    let session_timeout = Duration::from_millis(session.parse().unwrap());
    let connector = Settings { session_timeout, ..Settings::new(connect) }.connector(Metrics::default());
    let elector = Elector::new(connector.unwrap(), parent, Announcer);
    for line in std::io::stdin().lines() {
        match line.unwrap().as_str() {
            "join" => elector.join(name.as_str()).await.unwrap(),
            _ => elector.quit(false).await,
        }
    }
}

struct Announcer;

impl Application for Announcer {
    async fn become_active(&mut self, _: &Session) -> anyhow::Result<()> {
        println!("active");
        Ok(())
    }

    async fn become_standby(&mut self, _: &Session) {
        println!("standby");
    }

    async fn enter_neutral(&mut self) {}

    async fn fence(&mut self, _: &Session, _: &[u8]) -> anyhow::Result<()> {
        Ok(())
    }

    async fn fatal(&mut self, error: Error) {
        println!("fatal: {error}");
    }
}
