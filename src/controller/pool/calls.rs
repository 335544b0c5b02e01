//! The calls to the API server that one pool's worker has under way.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use futures::{StreamExt, TryStreamExt};
use tokio::task::JoinSet;

use crate::api::{MachineIdNamespace, MachineIdNamespaceStatus, Witness};
use crate::controller::replica::Replica;
use crate::controller::writers::{OperationResult, Writers};
use crate::kubernetes::{KubeError, read_stateful_set};
use crate::model::observations::StatefulSet;
use crate::model::pod::NamespacedName;
use crate::model::reconcile::Reconciler;

const SETS_AT_ONCE: usize = 8;

/// The end of a call. A failure has been logged, and is `None`.
pub(super) enum Answer {
    Pod(Box<OperationResult>),
    StatefulSets(Option<BTreeMap<NamespacedName, StatefulSet>>),
    /// The witness that the status now has.
    Status(Option<Witness>),
}

/// Dropping this ends them all.
pub(super) struct Calls {
    replica: Arc<Replica>,
    writers: Writers,
    tasks: JoinSet<Answer>,
    polling: bool,
    writing_status: bool,
    status_written: Instant,
}

impl Calls {
    pub fn new(replica: Arc<Replica>, writers: Writers) -> Self {
        Self {
            replica,
            writers,
            tasks: JoinSet::new(),
            polling: false,
            writing_status: false,
            status_written: Instant::now(),
        }
    }

    /// Starts the pod operations that the reconciler has slots for.
    pub fn dispatch(&mut self, reconciler: &mut Reconciler) {
        for operation in reconciler.start_operations() {
            let replica = self.replica.clone();
            let writer = self.writers.pods.clone();
            self.tasks.spawn(async move {
                Answer::Pod(Box::new(
                    replica.limiter.run(operation.priority(), writer.perform(operation)).await,
                ))
            });
        }
    }

    /// Reads StatefulSets, unless the last poll is still under way.
    pub fn poll(&mut self, sets: BTreeSet<NamespacedName>) {
        if std::mem::replace(&mut self.polling, true) {
            return;
        }
        let client = self.replica.client.clone();
        let read = move |name: NamespacedName| {
            let client = client.clone();
            async move { read_stateful_set(client, &name).await.map(|set| (name, set)) }
        };
        let sets = futures::stream::iter(sets).map(read).buffer_unordered(SETS_AT_ONCE).try_collect();
        self.tasks.spawn(async { Answer::StatefulSets(logged(sets.await)) });
    }

    /// Writes a status, unless the last one is still under way, or it can wait while many pools are busy.
    pub fn write_status(&mut self, pool: Arc<MachineIdNamespace>, status: MachineIdNamespaceStatus) {
        let is_urgent = pool.status.as_ref().is_none_or(|stored| differs_beyond_counts(stored, &status));
        if self.writing_status
            || !(is_urgent || self.replica.limiter.may_write_counts(self.status_written.elapsed()))
        {
            return;
        }
        self.writing_status = true;
        self.status_written = Instant::now();
        let writer = self.writers.pools.clone();
        self.tasks.spawn(async move {
            let witness = status.witness.clone();
            Answer::Status(logged(writer.write_status(&pool, status).await).and(witness))
        });
    }

    /// Waits for a call to end, and returns all that have.
    pub async fn answers(&mut self) -> Vec<Answer> {
        let Some(first) = self.tasks.join_next().await else { return std::future::pending().await };
        let ended = std::iter::once(first).chain(std::iter::from_fn(|| self.tasks.try_join_next()));
        // A call that panicked takes the worker with it, and the supervisor starts another.
        let answers: Vec<Answer> =
            ended.map(|task| task.expect("a call to the API server panicked")).collect();
        for answer in &answers {
            match answer {
                Answer::Pod(_) => {}
                Answer::StatefulSets(_) => self.polling = false,
                Answer::Status(_) => self.writing_status = false,
            }
        }
        answers
    }
}

/// No id is handed out under a store id that the status lacks.
fn differs_beyond_counts(one: &MachineIdNamespaceStatus, other: &MachineIdNamespaceStatus) -> bool {
    let store_id =
        |status: &MachineIdNamespaceStatus| status.witness.as_ref().map(|witness| witness.store_id.clone());
    one.conditions != other.conditions || store_id(one) != store_id(other) || one.spares != other.spares
}

fn logged<T>(result: Result<T, KubeError>) -> Option<T> {
    result.inspect_err(KubeError::log).ok()
}
