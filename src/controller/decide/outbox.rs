//! The calls to the API server that are wanted: one at a time for each pod, the urgent ones first.

use std::collections::{BTreeMap, VecDeque};
use std::mem::{Discriminant, discriminant};

use super::verdict::{Action, Deed};
use crate::lease::{Millis, Name};

/// How long a write waits for the watch to show it, before it is tried again.
const ECHO: Millis = 5000;
const FIRST_RETRY: Millis = 250;
const LAST_RETRY: Millis = 16_000;

/// How much a call matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    /// A pod's start or an id's safety waits for it.
    Urgent,
    /// It only informs.
    Background,
}

impl Deed {
    /// How much it matters.
    pub fn lane(&self) -> Lane {
        if matches!(self, Self::Tell(_)) { Lane::Background } else { Lane::Urgent }
    }
}

/// The last call about a pod.
#[derive(Debug)]
struct Attempt {
    kind: Discriminant<Deed>,
    version: String,
    /// When the same call may be made again; `None` while this one is under way.
    again_at: Option<Millis>,
    failures: u32,
}

#[derive(Debug, Default)]
pub(super) struct Outbox {
    wanted: BTreeMap<Name, Action>,
    lanes: [VecDeque<Name>; 2],
    attempts: BTreeMap<Name, Attempt>,
}

impl Outbox {
    /// Replaces what is wanted for a pod.
    pub fn want(&mut self, uid: &Name, action: Option<Action>, now: Millis) {
        let before = self.wanted.remove(uid).map(|action| action.deed.lane());
        let attempt = self.attempts.get(uid);
        let Some(action) = action else {
            if attempt.is_some_and(|attempt| attempt.again_at.is_some()) {
                self.attempts.remove(uid);
            }
            return;
        };
        let too_soon = attempt.is_some_and(|attempt| {
            let same = attempt.kind == discriminant(&action.deed) && attempt.version == action.version;
            attempt.again_at.is_none_or(|at| same && now < at)
        });
        if !too_soon {
            if before != Some(action.deed.lane()) {
                self.lanes[action.deed.lane() as usize].push_back(uid.clone());
            }
            self.wanted.insert(uid.clone(), action);
        }
    }

    /// Drops the patches that have not been sent.
    pub fn withdraw_grants(&mut self) {
        self.wanted.retain(|_, action| !matches!(action.deed, Deed::Grant(_)));
    }

    pub fn next(&mut self, lane: Lane) -> Option<Action> {
        let uid = std::iter::from_fn(|| self.lanes[lane as usize].pop_front())
            .find(|uid| self.wanted.get(uid).is_some_and(|action| action.deed.lane() == lane))?;
        let action = self.wanted.remove(&uid)?;
        let failures = self.attempts.get(&uid).map_or(0, |attempt| attempt.failures);
        let attempt = Attempt {
            kind: discriminant(&action.deed),
            version: action.version.clone(),
            again_at: None,
            failures,
        };
        self.attempts.insert(uid, attempt);
        Some(action)
    }

    pub fn finished(&mut self, uid: &str, succeeded: bool, now: Millis) {
        let Some(attempt) = self.attempts.get_mut(uid) else { return };
        let pause = match succeeded {
            true if attempt.kind == discriminant(&Deed::Read) => 0,
            true => ECHO,
            false => LAST_RETRY.min(FIRST_RETRY << attempt.failures.min(10)),
        };
        attempt.again_at = Some(now + pause);
        attempt.failures = if succeeded { 0 } else { attempt.failures.saturating_add(1) };
    }

    /// The pods whose last call may now be repeated, and that have no next one in line.
    pub fn due(&self, now: Millis) -> impl Iterator<Item = Name> {
        let due =
            self.attempts.iter().filter(move |(_, attempt)| attempt.again_at.is_some_and(|at| at <= now));
        due.map(|(uid, _)| uid).filter(|uid| !self.wanted.contains_key(*uid)).cloned()
    }
}
