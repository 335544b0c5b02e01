//! One watch request.
//!
//! kube's `watcher` is not used: it reads each page of a list into memory whole, and it resumes
//! silently where the caller needs to know that the connection broke.

use std::pin::pin;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use futures::StreamExt;
use kube::api::{WatchEvent, WatchParams};
use kube::{Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout};

use super::call::{KubeError, call};
use super::list::Query;

/// The API server ends a watch after this long.
const WATCH_TIME: Duration = Duration::from_secs(240);
const MARGIN: Duration = Duration::from_secs(5);
const GONE: u16 = 410;

/// What a watch reports.
pub enum Change<K> {
    /// The API server has accepted the watch.
    Connected,
    /// An object was added or changed.
    Applied(K),
    /// An object was deleted, or no longer matches. This is its last version.
    Deleted(K),
}

/// How a watch ended.
#[derive(Debug)]
pub enum WatchEnd {
    /// Its time was up. The next one can carry on.
    TimedOut,
    /// It ended early, so the API server may have restarted.
    Interrupted(Option<KubeError>),
    /// The API server no longer has the events since this version.
    Expired,
}

impl<K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Send + 'static> Query<K> {
    /// Passes each change since `version` to `each`, and keeps `version` current.
    pub async fn watch(&self, version: &mut String, mut each: impl FnMut(Change<K>)) -> WatchEnd {
        let started = Instant::now();
        match timeout(WATCH_TIME + MARGIN, self.follow(version, &mut each)).await {
            Ok(Ok(())) if started.elapsed() + MARGIN >= WATCH_TIME => WatchEnd::TimedOut,
            Ok(Err(error)) if error.code() == Some(GONE) => WatchEnd::Expired,
            Ok(Err(error)) => WatchEnd::Interrupted(Some(error)),
            Ok(Ok(())) | Err(_) => WatchEnd::Interrupted(None),
        }
    }

    async fn follow(&self, version: &mut String, each: &mut impl FnMut(Change<K>)) -> Result<(), KubeError> {
        let failed = |error| KubeError::new("watch", K::plural(&()), error);
        let params = WatchParams { label_selector: self.labels.clone(), ..WatchParams::default() };
        let request = self.request.watch(&params.timeout(WATCH_TIME.as_secs() as u32), version);
        let request = request.map_err(|error| failed(kube::Error::BuildRequest(error)))?;
        let events = call("watch", K::plural(&()), self.client.request_events::<K>(request)).await?;
        let mut events = pin!(events);
        each(Change::Connected);
        while let Some(event) = events.next().await.transpose().map_err(failed)? {
            match event {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                    *version = object.resource_version().unwrap_or_default();
                    each(Change::Applied(object));
                }
                WatchEvent::Deleted(object) => {
                    *version = object.resource_version().unwrap_or_default();
                    each(Change::Deleted(object));
                }
                WatchEvent::Bookmark(bookmark) => *version = bookmark.metadata.resource_version,
                WatchEvent::Error(status) => return Err(failed(kube::Error::Api(status))),
            }
        }
        Ok(())
    }
}

/// The pauses between failed lists or watches. Pods wait with them, so they stay short.
pub fn retry_pauses() -> ExponentialBackoff {
    let pauses = ExponentialBuilder::new().with_min_delay(Duration::from_millis(200));
    pauses.with_max_delay(Duration::from_secs(1)).with_jitter().without_max_times().build()
}
