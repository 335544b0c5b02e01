//! `machineid exec`: runs a command with ids of a pool, outside Kubernetes.
//!
//! ```text
//! exec ── guard ── command ── its children
//! ```
//!
//! `exec` holds the leases. The guard is a second process, so that whichever of the two is killed or
//! frozen, the other ends the command and all its descendants.

mod deadline;
mod descendants;
pub mod guard;
mod host;
mod pool;
mod signals;

use std::ffi::OsString;
use std::process::{ExitCode, ExitStatus};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use nix::sys::signal::Signal;
use tokio::sync::watch;
use tokio::time::{Instant, interval, sleep, timeout};

use self::deadline::{Deadline, Moment};
use self::guard::{Guard, Order};
use self::host::ThisHost;
use self::pool::{Obstacle, Pool};
use self::signals::Signals;
use crate::clock::{self, Millis};
use crate::model::process::{Holding, Lost};
use crate::store::Renewal;
use crate::zk::Connector;

/// The exit code when `exec` itself fails or stops the command, as in `env` and `timeout`.
pub const FAILED: u8 = 125;
/// The exit code when no id came in time.
const TIMED_OUT: u8 = 124;

const RETRY_AFTER: Duration = Duration::from_secs(1);
/// How long ZooKeeper is given for a first attempt, and for taking the ids back.
const PATIENCE: Duration = Duration::from_secs(5);

/// What to run, and with which ids.
pub struct Job {
    /// The pool's name.
    pub pool: String,
    /// The pool's namespace in ZooKeeper, if it is not to be looked up.
    pub cosid_namespace: Option<String>,
    /// How many ids.
    pub count: u32,
    /// Whether the command is ended when the leases cannot be renewed.
    pub expire: bool,
    /// How long to wait for ids.
    pub timeout: Option<Duration>,
    /// The program and its arguments.
    pub command: Vec<OsString>,
}

/// Runs the job, and ends as its command did. The process must not have started a thread yet.
pub fn run(job: &Job, connector: Connector) -> Result<ExitCode> {
    let mut signals = Signals::take_over()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let status = runtime.block_on(async {
        let mut pool = Pool::new(job, connector, ThisHost::mark()?);
        let ending = lease_and_run(job, &mut pool, &mut signals).await;
        pool.give_back().await;
        ending
    });
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    Ok(signals::end_like(status?))
}

async fn lease_and_run(job: &Job, pool: &mut Pool<'_>, signals: &mut Signals) -> Result<ExitStatus> {
    let limit = async {
        match job.timeout {
            Some(limit) => sleep(limit.max(PATIENCE)).await,
            None => std::future::pending().await,
        }
    };
    let acquired = tokio::select! {
        acquired = wait_for_ids(job, pool) => acquired?,
        () = limit => None,
        signal = signals.interruption() => return Ok(signals::killed_by(signal)),
    };
    let Some((holding, asked_at)) = acquired else {
        say(format_args!("pool {} gave no id within --timeout", job.pool));
        return Ok(signals::exited_with(TIMED_OUT));
    };
    // A stamp is raised even when the clock stands still.
    sleep(millis(holding.not_before() - clock::now()).min(RETRY_AFTER)).await;
    supervise(job, pool, &holding, asked_at, signals).await
}

/// The ids and the moment before they were claimed, unless the time runs out.
async fn wait_for_ids(job: &Job, pool: &mut Pool<'_>) -> Result<Option<(Holding, Moment)>> {
    let started = Instant::now();
    let mut last_said = String::new();
    loop {
        let asked_at = Moment::now();
        let cause = match pool.acquire().await {
            Ok(holding) => return Ok(Some((holding, asked_at))),
            Err(Obstacle::Lasting(error)) => return Err(error),
            Err(Obstacle::Passing(cause)) => cause,
        };
        if cause != last_said {
            say(format_args!("waiting for pool {}: {cause}", job.pool));
            last_said = cause;
        }
        let left = job.timeout.map_or(RETRY_AFTER, |limit| limit.saturating_sub(started.elapsed()));
        if left.is_zero() {
            return Ok(None);
        }
        sleep(left.min(RETRY_AFTER)).await;
    }
}

