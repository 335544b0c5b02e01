//! One term as the active replica: a task for each pool, and a watch on their health and its own.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use kube::ResourceExt;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::cluster_lock::ClusterLock;
use super::epoch;
use crate::controller::replica::{Heartbeat, Replica, Term};
use crate::controller::{audit, pool};
use crate::elector;
use crate::kubernetes::Pools;
use crate::model::pool_state::{Blocker, blocked_by_spec};
use crate::store::Fence;
use crate::zk::Session;

/// Every call has a deadline far below this.
const STUCK_AFTER: Duration = Duration::from_secs(120);
const RESTART_AFTER: Duration = Duration::from_secs(3);
/// After this long without a watch on pods, a standby may be better placed.
const BROKEN_WATCH_TIMEOUT: Duration = Duration::from_secs(30);

/// Why the replica has to leave the election.
#[derive(Debug)]
pub enum LeaveReason {
    /// Another replica should take over; this one joins again.
    StepDown(String),
    /// The controller no longer makes progress.
    Stuck(String),
    /// Trying again would not help.
    Fatal(elector::Error),
}

/// What a pool's task does.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Job {
    Serve { uid: String },
    ReportBlocked(Blocker),
}

struct Task {
    job: Job,
    heartbeat: Heartbeat,
    handle: AbortOnDropHandle<()>,
}

/// Leads until this replica should not any more, and returns why.
pub(super) async fn lead(
    replica: Arc<Replica>,
    lock: Arc<ClusterLock>,
    session: Session,
    epoch: String,
) -> LeaveReason {
    tokio::select! {
        ended = epoch::ended(&session, &epoch) => {
            LeaveReason::StepDown(ended.map_or_else(|error| error.to_string(), |()| "its epoch was deleted".into()))
        }
        reason = act(replica, &lock, session.clone(), epoch.clone()) => reason,
    }
}

async fn act(replica: Arc<Replica>, lock: &ClusterLock, session: Session, epoch: String) -> LeaveReason {
    if let Err(error) = lock.acquire(&session).await {
        return LeaveReason::StepDown(error.to_string());
    }
    // The last active replica may have written to pods that this one's watch has yet to show.
    replica.pods.require_check();
    tracing::info!("this replica is active");
    replica.metrics.active.set(1);
    let fence = Fence { epoch, cluster: replica.cluster.clone() };
    let term = Arc::new(Term {
        replica,
        session,
        fence,
        lease_renewed: Heartbeat::start(),
        audit: watch::Sender::default(),
    });
    tokio::select! {
        cause = lock.hold(&term.session, &term.lease_renewed) => LeaveReason::StepDown(cause),
        () = watch_stays_broken(&term.replica) => LeaveReason::StepDown("it cannot watch pods".into()),
        cause = supervise(&term) => LeaveReason::Stuck(cause),
        never = audit::run(&term) => match never {},
    }
}

async fn watch_stays_broken(replica: &Replica) {
    sleep(BROKEN_WATCH_TIMEOUT).await;
    while replica.pods.broken_for() < BROKEN_WATCH_TIMEOUT {
        sleep(Duration::from_secs(1)).await;
    }
}

/// Keeps one task for each pool's name. Returns if one of them is stuck.
async fn supervise(term: &Arc<Term>) -> String {
    let mut pools = term.replica.pools.subscribe();
    let mut tasks: BTreeMap<String, Task> = BTreeMap::new();
    loop {
        let known = pools.borrow_and_update().clone();
        let wanted = jobs(&known, &term.replica);
        let outdated: Vec<_> =
            tasks.extract_if(.., |name, task| wanted.get(name) != Some(&task.job)).collect();
        for (_, task) in outdated {
            // Two workers must never share a CosId namespace, even for a moment.
            task.handle.abort();
            task.handle.await.ok();
        }
        for (name, job) in wanted {
            tasks.entry(name.clone()).or_insert_with(|| start(term.clone(), name, job));
        }
        let is_stuck = |task: &Task| task.handle.is_finished() || task.heartbeat.age() > STUCK_AFTER;
        if let Some((name, _)) = tasks.iter().find(|(_, task)| is_stuck(task)) {
            return format!("the work on pool {name} has stopped");
        }
        tokio::select! {
            Ok(()) = pools.changed() => {}
            () = sleep(Duration::from_secs(1)) => {}
        }
    }
}

/// The job for each pool, and for each further name that pods wait on.
fn jobs(pools: &Pools, replica: &Replica) -> BTreeMap<String, Job> {
    let mut blocked = blocked_by_spec(&pools.readable);
    for (name, problem) in &pools.unreadable {
        blocked.insert(name.clone(), Blocker::InvalidSpec { problem: problem.clone() });
    }
    if pools.is_current {
        for name in replica.pods.missing_pools(|name| pools.readable.contains_key(name)) {
            blocked.entry(name).or_insert(Blocker::NotFound);
        }
    }
    let served = pools
        .readable
        .iter()
        .map(|(name, pool)| (name.clone(), Job::Serve { uid: pool.uid().unwrap_or_default() }));
    let mut jobs: BTreeMap<String, Job> = served.collect();
    jobs.extend(blocked.into_iter().map(|(name, blocker)| (name, Job::ReportBlocked(blocker))));
    jobs
}

fn start(term: Arc<Term>, name: String, job: Job) -> Task {
    let heartbeat = Heartbeat::start();
    let work = run(term, name, job.clone(), heartbeat.clone());
    Task { job, heartbeat, handle: AbortOnDropHandle::new(tokio::spawn(work)) }
}

async fn run(term: Arc<Term>, name: String, job: Job, heartbeat: Heartbeat) {
    match job {
        Job::Serve { uid } => {
            // One pool's panic must not end the term for the others. A new worker starts from what is stored.
            while AssertUnwindSafe(pool::serve(&term, &name, &uid, &heartbeat)).catch_unwind().await.is_err()
            {
                tracing::error!(pool = name, "the work on the pool has panicked, and starts again");
                let report = pool::report_blocked(&term.replica, &name, &Blocker::InternalError, &heartbeat);
                timeout(RESTART_AFTER, report).await.ok();
            }
        }
        Job::ReportBlocked(blocker) => pool::report_blocked(&term.replica, &name, &blocker, &heartbeat).await,
    }
}
