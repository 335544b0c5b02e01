//! The pod operations that are wanted: one at a time for each pod, with back-off after a failure.
//!
//! Somebody's webhook can make every write in one namespace hang. So each namespace has slots of
//! its own, and within it the pods that have failed share only a few.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem::{Discriminant, discriminant};

use super::operation::{PodOperation, Priority, Verb};
use super::pod::Pod;
use crate::clock::Millis;
use crate::lease::Name;

/// How long a write waits for the watch to show it, before it is tried again.
const WAIT_FOR_WATCH: Millis = 5000;
const FIRST_RETRY: Millis = 250;
const LAST_RETRY: Millis = 16_000;

/// How an operation ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    /// It took effect.
    Succeeded,
    /// The pod had changed or gone, which the watch is about to show.
    LostRace,
    /// The API server refused it or gave no answer.
    Failed {
        /// In its words.
        cause: String,
    },
}

/// Operations that share slots.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct LaneKey {
    priority: Priority,
    namespace: String,
    is_retry: bool,
}

impl LaneKey {
    fn slots(&self) -> usize {
        match (self.is_retry, self.priority) {
            (true, _) => 4,
            (false, Priority::High) => 32,
            (false, Priority::Low) => 16,
        }
    }
}

#[derive(Debug, Default)]
struct Lane {
    order: VecDeque<Name>,
    under_way: usize,
    /// Why the last grant that ended has failed, if it has.
    grant_failure: Option<String>,
}

/// The last operation on a pod.
#[derive(Debug)]
struct Attempt {
    lane: LaneKey,
    verb: Discriminant<Verb>,
    is_grant: bool,
    version: String,
    /// When the same operation may be made again; `None` while this one is under way.
    repeat_at: Option<Millis>,
    failures: u32,
    /// Why the pod's last grant has failed, if it has.
    grant_failure: Option<String>,
}

impl Attempt {
    fn holds_back(&self, next: &PodOperation, now: Millis) -> bool {
        let is_the_same = self.verb == discriminant(&next.verb) && self.version == next.version;
        self.repeat_at.is_none_or(|at| is_the_same && now < at)
    }
}

/// One pool's pod operations.
#[derive(Debug, Default)]
pub struct WorkQueue {
    wanted: BTreeMap<Name, (LaneKey, PodOperation)>,
    lanes: BTreeMap<LaneKey, Lane>,
    /// The lanes that may have both an operation and a slot for it.
    ready: BTreeSet<LaneKey>,
    attempts: BTreeMap<Name, Attempt>,
}

impl WorkQueue {
    /// Replaces what is wanted for a pod.
    pub fn set(&mut self, uid: &Name, operation: Option<PodOperation>, now: Millis) {
        let queued_in = self.wanted.remove(uid).map(|(lane, _)| lane);
        let attempt = self.attempts.get(uid);
        let Some(operation) = operation else {
            if attempt.is_some_and(|attempt| attempt.repeat_at.is_some()) {
                self.attempts.remove(uid);
            }
            return;
        };
        if attempt.is_some_and(|attempt| attempt.holds_back(&operation, now)) {
            return;
        }
        let lane = LaneKey {
            priority: operation.priority(),
            namespace: operation.pod.namespace.clone(),
            is_retry: attempt.is_some_and(|attempt| attempt.grant_failure.is_some() || attempt.failures > 1),
        };
        if queued_in.as_ref() != Some(&lane) {
            self.lanes.entry(lane.clone()).or_default().order.push_back(uid.clone());
            self.ready.insert(lane.clone());
        }
        self.wanted.insert(uid.clone(), (lane, operation));
    }

    /// Drops the grants that have not been sent.
    pub fn withdraw_grants(&mut self) {
        self.wanted.retain(|_, (_, operation)| !matches!(operation.verb, Verb::Grant(_)));
    }

