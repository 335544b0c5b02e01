//! A call to the API server about one pod.

use super::condition::Condition;
use super::grant::Grant;
use super::pod::{Pod, PodRef};

/// One call about one pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodOperation {
    /// The pod.
    pub pod: PodRef,
    /// The resource version that the decision rests on.
    pub version: String,
    /// The call.
    pub verb: Verb,
}

/// What is done to a pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verb {
    /// Read it, bypassing the cache.
    Read,
    /// Write its ids and lift its gate, if it is still at the version.
    Grant(Grant),
    /// Write its condition.
    SetCondition(Condition),
    /// Write its condition and delete it.
    Delete(Condition),
}

/// How much an operation matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// A pod's start or an id's safety waits for it.
    High,
    /// It only informs.
    Low,
}

impl PodOperation {
    /// An operation on `pod` as it was seen.
    pub fn on(pod: &Pod, verb: Verb) -> Self {
        Self { pod: pod.into(), version: pod.version.clone(), verb }
    }

    /// A live read.
    pub fn read(pod: impl Into<PodRef>) -> Self {
        Self { pod: pod.into(), version: String::new(), verb: Verb::Read }
    }

    /// Writes a pod's condition, unless it has that one already.
    pub fn set_condition(pod: &Pod, condition: &Condition) -> Option<Self> {
        (pod.condition.as_ref() != Some(condition))
            .then(|| Self::on(pod, Verb::SetCondition(condition.clone())))
    }

    /// How much it matters.
    pub fn priority(&self) -> Priority {
        if matches!(self.verb, Verb::SetCondition(_)) { Priority::Low } else { Priority::High }
    }
}
