//! The watch on labelled pods, which every replica runs.

use std::collections::HashMap;
use std::convert::Infallible;
use std::time::Duration;

use kube::Client;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::sleep;

use crate::api::names;
use crate::api::slim_pod::SlimPod;
use crate::clock;
use crate::kubernetes::{Change, KubeError, Query, WatchEnd, retry_pauses};
use crate::model::pod::Pod;
use crate::model::pod_cache::{PodCache, SharedPods};

const CATCH_UP_POLL: Duration = Duration::from_millis(5);
const CATCH_UP_POLLS: usize = 400;

/// The pod cache, and what feeds it.
pub struct PodWatch {
    query: Query<SlimPod>,
    cache: Mutex<PodCache>,
    /// By pool.
    subscribers: Mutex<HashMap<String, watch::Sender<()>>>,
}

impl PodWatch {
    pub fn new(client: Client) -> Self {
        let query = Query::new(client, None).labelled(names::POOL_LABEL);
        Self { query, cache: Mutex::default(), subscribers: Mutex::default() }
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

    /// Keeps the cache current, for ever.
    pub async fn run(&self) -> Infallible {
        let mut pauses = retry_pauses();
        loop {
            match self.list().await {
                Ok(version) => {
                    pauses = retry_pauses();
                    self.watch(version).await;
                }
                Err(error) => error.log(),
            }
            sleep(pauses.next().unwrap_or_default()).await;
        }
    }

    async fn list(&self) -> Result<String, KubeError> {
        self.update(PodCache::start_list);
        let version = self.query.list(|pod| self.update(|cache| _ = cache.apply(&pod, clock::now()))).await?;
        self.update(|cache| cache.finish_list(clock::now()));
        Ok(version)
    }

    /// Resumes the watch for as long as the API server has its events. A new list would lose them.
    async fn watch(&self, mut version: String) {
        let apply = |change| {
            self.update(|cache| match change {
                Change::Applied(pod) => _ = cache.apply(&pod, clock::now()),
                Change::Deleted(pod) => cache.delete(&pod, clock::now()),
            });
        };
        let mut pauses = retry_pauses();
        loop {
            match self.query.watch(&mut version, apply).await {
                WatchEnd::TimedOut => pauses = retry_pauses(),
                WatchEnd::Interrupted(error) => {
                    error.inspect(KubeError::log);
                    sleep(pauses.next().unwrap_or_default()).await;
                }
                WatchEnd::Expired => return,
            }
            self.cache.lock().forget_old(clock::now());
            self.subscribers.lock().retain(|_, sender| !sender.is_closed());
        }
    }

    fn update(&self, change: impl FnOnce(&mut PodCache)) {
        let mut cache = self.cache.lock();
        change(&mut cache);
        let subscribers = self.subscribers.lock();
        for sender in cache.take_changed_pools().iter().filter_map(|pool| subscribers.get(&**pool)) {
            sender.send_replace(());
        }
    }

    /// Takes a consistent list, and returns whether the cache soon shows all that the list does.
    /// Starting the watch anew instead would lose the deletion events that are on their way.
    pub async fn catches_up(&self) -> Result<bool, KubeError> {
        let mut unlisted = self.cache.lock().present();
        let mut behind: Vec<(String, Pod)> = Vec::new();
        let compare = |listed: SlimPod| {
            let pod = Pod::of(&listed, 0);
            unlisted.remove(&pod.uid);
            if !self.cache.lock().shows(listed.pool(), &pod) {
                behind.push((listed.pool().to_owned(), pod));
            }
        };
        self.query.list(compare).await?;
        for _ in 0..CATCH_UP_POLLS {
            behind.retain(|(pool, pod)| !self.cache.lock().shows(pool, pod));
            unlisted.retain(|uid| self.cache.lock().is_present(uid));
            if behind.is_empty() && unlisted.is_empty() {
                return Ok(true);
            }
            sleep(CATCH_UP_POLL).await;
        }
        Ok(false)
    }
}
