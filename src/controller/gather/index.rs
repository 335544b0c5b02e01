//! The watch on labelled pods, which every replica runs, sorted by pool.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::api::{Api, ListParams, ObjectList};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Client, Resource, ResourceExt};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Pod, Roster, SlimPod};
use crate::api::names;
use crate::controller::error::{KubeError, call};
use crate::lease::{Millis, Name, server_time};

const PAGE: u32 = 500;

/// One pool's pods.
#[derive(Default)]
pub struct Shelf {
    pub roster: Mutex<Roster>,
    /// Wakes the pool's worker.
    pub changed: Notify,
}

/// All labelled pods.
#[derive(Default)]
pub struct Index {
    shelves: Mutex<BTreeMap<String, Arc<Shelf>>>,
    /// Where each pod in sight is.
    homes: Mutex<HashMap<Name, Arc<Shelf>>>,
}

impl Index {
    pub fn shelf(&self, pool: &str) -> Arc<Shelf> {
        self.shelves.lock().entry(pool.to_owned()).or_default().clone()
    }

    /// The names that pods wait on, among those that are not `known` to be a pool's.
    pub fn awaited(&self, known: impl Fn(&str) -> bool) -> Vec<String> {
        let shelves = self.shelves.lock();
        let unknown = shelves.iter().filter(|(name, _)| !known(name));
        let awaited = unknown.filter(|(_, shelf)| shelf.roster.lock().waiting().next().is_some());
        awaited.map(|(name, _)| name.clone()).collect()
    }

    /// Keeps the index current, for ever.
    pub async fn watch(&self, client: Client) {
        let config = watcher::Config::default().labels(names::POOL_LABEL).page_size(PAGE);
        let mut events = pin!(watcher(Api::<SlimPod>::all(client), config).backoff(super::patience()));
        let mut sweeps = tokio::time::interval(Duration::from_secs(60));
        let mut unlisted = HashSet::new();
        loop {
            let event = tokio::select! {
                Some(event) = events.next() => event,
                _ = sweeps.tick() => { self.forget_old(server_time()); continue }
            };
            let now = server_time();
            match event {
                Ok(watcher::Event::Init) => unlisted = self.homes.lock().keys().cloned().collect(),
                Ok(watcher::Event::InitApply(pod)) => drop(unlisted.remove(&self.saw(pod, now))),
                // A list sends no deletion for the pods that went while nobody watched.
                Ok(watcher::Event::InitDone) => {
                    std::mem::take(&mut unlisted).iter().for_each(|uid| self.lost(uid, now))
                }
                Ok(watcher::Event::Apply(pod)) => drop(self.saw(pod, now)),
                Ok(watcher::Event::Delete(pod)) => self.lost(&self.saw(pod, now), now),
                Err(error) => tracing::warn!(%error, "cannot watch pods; trying again"),
            }
        }
    }

    fn saw(&self, pod: SlimPod, now: Millis) -> Name {
        let shelf = self.shelf(pool_of(&pod));
        let pod = Pod::of(pod, now);
        let uid = pod.uid.clone();
        if self.homes.lock().get(&uid).is_some_and(|home| !Arc::ptr_eq(home, &shelf)) {
            self.lost(&uid, now);
        }
        shelf.roster.lock().saw(pod, now);
        shelf.changed.notify_one();
        self.homes.lock().insert(uid.clone(), shelf);
        uid
    }

    fn lost(&self, uid: &Name, now: Millis) {
        let Some(shelf) = self.homes.lock().remove(uid) else { return };
        shelf.roster.lock().lost(uid, now);
        shelf.changed.notify_one();
    }

    fn forget_old(&self, now: Millis) {
        self.shelves.lock().retain(|_, shelf| {
            let mut roster = shelf.roster.lock();
            roster.forget_old(now);
            !roster.is_empty() || Arc::strong_count(shelf) > 1
        });
    }

    /// Takes a consistent list, and returns whether the index soon shows all that the list does.
    /// Starting the watch anew instead would lose the deletion events that are on their way.
    pub async fn catches_up(&self, client: &Client) -> Result<bool, KubeError> {
        let mut unlisted: HashSet<Name> = self.homes.lock().keys().cloned().collect();
        let mut behind = Vec::new();
        let mut params = ListParams::default().labels(names::POOL_LABEL).limit(4 * PAGE);
        loop {
            let request = kube::core::Request::new(SlimPod::url_path(&(), None)).list_metadata(&params);
            let list = async {
                client.request::<ObjectList<SlimPod>>(request.map_err(kube::Error::BuildRequest)?).await
            };
            let page = call("list", "the labelled pods", list).await?;
            for pod in page.items {
                unlisted.remove(pod.uid().unwrap_or_default().as_str());
                let listed = (self.shelf(pool_of(&pod)), Pod::of(pod, 0));
                if !shows(&listed) {
                    behind.push(listed);
                }
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                break;
            }
        }
        for _ in 0..400 {
            behind.retain(|listed| !shows(listed));
            unlisted.retain(|uid| self.homes.lock().contains_key(uid));
            if behind.is_empty() && unlisted.is_empty() {
                return Ok(true);
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        Ok(false)
    }
}

fn pool_of(pod: &SlimPod) -> &str {
    pod.labels().get(names::POOL_LABEL).map_or("", String::as_str)
}

/// Whether the shelf knows the listed pod, and its ids if it has any.
fn shows((shelf, listed): &(Arc<Shelf>, Pod)) -> bool {
    shelf.roster.lock().get(&listed.uid).is_some_and(|known| {
        listed.ids.is_empty() || !known.pod.ids.is_empty() || known.pod.version == listed.version
    })
}
