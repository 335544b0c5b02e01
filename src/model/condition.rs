//! The content of a condition on a pod or a pool.

use crate::api::Reason;
use crate::text::joined;

/// A condition without its type and times.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Condition {
    /// Whether it is true.
    pub status: bool,
    /// One word for the cause.
    pub reason: Reason,
    /// The cause and the next step, for people.
    pub message: String,
}

impl Condition {
    /// A true condition.
    pub fn new_true(reason: Reason, message: impl Into<String>) -> Self {
        Self { status: true, reason, message: message.into() }
    }

    /// A false condition.
    pub fn new_false(reason: Reason, message: impl Into<String>) -> Self {
        Self { status: false, reason, message: message.into() }
    }

    /// The condition of a pod that has its ids.
    pub fn leased(ids: &[u32], pool: &str) -> Self {
        let noun = if ids.len() == 1 { "id" } else { "ids" };
        Self::new_true(Reason::Leased, format!("Holds {noun} {} of pool {pool}.", joined(ids, ",")))
    }

    /// The status as Kubernetes spells it.
    pub fn status_text(&self) -> &'static str {
        if self.status { "True" } else { "False" }
    }
}
