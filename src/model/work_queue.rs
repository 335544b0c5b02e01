//! The pod operations that are wanted: one at a time for each pod, with back-off after a failure.

use std::collections::{BTreeMap, VecDeque};
use std::mem::{Discriminant, discriminant};

use super::operation::{PodOperation, Priority, Verb};
use crate::clock::Millis;
use crate::lease::Name;

/// How long a write waits for the watch to show it, before it is tried again.
const WAIT_FOR_WATCH: Millis = 5000;
const FIRST_RETRY: Millis = 250;
const LAST_RETRY: Millis = 16_000;

/// The last operation on a pod.
#[derive(Debug)]
struct Attempt {
    verb: Discriminant<Verb>,
    version: String,
    /// When the same operation may be made again; `None` while this one is under way.
    repeat_at: Option<Millis>,
    failures: u32,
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
    wanted: BTreeMap<Name, PodOperation>,
    order: BTreeMap<Priority, VecDeque<Name>>,
    attempts: BTreeMap<Name, Attempt>,
}

impl WorkQueue {
    /// Replaces what is wanted for a pod.
    pub fn set(&mut self, uid: &Name, operation: Option<PodOperation>, now: Millis) {
        let queued_as = self.wanted.remove(uid).map(|before| before.priority());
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
        if queued_as != Some(operation.priority()) {
            self.order.entry(operation.priority()).or_default().push_back(uid.clone());
        }
        self.wanted.insert(uid.clone(), operation);
    }

    /// Drops the grants that have not been sent.
    pub fn withdraw_grants(&mut self) {
        self.wanted.retain(|_, operation| !matches!(operation.verb, Verb::Grant(_)));
    }

    /// The next operation of a priority. Report its end with [`Self::finish`].
    pub fn next(&mut self, priority: Priority) -> Option<PodOperation> {
        let order = self.order.get_mut(&priority)?;
        let uid = std::iter::from_fn(|| order.pop_front())
            .find(|uid| self.wanted.get(uid).is_some_and(|operation| operation.priority() == priority))?;
        let operation = self.wanted.remove(&uid)?;
        let attempt = Attempt {
            verb: discriminant(&operation.verb),
            version: operation.version.clone(),
            repeat_at: None,
            failures: self.attempts.get(&uid).map_or(0, |attempt| attempt.failures),
        };
        self.attempts.insert(uid, attempt);
        Some(operation)
    }

    /// Notes the end of a pod's operation.
    pub fn finish(&mut self, uid: &str, succeeded: bool, now: Millis) {
        let Some(attempt) = self.attempts.get_mut(uid) else { return };
        let pause = match succeeded {
            true if attempt.verb == discriminant(&Verb::Read) => 0,
            true => WAIT_FOR_WATCH,
            false => LAST_RETRY.min(FIRST_RETRY << attempt.failures.min(10)),
        };
        attempt.repeat_at = Some(now + pause);
        attempt.failures = if succeeded { 0 } else { attempt.failures.saturating_add(1) };
    }

    /// The pods whose last operation may now be repeated, and that have no next one queued.
    pub fn due(&self, now: Millis) -> impl Iterator<Item = Name> {
        let due =
            self.attempts.iter().filter(move |(_, attempt)| attempt.repeat_at.is_some_and(|at| at <= now));
        due.map(|(uid, _)| uid).filter(|uid| !self.wanted.contains_key(*uid)).cloned()
    }
}
