//! The watch on labelled pods, which every replica runs.
//!
//! A watch that is resumed after etcd was restored shows no error, and no event for the pods that
//! came back. So after every interruption the cache is checked against a list before it is used.

use std::collections::HashMap;
use std::convert::Infallible;
use std::time::Duration;

use kube::Client;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep};

use crate::api::names;
use crate::api::slim_pod::SlimPod;
use crate::clock;
use crate::kubernetes::{Change, KubeError, Query, WatchEnd, retry_pauses};
use crate::model::pod::Pod;
use crate::model::pod_cache::{CacheCheck, PodCache, SharedPods, Verdict};

const CATCH_UP_POLL: Duration = Duration::from_millis(5);
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(10);

/// Whether decisions may rest on the cache.
#[derive(Clone, Copy, Debug, Default)]
struct Health {
    is_connected: bool,
    /// Rises whenever the cache has to be checked again.
    doubts: u64,
    /// The value of `doubts` that the last check or list has answered.
    answered: Option<u64>,
    /// Since when the watch has failed, without a check that succeeded.
    broken_since: Option<Instant>,
}

impl Health {
    fn is_synced(&self) -> bool {
        self.is_connected && self.answered == Some(self.doubts)
    }
}

/// The pod cache, and what feeds it.
pub struct PodWatch {
    query: Query<SlimPod>,
    cache: Mutex<PodCache>,
    health: watch::Sender<Health>,
    cache_is_wrong: Notify,
    /// By pool.
    subscribers: Mutex<HashMap<String, watch::Sender<()>>>,
}

impl PodWatch {
    pub fn new(client: Client) -> Self {
        Self {
            query: Query::new(client, None).labelled(names::POOL_LABEL),
            cache: Mutex::default(),
            health: watch::Sender::default(),
            cache_is_wrong: Notify::new(),
            subscribers: Mutex::default(),
        }
    }

    /// The pods that name `pool`.
    pub fn pool(&self, pool: &str) -> SharedPods {
        self.cache.lock().pool(pool)
    }

    /// Word of each change to those pods.
    pub fn subscribe(&self, pool: &str) -> watch::Receiver<()> {
        self.subscribers.lock().entry(pool.to_owned()).or_default().subscribe()
    }

    /// The names that pods wait on although no such pool `exists`.
    pub fn missing_pools(&self, exists: impl Fn(&str) -> bool) -> Vec<String> {
        self.cache.lock().missing_pools(exists)
    }

    /// Whether the watch is up and the cache has caught up with a consistent list.
    pub fn is_synced(&self) -> bool {
        self.health.borrow().is_synced()
    }

    /// Waits until [`Self::is_synced`].
    pub async fn synced(&self) {
        self.health.subscribe().wait_for(Health::is_synced).await.ok();
    }

    /// For how long the watch has been broken.
    pub fn broken_for(&self) -> Duration {
        self.health.borrow().broken_since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    /// Keeps the cache from being used until it has caught up with a new list.
    pub fn require_check(&self) {
        self.health.send_modify(|health| health.doubts += 1);
    }

    /// Keeps the cache current, for ever.
    pub async fn run(&self) -> Infallible {
        let mut pauses = retry_pauses();
        loop {
            match self.list().await {
                Ok(version) => {
                    pauses = retry_pauses();
                    tokio::select! {
                        () = self.watch(version) => {}
                        () = self.cache_is_wrong.notified() => tracing::warn!("the pod cache disagrees with the API server; listing anew"),
                        never = self.check_when_required() => match never {},
                    }
                    self.health.send_modify(|health| health.is_connected = false);
                }
                Err(error) => self.interrupted(Some(error)),
            }
            sleep(pauses.next().unwrap_or_default()).await;
        }
    }

    async fn list(&self) -> Result<String, KubeError> {
        let doubts = self.health.borrow().doubts;
        self.update(PodCache::start_list);
        let version = self.query.list(|pod| self.update(|cache| _ = cache.apply(&pod, clock::now()))).await?;
        self.update(|cache| cache.finish_list(clock::now()));
        self.change_health(|health| health.answered = Some(doubts));
        Ok(version)
    }

    /// Resumes the watch for as long as the API server has its events. A new list would lose them.
    async fn watch(&self, mut version: String) {
        let apply = |change| match change {
            Change::Connected => self.change_health(|health| health.is_connected = true),
            Change::Applied(pod) => self.update(|cache| _ = cache.apply(&pod, clock::now())),
            Change::Deleted(pod) => self.update(|cache| cache.delete(&pod, clock::now())),
        };
        let mut pauses = retry_pauses();
        loop {
            match self.query.watch(&mut version, apply).await {
                WatchEnd::TimedOut => pauses = retry_pauses(),
                WatchEnd::Interrupted(error) => {
                    self.interrupted(error);
                    sleep(pauses.next().unwrap_or_default()).await;
                }
                WatchEnd::Expired => return,
            }
            self.cache.lock().forget_old(clock::now());
            self.subscribers.lock().retain(|_, sender| !sender.is_closed());
        }
    }

    async fn check_when_required(&self) -> Infallible {
        let mut health = self.health.subscribe();
        loop {
            health.wait_for(|health| health.is_connected && !health.is_synced()).await.ok();
            let doubts = health.borrow().doubts;
            match self.verify(|_, _| {}).await {
                Ok(true) => self.change_health(|health| health.answered = Some(doubts)),
                Ok(false) => std::future::pending().await,
                Err(error) => {
                    error.log();
                    sleep(Duration::from_millis(500)).await;
                }
            }
        }
    }

    /// Takes a consistent list, passes each pod and its pool to `each`, and returns whether the cache
    /// soon shows what the list does. If not, the watch starts anew.
    pub async fn verify(&self, mut each: impl FnMut(&str, &Pod)) -> Result<bool, KubeError> {
        let mut check = CacheCheck::start(&self.cache.lock());
        let compare = |listed: SlimPod| {
            let pod = Pod::of(&listed, clock::now());
            check.compare(listed.pool(), &pod, &self.cache.lock());
            each(listed.pool(), &pod);
        };
        let list_version = self.query.list(compare).await?;
        let deadline = Instant::now() + CATCH_UP_TIMEOUT;
        loop {
            let verdict = check.verdict(&list_version, &self.cache.lock());
            match verdict {
                Verdict::CaughtUp => return Ok(true),
                Verdict::Behind if Instant::now() < deadline => sleep(CATCH_UP_POLL).await,
                Verdict::Behind | Verdict::Wrong => {
                    self.require_check();
                    self.cache_is_wrong.notify_waiters();
                    return Ok(false);
                }
            }
        }
    }

    fn interrupted(&self, error: Option<KubeError>) {
        error.inspect(KubeError::log);
        self.health.send_modify(|health| {
            health.is_connected = false;
            health.doubts += 1;
            health.broken_since.get_or_insert_with(Instant::now);
        });
    }

    fn change_health(&self, change: impl FnOnce(&mut Health)) {
        self.health.send_modify(|health| {
            change(health);
            if health.is_synced() {
                health.broken_since = None;
            }
        });
    }

    fn update(&self, change: impl FnOnce(&mut PodCache)) {
        let mut cache = self.cache.lock();
        change(&mut cache);
        let subscribers = self.subscribers.lock();
        for sender in cache.take_changed_pools().iter().filter_map(|pool| subscribers.get(&**pool)) {
            sender.send_replace(());
        }
    }
}
