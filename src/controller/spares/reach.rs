//! Whether this replica gets answers from ZooKeeper.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::model::spares::take::Reach;

/// A silent network takes a whole session timeout to end the session.
const UNANSWERED_AFTER: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct ZooKeeperReach(Mutex<State>);

#[derive(Default)]
struct State {
    /// What it is in the election, while it has a session.
    role: Option<Reach>,
    /// By pool, when the first call began that has not succeeded.
    unanswered_since: HashMap<String, Instant>,
}

impl ZooKeeperReach {
    pub fn set(&self, role: Reach) {
        *self.0.lock() = State { role: Some(role), ..State::default() };
    }

    pub fn of(&self, pool: &str) -> Reach {
        let state = self.0.lock();
        let is_unanswered =
            state.unanswered_since.get(pool).is_some_and(|at| at.elapsed() >= UNANSWERED_AFTER);
        state.role.filter(|_| !is_unanswered).unwrap_or(Reach::CutOff)
    }

    /// Awaits a call to ZooKeeper about `pool`.
    pub async fn track<T, E>(&self, pool: &str, call: impl Future<Output = Result<T, E>>) -> Result<T, E> {
        self.0.lock().unanswered_since.entry(pool.to_owned()).or_insert_with(Instant::now);
        let answer = call.await?;
        self.0.lock().unanswered_since.remove(pool);
        Ok(answer)
    }
}
