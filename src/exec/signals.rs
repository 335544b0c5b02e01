//! The signals that `exec` passes on, and ending the way that the command did.

use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};
use std::{fs, thread};

use anyhow::Result;
use nix::sys::signal::Signal::{self, *};
use nix::sys::signal::{SigSet, raise};
use nix::sys::signalfd::{SfdFlags, SignalFd, siginfo};
use rustix::process::{DumpableBehavior, set_dumpable_behavior};
use tokio::sync::mpsc;

const PASSED_ON: [Signal; 10] =
    [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGABRT, SIGWINCH, SIGPWR];
/// A terminal sends these to its whole foreground group.
const FROM_TERMINAL: [Signal; 3] = [SIGINT, SIGQUIT, SIGWINCH];
/// These end the wait for ids.
const INTERRUPTING: [Signal; 4] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];

/// The signals to pass on, and SIGCHLD. They are blocked, not handled, so that the command still
/// ignores what `nohup` made `exec` ignore.
pub struct Signals(mpsc::UnboundedReceiver<siginfo>);

impl Signals {
    pub fn take_over() -> Result<Self> {
        let set = SigSet::from_iter(PASSED_ON) | SIGCHLD;
        set.thread_block()?;
        let mut source = SignalFd::with_flags(&set, SfdFlags::SFD_CLOEXEC)?;
        let (sender, receiver) = mpsc::unbounded_channel();
        thread::spawn(move || source.try_for_each(|info| sender.send(info).ok()));
        Ok(Self(receiver))
    }

    /// The next signal that the command has not had already.
    pub async fn next(&mut self) -> Signal {
        self.next_where(|signal, code| code != nix::libc::SI_KERNEL || !FROM_TERMINAL.contains(&signal)).await
    }

    /// The next signal that asks `exec` to end, while there is no command.
    pub async fn interruption(&mut self) -> Signal {
        self.next_where(|signal, _| INTERRUPTING.contains(&signal) && !is_ignored(signal)).await
    }

    async fn next_where(&mut self, is_wanted: impl Fn(Signal, i32) -> bool) -> Signal {
        while let Some(info) = self.0.recv().await {
            match Signal::try_from(info.ssi_signo.cast_signed()) {
                Ok(signal) if is_wanted(signal, info.ssi_code) => return signal,
                _ => {}
            }
        }
        std::future::pending().await
    }
}

fn is_ignored(signal: Signal) -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask =
        status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_some_and(|mask| mask & (1 << (signal as i32 - 1)) != 0)
}

pub fn killed_by(signal: Signal) -> ExitStatus {
    ExitStatus::from_raw(signal as i32)
}

pub fn exited_with(code: u8) -> ExitStatus {
    ExitStatus::from_raw(i32::from(code) << 8)
}

/// Dies of the signal that `status` names, or returns its exit code. A container's first process
/// cannot kill itself, so it gets the code that a shell would show.
pub fn end_like(status: ExitStatus) -> ExitCode {
    let Some(number) = status.signal() else { return (status.code().unwrap_or(0) as u8).into() };
    if let Ok(signal) = Signal::try_from(number) {
        // A second core dump could overwrite the command's.
        let _ = set_dumpable_behavior(DumpableBehavior::NotDumpable);
        let _ = SigSet::from(signal).thread_unblock().and_then(|()| raise(signal));
    }
    (128 + number as u8).into()
}
