//! The calls to the API server that one pool's worker has under way.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use futures::{StreamExt, TryStreamExt};
use tokio::task::JoinSet;

use super::term::Term;
use crate::api::{MachineIdNamespace, MachineIdNamespaceStatus, Witness};
use crate::controller::apply::{Done, PodWriter, PoolWriter};
use crate::controller::decide::{Lane, Steward};
use crate::controller::error::KubeError;
use crate::controller::gather::{Census, Scope, SetName, SetReading, read_nodes, read_set};

const URGENT_AT_ONCE: usize = 32;
const BACKGROUND_AT_ONCE: usize = 16;
const SETS_AT_ONCE: usize = 8;

/// The end of a call. A failure has been logged.
pub(super) enum Answer {
    Pod(Box<Done>),
    Nodes(Option<Census>),
    Sets(Option<BTreeMap<SetName, SetReading>>),
    /// The witness that the status now has.
    Status(Option<Witness>),
}

/// Dropping this ends them all.
pub(super) struct Calls {
    term: Arc<Term>,
    pods: PodWriter,
    tasks: JoinSet<Answer>,
    in_lane: [usize; 2],
    surveys: usize,
    writing_status: bool,
    status_written: Instant,
}

impl Calls {
    pub fn new(term: Arc<Term>, pods: PodWriter) -> Self {
        let (tasks, status_written) = (JoinSet::new(), Instant::now());
        Self { term, pods, tasks, in_lane: [0; 2], surveys: 0, writing_status: false, status_written }
    }

    /// Starts as many of the steward's calls as there is room for.
    pub fn dispatch(&mut self, steward: &mut Steward) {
        for (lane, limit) in [(Lane::Urgent, URGENT_AT_ONCE), (Lane::Background, BACKGROUND_AT_ONCE)] {
            while self.in_lane[lane as usize] < limit
                && let Some(action) = steward.next_action(lane)
            {
                self.in_lane[lane as usize] += 1;
                let (term, pods) = (self.term.clone(), self.pods.clone());
                self.tasks.spawn(async move {
                    let _turn = term.turns.take(lane).await;
                    Answer::Pod(Box::new(pods.perform(action).await))
                });
            }
        }
    }

    /// Reads nodes and StatefulSets, unless the last survey is still under way.
    pub fn survey(&mut self, (nodes, sets): (Scope, BTreeSet<SetName>)) {
        if self.surveys > 0 {
            return;
        }
        self.surveys = 2;
        let client = self.pods.client.clone();
        let census = read_nodes(client.clone(), nodes);
        self.tasks.spawn(async { Answer::Nodes(logged(census.await)) });
        let read = move |name: SetName| {
            let client = client.clone();
            async move { read_set(client, &name).await.map(|set| (name, set)) }
        };
        let sets = futures::stream::iter(sets).map(read).buffer_unordered(SETS_AT_ONCE).try_collect();
        self.tasks.spawn(async { Answer::Sets(logged(sets.await)) });
    }

    /// Writes a status, unless the last one is still under way, or it can wait while many pools are busy.
    pub fn write_status(
        &mut self,
        writer: &PoolWriter,
        pool: Arc<MachineIdNamespace>,
        status: MachineIdNamespaceStatus,
    ) {
        let now = Instant::now();
        let is_news = pool.status.as_ref().is_none_or(|stored| differs_beyond_figures(stored, &status));
        if !self.writing_status && (is_news || self.term.turns.may_write_figures(self.status_written, now)) {
            (self.writing_status, self.status_written) = (true, now);
            let (writer, witness) = (writer.clone(), status.witness.clone());
            self.tasks.spawn(async move {
                Answer::Status(logged(writer.write_status(&pool, status).await).and(witness))
            });
        }
    }

    /// Waits for a call to end, and returns all that have.
    pub async fn answers(&mut self) -> Vec<Answer> {
        let Some(first) = self.tasks.join_next().await else { return std::future::pending().await };
        let ended = std::iter::once(first).chain(std::iter::from_fn(|| self.tasks.try_join_next()));
        // A call that panicked takes the worker with it, which the term notices.
        let answers: Vec<Answer> =
            ended.map(|task| task.expect("a call to the API server panicked")).collect();
        for answer in &answers {
            match answer {
                Answer::Pod(done) => self.in_lane[done.action.deed.lane() as usize] -= 1,
                Answer::Nodes(_) | Answer::Sets(_) => self.surveys -= 1,
                Answer::Status(_) => self.writing_status = false,
            }
        }
        answers
    }
}

/// No id is handed out under a store id that the status lacks.
fn differs_beyond_figures(one: &MachineIdNamespaceStatus, other: &MachineIdNamespaceStatus) -> bool {
    let [ours, theirs] = [one, other].map(|status| status.witness.as_ref().map(|witness| &witness.store_id));
    one.conditions != other.conditions || ours != theirs
}

fn logged<T>(result: Result<T, KubeError>) -> Option<T> {
    result.inspect_err(KubeError::log).ok()
}
