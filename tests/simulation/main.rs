//! The production decision code under a virtual clock, through seeded interleavings of pod events,
//! stale caches, lost replies, failovers, clock skew, outages and data loss.
//!
//! `MACHINEID_SIMULATION_RUNS` sets the number of runs, and `MACHINEID_SIMULATION_SEED` the first seed.

mod checker;
mod client;
mod cluster;
mod host;
mod regressions;
mod replica;
mod script;
mod site;
mod spares;
mod world;
mod zookeeper;

use std::thread;

use checker::Tally;
use script::Script;

fn setting(name: &str, default: u64) -> u64 {
    let text = std::env::var(format!("MACHINEID_SIMULATION_{name}")).ok();
    text.map_or(default, |text| {
        text.trim().parse().unwrap_or_else(|_| panic!("{name} is not a number: {text}"))
    })
}

/// Takes out ever smaller runs of steps for as long as the script still fails.
fn shrink(mut script: Script, mut failure: String) -> (Script, String) {
    for size in [32, 16, 8, 4, 2, 1, 1] {
        for start in (0..script.steps.len()).step_by(size).rev() {
            let mut shorter = script.clone();
            shorter.steps.drain(start..shorter.steps.len().min(start + size));
            if let Err(still) = world::run(&shorter) {
                (script, failure) = (shorter, still);
            }
        }
    }
    (script, failure)
}

fn explore(seeds: impl Iterator<Item = u64>) -> Tally {
    let mut tally = Tally::default();
    for seed in seeds {
        let script = Script::of(seed);
        match world::run(&script) {
            Ok(run) => tally.add(&run),
            Err(failure) => {
                let (Script { clusters, steps, .. }, failure) = shrink(script, failure);
                let steps: String = steps.iter().map(|step| format!("\n  {step:?}")).collect();
                panic!("seed {seed}: {failure}\nshrunk, with {clusters} clusters, to:{steps}");
            }
        }
    }
    tally
}

#[test]
fn ids_are_unique_and_ordered_and_all_come_back() {
    let (first, runs) = (setting("SEED", 0), setting("RUNS", 2000));
    let threads = thread::available_parallelism().unwrap().get();
    let mut tally = Tally::default();
    thread::scope(|scope| {
        let share =
            |offset| scope.spawn(move || explore((first..first + runs).skip(offset).step_by(threads)));
        for worker in (0..threads).map(share).collect::<Vec<_>>() {
            tally.add(&worker.join().expect("a run failed"));
        }
    });
    println!("{runs} runs from seed {first}: {tally}");
    if runs >= 1000 {
        tally.assert_all_occurred();
    }
}
