//! Measures machineid, its peers and the floor in one run. `scripts/bench` runs it, and
//! `docs/performance.md` gives the method.

#[path = "../../tests/java/mod.rs"]
pub mod java;
#[path = "../../tests/support/mod.rs"]
pub mod support;

mod groups;
mod results;
mod setup;

use std::time::Instant;

use clap::{Parser, ValueEnum};

use groups::Group;
use results::report;
use support::ZooKeeper;

/// Measures machineid beside CosId, Hadoop's elector and bare clients, and prints a table
#[derive(Parser)]
#[command(bin_name = "scripts/bench")]
struct Arguments {
    /// The groups of rows to measure; all unless given
    #[arg(ignore_case = true)]
    groups: Vec<Group>,

    /// Replace these groups' results in docs/performance.md and docs/performance.svg
    #[arg(long, conflicts_with = "quick")]
    write: bool,

    /// Use small sizes and few repetitions, to try the benchmark itself
    #[arg(long)]
    quick: bool,

    /// Passed by `cargo bench`, and not by `cargo test --all-targets`
    #[arg(long, hide = true)]
    bench: bool,

    /// Be one candidate of the handover rows
    #[arg(long, hide = true, num_args = 4)]
    candidate: Option<Vec<String>>,
}

/// How much work to do.
#[derive(Clone, Copy)]
pub struct Effort {
    quick: bool,
}

impl Effort {
    /// A number of pods, ids or repetitions: `full`, or a small part of it.
    pub fn of(self, full: usize) -> usize {
        if self.quick { full.div_ceil(16) } else { full }
    }
}

/// The lines of `zoo.cfg` and the JVM flags of a server in production, where those of the tests differ.
const PRODUCTION: [&str; 5] =
    ["forceSync=yes", "preAllocSize=65536", "-Xmx1000m", "-XX:-UseSerialGC", "-XX:TieredStopAtLevel=4"];

#[tokio::main]
async fn main() {
    let Arguments { groups, write, quick, bench, candidate } = Arguments::parse();
    if let Some(arguments) = candidate {
        return groups::candidate(&arguments).await;
    }
    if !bench {
        return eprintln!("scripts/bench runs the benchmarks");
    }
    assert!(!(write && cfg!(debug_assertions)), "--write needs an optimised build: use scripts/bench");
    let chosen = Group::value_variants().iter().filter(|group| groups.is_empty() || groups.contains(group));
    let effort = Effort { quick };
    let zookeeper = ZooKeeper::start_with(&PRODUCTION).await;

    for &group in chosen {
        let start = Instant::now();
        eprintln!("measuring {group:?}");
        let rows = group.measure(&zookeeper, effort).await;
        println!("{}\n{}", report::table(&rows), report::tally(&rows));
        eprintln!("{group:?} took {} s\n", start.elapsed().as_secs());
        if write {
            report::write(group, rows);
        }
    }
}
