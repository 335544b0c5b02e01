//! Shares the API server among all pools.

use std::time::{Duration, Instant};

use tokio::sync::{Mutex, Semaphore, SemaphorePermit};

use crate::controller::decide::Lane;

const URGENT_AT_ONCE: usize = 64;
const BACKGROUND_AT_ONCE: u32 = 16;
/// A busy API server writes a condition at the cost of another pod's start.
const BACKGROUND_BESIDE_URGENT: u32 = 2;
/// Enough for five pools that change all the time.
const STATUSES_PER_SECOND: u32 = 10;
/// The status holds the witness, so it is written this often whatever the other pools do.
const LONGEST_STATUS_PAUSE: Duration = Duration::from_secs(5);

pub(super) struct Turns {
    urgent: Semaphore,
    background: Semaphore,
    /// Held by the first background call in line, so that each is weighed when its turn comes.
    first_in_line: Mutex<()>,
    /// The current second, and how many statuses were written in it.
    statuses: parking_lot::Mutex<(Instant, u32)>,
}

impl Default for Turns {
    fn default() -> Self {
        Self {
            urgent: Semaphore::new(URGENT_AT_ONCE),
            background: Semaphore::new(BACKGROUND_AT_ONCE as usize),
            first_in_line: Mutex::new(()),
            statuses: (Instant::now(), 0).into(),
        }
    }
}

impl Turns {
    /// Waits until a call in `lane` may start. The turn lasts until the result is dropped.
    pub async fn take(&self, lane: Lane) -> Option<SemaphorePermit<'_>> {
        if lane == Lane::Urgent {
            return self.urgent.acquire().await.ok();
        }
        let _first = self.first_in_line.lock().await;
        let is_busy = self.urgent.available_permits() < URGENT_AT_ONCE;
        let weight = if is_busy { BACKGROUND_AT_ONCE / BACKGROUND_BESIDE_URGENT } else { 1 };
        self.background.acquire_many(weight).await.ok()
    }

    /// Whether a pool may write a status in which only figures have changed since `last_written`.
    pub fn may_write_figures(&self, last_written: Instant, now: Instant) -> bool {
        let (second, written) = &mut *self.statuses.lock();
        if now - *second >= Duration::from_secs(1) {
            (*second, *written) = (now, 0);
        }
        let may = *written < STATUSES_PER_SECOND || now - last_written >= LONGEST_STATUS_PAUSE;
        *written += u32::from(may);
        may
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn conditions_make_way_for_gates_and_never_stop() {
        let turns = Turns::default();
        let all = |lane| std::iter::from_fn(|| turns.take(lane).now_or_never()).take(100).collect::<Vec<_>>();
        assert_eq!(all(Lane::Background).len(), 16);
        let urgent = all(Lane::Urgent);
        assert_eq!((urgent.len(), all(Lane::Background).len()), (64, 2));
        drop(urgent);
        assert_eq!(all(Lane::Background).len(), 16);
    }

    #[test]
    fn statuses_share_a_budget_and_none_waits_long() {
        let (turns, start) = (Turns::default(), Instant::now());
        let allowed = |seconds| {
            let now = start + Duration::from_secs(seconds);
            (0..100).filter(|_| turns.may_write_figures(start, now)).count()
        };
        assert_eq!([1, 1, 2, 5].map(allowed), [10, 0, 10, 100]);
    }
}
