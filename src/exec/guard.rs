//! The command's parent. It ends the command and all its descendants when `exec` is gone, when the
//! deadline passes, and when the command itself has ended.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, PipeReader, PipeWriter, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{SigSet, Signal::SIGCHLD};
use rustix::process::{Pid, Signal, getpid, getppid, kill_process, set_parent_process_death_signal};
use serde::{Deserialize, Serialize};

use super::deadline::{CHECK_INTERVAL, Deadline};
use super::descendants::{self, Stat};
use super::{FAILED, say, signals};

/// The hidden subcommand that runs [`watch`].
pub const WATCH: &str = "exec-guard";
/// The hidden subcommand that runs [`become_command`].
pub const BECOME_COMMAND: &str = "exec-command";

/// What `exec` tells the guard, as lines of JSON in a pipe. The pipe closes when `exec` dies.
#[derive(Serialize, Deserialize)]
pub(super) enum Order {
    Start(Option<Deadline>),
    RunUntil(Deadline),
    Signal(i32),
}

/// The guard, as `exec` sees it.
pub(super) struct Guard {
    pid: Pid,
    started: u64,
    orders: PipeWriter,
    /// The guard opens this end through `/proc`, so that the command does not inherit it.
    _its_end: PipeReader,
}

impl Guard {
    pub fn start(
        command: &[OsString],
        variables: Vec<(String, String)>,
        deadline: Option<Deadline>,
    ) -> Result<Self> {
        descendants::adopt_orphans().context("cannot become a subreaper")?;
        // If SIGCHLD came ignored, the kernel would reap children unseen. A handler undoes that.
        drop(tokio::signal::unix::signal(tokio::signal::unix::SignalKind::child())?);
        let (its_end, orders) = io::pipe()?;
        let pipe = format!("/proc/{}/fd/{}", getpid(), its_end.as_raw_fd());
        let child =
            this_program(WATCH, &pipe, command).envs(variables).spawn().context("cannot start the guard")?;
        let pid = Pid::from_child(&child);
        let started = Stat::of(pid).map_or(0, |stat| stat.started);
        let mut guard = Self { pid, started, orders, _its_end: its_end };
        guard.order(Order::Start(deadline));
        Ok(guard)
    }

    pub fn order(&mut self, order: Order) {
        // A guard that is gone is about to be reaped.
        let _ = self.orders.write_all(format!("{}\n", serde_json::json!(order)).as_bytes());
    }

    /// Kills the guard, and the command with it. [`Self::reap`] ends the rest.
    pub fn kill(&self) {
        let _ = kill_process(self.pid, Signal::KILL);
    }

    /// The command's status, once it has ended with all its descendants.
    pub fn reap(&self) -> Option<ExitStatus> {
        let status = descendants::reap(self.pid)?;
        if status.code().is_none() {
            descendants::kill_all(self.started);
        }
        Some(status)
    }
}

enum Event {
    Order(Order),
    ChildEnded,
    ExecGone,
}

/// Runs `command` under the orders in `pipe`, and ends as it did.
pub fn watch(pipe: &Path, command: &[OsString]) -> Result<ExitCode> {
    // Signals for the command come as orders. Ctrl-Z and the like must not stop the guard.
    SigSet::all().thread_block()?;
    descendants::adopt_orphans().context("cannot become a subreaper")?;
    let pipe = File::open(pipe).with_context(|| format!("the guard cannot open {pipe:?}"))?;
    let mut orders = BufReader::new(pipe).lines().map_while(|line| serde_json::from_str(&line.ok()?).ok());
    let Some(Order::Start(mut deadline)) = orders.next() else { return Ok(FAILED.into()) };
    let has_expired = |deadline: Option<Deadline>| deadline.is_some_and(|it| it.kill.has_passed());
    if has_expired(deadline) {
        return Ok(FAILED.into());
    }

    let (from_exec, events) = mpsc::channel();
    let from_kernel = from_exec.clone();
    thread::spawn(move || {
        orders.map(Event::Order).chain([Event::ExecGone]).try_for_each(|it| from_exec.send(it))
    });
    thread::spawn(move || {
        while SigSet::from(SIGCHLD).wait().is_ok() && from_kernel.send(Event::ChildEnded).is_ok() {}
    });
    let child = this_program(BECOME_COMMAND, &getpid().to_string(), command).spawn();
    let pid = Pid::from_child(&child.context("cannot start the command")?);

    let mut status = None;
    while status.is_none() && !has_expired(deadline) {
        match events.recv_timeout(if deadline.is_some() { CHECK_INTERVAL } else { Duration::MAX }) {
            Ok(Event::ChildEnded) => status = descendants::reap(pid),
            Ok(Event::Order(Order::RunUntil(later))) => deadline = Some(later),
            Ok(Event::Order(Order::Signal(number))) => {
                Signal::from_named_raw(number).into_iter().for_each(|signal| _ = kill_process(pid, signal));
            }
            Ok(Event::ExecGone) => break,
            Ok(Event::Order(Order::Start(_))) | Err(_) => {}
        }
    }
    descendants::kill_all(0);
    Ok(status.map_or(FAILED.into(), signals::end_like))
}

/// Turns this child of the guard into `command`, which the kernel kills if the guard dies.
pub fn become_command(guard: i32, command: &[OsString]) -> Result<ExitCode> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    ensure!(getppid() == Pid::from_raw(guard), "the guard has ended");
    SigSet::empty().thread_set_mask()?;
    let (program, arguments) = command.split_first().context("there is no command")?;
    let error = Command::new(program).args(arguments).exec();
    say(format_args!("cannot run {program:?}: {error}"));
    Ok(if error.kind() == ErrorKind::NotFound { 127 } else { 126 }.into())
}

fn this_program(subcommand: &str, argument: &str, command: &[OsString]) -> Command {
    // The link holds even when an upgrade has replaced the file.
    let mut program = Command::new("/proc/self/exe");
    program.arg0("machineid").args([subcommand, argument, "--"]).args(command);
    program
}
