//! Which spare lists count.
//!
//! All replicas of a cluster keep renewing a token in a Kubernetes Lease, and each list names the
//! token. If the renewals have stopped for long, etcd may have been restored. The token is then
//! replaced, which voids every list.

use crate::api::SpareList;
use crate::clock::Millis;

/// For how long after a renewal the token counts. All replicas can restart in this time.
pub const VALID_FOR: Millis = 60_000;

/// What the Lease says.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Confirmation {
    /// Random.
    pub token: String,
    /// When it was last renewed.
    pub renewed: Millis,
}

impl Confirmation {
    /// Whether its token counts.
    pub fn is_current(&self, valid_for: Millis, now: Millis) -> bool {
        !self.token.is_empty() && now.abs_diff(self.renewed) < valid_for.unsigned_abs()
    }

    /// What to write to the Lease, if anything. `must_void` says that a list was seen to go back.
    pub fn next(&self, must_void: bool, random: u64, valid_for: Millis, now: Millis) -> Option<Self> {
        if must_void || !self.is_current(valid_for, now) {
            return Some(Self { token: format!("{random:016x}"), renewed: now });
        }
        (now - self.renewed >= valid_for / 6).then(|| Self { token: self.token.clone(), renewed: now })
    }
}

/// What a list must say to count. A copy in another cluster or another pool of the name does not.
pub fn issued_for(cluster: &str, pool_uid: &str, token: &str) -> String {
    [cluster, pool_uid, token].join("/")
}

/// Notices a restore that was too quick for the token to lapse.
#[derive(Debug, Default)]
pub struct RollbackCheck {
    issued_for: String,
    newest_revision: i64,
}

impl RollbackCheck {
    /// Takes in a list, and returns whether a newer one has been seen. Only a live read makes that a restore.
    pub fn is_outdated(&mut self, list: &SpareList) -> bool {
        if list.issued_for != self.issued_for {
            *self = Self { issued_for: list.issued_for.clone(), newest_revision: list.revision };
        }
        self.newest_revision = self.newest_revision.max(list.revision);
        list.revision < self.newest_revision
    }
}