/// Runs the command until it has ended with all its descendants, and keeps its leases meanwhile.
async fn supervise(
    job: &Job,
    pool: &mut Pool<'_>,
    holding: &Holding,
    asked_at: Moment,
    signals: &mut Signals,
) -> Result<ExitStatus> {
    let deadline_after = |renewal| holding.expire_after().map(|span| Deadline::after(renewal, span));
    let mut deadline = deadline_after(asked_at);
    let mut guard = Guard::start(&job.command, holding.variables(), deadline)?;
    let (renewed, mut renewals) = watch::channel(asked_at);
    let mut renewing = Box::pin(keep_renewing(pool, holding, renewed));
    let mut checks = interval(deadline::CHECK_INTERVAL);
    let (mut lost, mut expiring) = (None, false);
    let status = loop {
        tokio::select! {
            signal = signals.next() => match signal {
                Signal::SIGCHLD => if let Some(status) = guard.reap() {
                    break status;
                },
                signal => guard.order(Order::Signal(signal as i32)),
            },
            Ok(()) = renewals.changed(), if !expiring => {
                deadline = deadline_after(*renewals.borrow_and_update());
                deadline.into_iter().for_each(|deadline| guard.order(Order::RunUntil(deadline)));
            }
            loss = &mut renewing, if lost.is_none() && !expiring => {
                guard.kill();
                lost = Some(loss);
            }
            _ = checks.tick(), if deadline.is_some() => {
                if deadline.is_some_and(|deadline| deadline.kill.has_passed()) {
                    guard.kill();
                } else if !expiring && deadline.is_some_and(|deadline| deadline.terminate.has_passed()) {
                    guard.order(Order::Signal(Signal::SIGTERM as i32));
                    expiring = true;
                }
            }
        }
    };
    drop(renewing);
    if expiring || deadline.is_some_and(|deadline| deadline.kill.has_passed()) {
        pool.leave_to_expire();
        return Err(anyhow!(
            "stopped the command, because its lease in pool {} could not be renewed in time",
            job.pool
        ));
    }
    match lost {
        Some(lost) => Err(lost).with_context(|| {
            format!("killed the command, whose generated ids may collide; see `machineid who {}`", job.pool)
        }),
        None => Ok(status),
    }
}

/// Renews the leases through any outage, until an id has another holder.
async fn keep_renewing(pool: &Pool<'_>, holding: &Holding, renewed: watch::Sender<Moment>) -> Lost {
    let regular = millis(holding.renew_interval());
    let (mut pause, mut is_failing) = (regular, false);
    loop {
        sleep(pause).await;
        let asked_at = Moment::now();
        let attempt = timeout(regular.max(PATIENCE), pool.maintain(holding)).await;
        pause = RETRY_AFTER.min(regular / 8);
        match attempt.unwrap_or_else(|_| Err(anyhow!("no answer from ZooKeeper"))) {
            Ok(Renewal::Lost(lost)) => return lost,
            Ok(Renewal::Postponed) => {}
            Ok(renewal) => {
                renewed.send_replace(asked_at);
                if renewal == Renewal::Restored {
                    say(format_args!("ZooKeeper had lost the lease; it is recorded again"));
                } else if is_failing {
                    say(format_args!("the lease is renewed again"));
                }
                (pause, is_failing) = (regular, false);
            }
            Err(error) if !is_failing => {
                say(format_args!("cannot renew the lease, and keeps trying: {error}"));
                is_failing = true;
            }
            Err(_) => {}
        }
    }
}

fn millis(span: Millis) -> Duration {
    Duration::from_millis(span.max(0).unsigned_abs())
}

/// Writes a line to standard error, which the command shares and whose reader may be gone.
fn say(text: std::fmt::Arguments) {
    use std::io::Write;
    let line = format!("machineid: {}\n", text.to_string().replace(char::is_control, " "));
    let _ = std::io::stderr().write_all(line.as_bytes());
}
