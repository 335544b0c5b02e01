//! Finding and ending the processes below this one.
//!
//! A subreaper inherits every orphan below it, so killing its children again and again reaches all
//! descendants, whatever their session. A child's id cannot be reused before it is reaped.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;
use std::{fs, io, thread};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, set_child_subreaper, wait};

/// What `/proc/PID/stat` says.
pub struct Stat {
    parent: i32,
    /// In ticks since boot.
    pub started: u64,
    /// It only waits to be reaped.
    pub is_dead: bool,
}

impl Stat {
    pub fn of(pid: Pid) -> Option<Self> {
        let bytes = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        // The name before the parenthesis may hold anything.
        let fields: Vec<&str> = text.rsplit_once(')')?.1.split_whitespace().collect();
        let (state, parent, threads, started) =
            (fields.first()?, fields.get(1)?, fields.get(17)?, fields.get(19)?);
        let is_dead = *state == "Z" && *threads == "1";
        Some(Self { parent: parent.parse().ok()?, started: started.parse().ok()?, is_dead })
    }
}

/// Every process that `/proc` shows.
pub fn processes() -> io::Result<Vec<Pid>> {
    let entries = fs::read_dir("/proc")?.collect::<io::Result<Vec<_>>>()?;
    Ok(entries.iter().filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)).collect())
}

/// Makes this process the parent of every descendant whose own parent ends.
pub fn adopt_orphans() -> io::Result<()> {
    Ok(set_child_subreaper(Some(getpid()))?)
}

/// Reaps the children that have ended, and returns the status of `wanted` if it is among them.
pub fn reap(wanted: Pid) -> Option<ExitStatus> {
    let ended = std::iter::from_fn(|| wait(WaitOptions::NOHANG).ok().flatten());
    ended.filter(|(pid, _)| *pid == wanted).last().map(|(_, status)| ExitStatus::from_raw(status.as_raw()))
}

/// Kills every descendant but the children from before `started_from`, and returns when they are gone.
/// It waits for any that it may not kill or cannot see.
pub fn kill_all(started_from: u64) {
    let mut pause = Duration::from_millis(1);
    while has_children() {
        let all = processes().unwrap_or_default().into_iter().filter_map(|pid| Some((pid, Stat::of(pid)?)));
        let children = all.filter(|(_, stat)| stat.parent == getpid().as_raw_pid());
        let (spared, doomed): (Vec<_>, Vec<_>) = children.partition(|(_, stat)| stat.started < started_from);
        if doomed.is_empty() && !spared.is_empty() {
            return;
        }
        for (pid, _) in doomed {
            let _ = kill_process(pid, Signal::KILL);
        }
        thread::sleep(pause);
        pause = (pause * 5 / 4).min(Duration::from_millis(200));
    }
}

fn has_children() -> bool {
    loop {
        match wait(WaitOptions::NOHANG) {
            Ok(Some(_)) => {}
            Err(Errno::CHILD) => return false,
            _ => return true,
        }
    }
}
