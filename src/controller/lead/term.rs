//! One spell as the active replica: a task for each pool, and a watch on their health and its own.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::explain::Explainer;
use super::turns::Turns;
use super::{Notice, Replica, epoch, worker};
use crate::controller::cluster_uid;
use crate::controller::decide::{Duty, duties};
use crate::lease::Fence;
use crate::zk::Session;

/// Every call has a deadline far below this.
const STUCK_AFTER: Duration = Duration::from_secs(120);
/// After this long without the API server, a standby may be better placed.
const CUT_OFF_AFTER: Duration = Duration::from_secs(45);

/// What the tasks of a term share.
pub(super) struct Term {
    pub replica: Arc<Replica>,
    pub session: Session,
    pub fence: Fence,
    /// Whether the pod index has caught up with a list taken in this term.
    pub caught_up: watch::Sender<bool>,
    pub turns: Turns,
}

/// When a task last showed that it makes progress.
#[derive(Clone)]
pub(super) struct Pulse(Arc<Mutex<Instant>>);

impl Pulse {
    pub fn beat(&self) {
        *self.0.lock() = Instant::now();
    }
}

struct Task {
    duty: Duty,
    pulse: Pulse,
    handle: AbortOnDropHandle<()>,
}

/// Leads until this replica should not any more, and returns why.
pub(super) async fn run(replica: Arc<Replica>, session: Session, epoch: String) -> Notice {
    let fence = Fence { epoch, cluster: replica.cluster.clone() };
    let (caught_up, turns) = (watch::Sender::new(false), Turns::default());
    let term = Arc::new(Term { replica, session, fence, caught_up, turns });
    tokio::select! {
        ended = epoch::ended(&term.session, &term.fence.epoch) => {
            Notice::StepDown(ended.map_or_else(|error| error.to_string(), |()| "its epoch was deleted".into()))
        }
        cause = stay_in_touch(&term) => Notice::StepDown(cause),
        cause = supervise(&term) => Notice::Stuck(cause),
    }
}

/// Brings the pod index up to date, and then returns if the API server stays out of reach.
async fn stay_in_touch(term: &Term) -> String {
    let (replica, mut in_touch) = (&term.replica, Instant::now());
    while in_touch.elapsed() < CUT_OFF_AFTER {
        let result = if *term.caught_up.borrow() {
            sleep(CUT_OFF_AFTER / 6).await;
            cluster_uid(&replica.client).await.map(|_| true)
        } else {
            replica.index.catches_up(&replica.client).await
        };
        match result {
            Ok(true) => {
                in_touch = Instant::now();
                term.caught_up.send_replace(true);
            }
            Ok(false) => tracing::info!("the watch on pods is behind; waiting for it"),
            Err(error) => {
                tracing::warn!("{error}");
                sleep(Duration::from_millis(500)).await;
            }
        }
    }
    "it cannot reach the API server".into()
}

/// Keeps one task for each pool's name. Returns if one of them is stuck.
async fn supervise(term: &Arc<Term>) -> String {
    let mut pools = term.replica.pools.clone();
    let mut tasks: BTreeMap<String, Task> = BTreeMap::new();
    loop {
        let known = pools.borrow_and_update().clone();
        let wanted = known.map_or_else(BTreeMap::new, |pools| {
            duties(&pools, term.replica.index.awaited(|name| pools.contains_key(name)))
        });
        let outdated: Vec<_> =
            tasks.extract_if(.., |name, task| wanted.get(name) != Some(&task.duty)).collect();
        for (_, task) in outdated {
            // Two workers must never share a namespace, even for a moment.
            task.handle.abort();
            task.handle.await.ok();
        }
        for (name, duty) in wanted {
            tasks.entry(name.clone()).or_insert_with(|| start(term.clone(), name, duty));
        }
        let stuck = |task: &Task| task.handle.is_finished() || task.pulse.0.lock().elapsed() > STUCK_AFTER;
        if let Some((name, _)) = tasks.iter().find(|(_, task)| stuck(task)) {
            return format!("the work on pool {name} has stopped");
        }
        tokio::select! {
            Ok(()) = pools.changed() => {}
            () = sleep(Duration::from_secs(1)) => {}
        }
    }
}

fn start(term: Arc<Term>, name: String, duty: Duty) -> Task {
    let pulse = Pulse(Arc::new(Mutex::new(Instant::now())));
    let work = {
        let (duty, pulse) = (duty.clone(), pulse.clone());
        async move {
            let why = match duty {
                Duty::Serve(uid) => return worker::serve(&term, &name, &uid, &pulse).await,
                Duty::Explain(why) => why,
            };
            let (explainer, metrics) =
                (Explainer::new(&term.replica, &name), term.replica.metrics.of_pool(&name));
            loop {
                pulse.beat();
                sleep(Duration::from_millis(500)).await;
                explainer.let_go().await;
                explainer.explain(&why, Some(&metrics)).await;
            }
        }
    };
    Task { duty, pulse, handle: AbortOnDropHandle::new(tokio::spawn(work)) }
}