    /// The operations that have a slot now, the namespaces taking turns. Report the end of each with [`Self::finish`].
    pub fn start(&mut self) -> Vec<PodOperation> {
        let mut started = Vec::new();
        let mut turns: VecDeque<LaneKey> = std::mem::take(&mut self.ready).into_iter().collect();
        while let Some(lane) = turns.pop_front() {
            if let Some(operation) = self.start_one(&lane) {
                started.push(operation);
                turns.push_back(lane);
            } else if self.lanes.get(&lane).is_some_and(|lane| lane.order.is_empty() && lane.under_way == 0) {
                self.lanes.remove(&lane);
            }
        }
        started
    }

    fn start_one(&mut self, key: &LaneKey) -> Option<PodOperation> {
        let lane = self.lanes.get_mut(key).filter(|lane| lane.under_way < key.slots())?;
        let uid = std::iter::from_fn(|| lane.order.pop_front())
            .find(|uid| self.wanted.get(uid).is_some_and(|(queued_in, _)| queued_in == key))?;
        let (_, operation) = self.wanted.remove(&uid)?;
        lane.under_way += 1;
        let before = self.attempts.remove(&uid);
        let attempt = Attempt {
            lane: key.clone(),
            verb: discriminant(&operation.verb),
            is_grant: matches!(operation.verb, Verb::Grant(_)),
            version: operation.version.clone(),
            repeat_at: None,
            failures: before.as_ref().map_or(0, |attempt| attempt.failures),
            grant_failure: before.and_then(|attempt| attempt.grant_failure),
        };
        self.attempts.insert(uid, attempt);
        Some(operation)
    }

    /// Notes the end of a pod's operation.
    pub fn finish(&mut self, uid: &str, ending: &Ending, now: Millis) {
        let Some(attempt) = self.attempts.get_mut(uid).filter(|attempt| attempt.repeat_at.is_none()) else {
            return;
        };
        let succeeded = *ending == Ending::Succeeded;
        let pause = match succeeded {
            true if attempt.verb == discriminant(&Verb::Read) => 0,
            true => WAIT_FOR_WATCH,
            false => LAST_RETRY.min(FIRST_RETRY << attempt.failures.min(10)),
        };
        attempt.repeat_at = Some(now + pause);
        attempt.failures = if succeeded { 0 } else { attempt.failures.saturating_add(1) };
        let lane = self.lanes.entry(attempt.lane.clone()).or_default();
        lane.under_way = lane.under_way.saturating_sub(1);
        self.ready.insert(attempt.lane.clone());
        if attempt.is_grant && *ending != Ending::LostRace {
            attempt.grant_failure =
                if let Ending::Failed { cause } = ending { Some(cause.clone()) } else { None };
            lane.grant_failure.clone_from(&attempt.grant_failure);
        }
    }

    /// Why a pod's grant fails, or has no slot because those ahead of it fail. `None` too if the pod could
    /// not be told so last time, for that must not keep its grant from being tried.
    pub fn grant_failure(&self, pod: &Pod) -> Option<&str> {
        match self.attempts.get(&pod.uid) {
            Some(attempt) if attempt.is_grant => attempt.grant_failure.as_deref(),
            Some(attempt) if attempt.failures > 0 => None,
            _ => {
                let key =
                    LaneKey { priority: Priority::High, namespace: pod.namespace.clone(), is_retry: false };
                self.lanes.get(&key).filter(|lane| lane.under_way >= key.slots())?.grant_failure.as_deref()
            }
        }
    }

    /// The pods whose last operation may now be repeated, and that have no next one queued.
    pub fn due(&self, now: Millis) -> impl Iterator<Item = Name> {
        let due =
            self.attempts.iter().filter(move |(_, attempt)| attempt.repeat_at.is_some_and(|at| at <= now));
        due.map(|(uid, _)| uid).filter(|uid| !self.wanted.contains_key(*uid)).cloned()
    }

    /// Every pod that it remembers.
    pub fn uids(&self) -> impl Iterator<Item = Name> {
        self.attempts.keys().chain(self.wanted.keys()).cloned()
    }
}
