//! What a process uses, as Linux counts it.

use std::fs;
use std::time::Duration;

use crate::support::Process;

/// The unit of the times in `/proc/PID/stat`.
const TICK: Duration = Duration::from_millis(10);

/// The resident set, in MiB.
pub fn memory(process: &Process) -> f64 {
    mebibytes(process, "VmRSS")
}

/// The largest resident set so far, in MiB.
pub fn peak_memory(process: &Process) -> f64 {
    mebibytes(process, "VmHWM")
}

fn mebibytes(process: &Process, field: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{}/status", process.pid())).unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
}

/// The processor time so far, in the program and in the kernel.
pub fn processor_time(process: &Process) -> Duration {
    let stat = fs::read_to_string(format!("/proc/{}/stat", process.pid())).unwrap();
    let after_name = stat.rsplit_once(')').unwrap().1.split_whitespace();
    after_name.skip(11).take(2).map(|ticks| TICK * ticks.parse::<u32>().unwrap()).sum()
}
