//! Shares the API server among all pools.

use std::num::NonZeroU32;
use std::pin::pin;
use std::time::Duration;

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use tokio::sync::{Mutex, Semaphore, SemaphorePermit};
use tokio::time::timeout;

use crate::model::operation::Priority;

const HIGH_AT_ONCE: usize = 64;
const LOW_AT_ONCE: u32 = 16;
/// A busy API server writes a condition at the cost of another pod's start.
const LOW_BESIDE_HIGH: u32 = 2;
/// A slower call hangs in somebody's webhook. It must not keep other pods waiting.
const COUNTS_FOR: Duration = Duration::from_millis(500);
/// Enough for five pools that change all the time.
const STATUSES_PER_SECOND: NonZeroU32 = NonZeroU32::new(10).unwrap();
/// The status holds the witness, so it is written this often whatever the other pools do.
const LONGEST_STATUS_PAUSE: Duration = Duration::from_secs(5);

pub struct Limiter {
    high: Semaphore,
    low: Semaphore,
    /// Held by the first low-priority call that waits, so that each is weighed when its turn comes.
    first_low: Mutex<()>,
    statuses: DefaultDirectRateLimiter,
}

impl Default for Limiter {
    fn default() -> Self {
        Self {
            high: Semaphore::new(HIGH_AT_ONCE),
            low: Semaphore::new(LOW_AT_ONCE as usize),
            first_low: Mutex::new(()),
            statuses: RateLimiter::direct(Quota::per_second(STATUSES_PER_SECOND)),
        }
    }
}

impl Limiter {
    /// Makes a call about a pod when its turn has come.
    pub async fn run<T>(&self, priority: Priority, call: impl Future<Output = T>) -> T {
        let permit = self.acquire(priority).await;
        let mut call = pin!(call);
        if let Ok(answer) = timeout(COUNTS_FOR, &mut call).await {
            return answer;
        }
        drop(permit);
        call.await
    }

    async fn acquire(&self, priority: Priority) -> Option<SemaphorePermit<'_>> {
        if priority == Priority::High {
            return self.high.acquire().await.ok();
        }
        let _first = self.first_low.lock().await;
        let is_busy = self.high.available_permits() < HIGH_AT_ONCE;
        let weight = if is_busy { LOW_AT_ONCE / LOW_BESIDE_HIGH } else { 1 };
        self.low.acquire_many(weight).await.ok()
    }

    /// Whether a pool may write a status in which only counts have changed, `pause` after its last one.
    pub fn may_write_counts(&self, pause: Duration) -> bool {
        self.statuses.check().is_ok() || pause >= LONGEST_STATUS_PAUSE
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn conditions_make_way_for_gates_and_never_stop() {
        let limiter = Limiter::default();
        let all = |priority| {
            std::iter::from_fn(|| limiter.acquire(priority).now_or_never()).take(100).collect::<Vec<_>>()
        };
        assert_eq!(all(Priority::Low).len(), 16);
        let high = all(Priority::High);
        assert_eq!((high.len(), all(Priority::Low).len()), (64, 2));
        drop(high);
        assert_eq!(all(Priority::Low).len(), 16);
    }

    #[test]
    fn statuses_share_a_budget_and_none_waits_long() {
        let limiter = Limiter::default();
        let allowed = |pause| (0..1000).filter(|_| limiter.may_write_counts(pause)).count();
        assert!((10..500).contains(&allowed(Duration::ZERO)));
        assert_eq!(allowed(LONGEST_STATUS_PAUSE), 1000);
    }
}
