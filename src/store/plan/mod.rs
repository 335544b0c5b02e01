//! Turns requests into one transaction, without I/O.

mod leases;
mod steps;
mod upkeep;

use std::collections::{BTreeMap, BTreeSet};

use super::fence::Fence;
use crate::clock::Millis;
use crate::lease::{Key, Ledger, StampedId, Tenure};
use crate::model::request::{Outcome, Request};
use crate::zk::{MAX_REQUEST_BYTES, Op, Overhead};

/// Room for what every request may write besides leases: the counter, or a cluster's record.
const EXTRA_BYTES: usize = 32 * 1024;
/// The most steps about one lease: a takeover checks a mark, deletes a lease and writes three znodes.
const STEPS_PER_LEASE: usize = 6;
/// The most that one of them takes on average, with the longest names and holder record.
const STEP_BYTES: usize = 800;

/// The writes for the first few of some requests.
#[derive(Debug, Default)]
pub struct Transaction {
    /// The steps; none if no request could be met. With a fence, its check comes first.
    pub ops: Vec<Op>,
    /// The znodes that the steps check or write.
    pub keys: Vec<Key>,
    /// What the requests that it covers yield once it is committed.
    pub outcomes: Vec<Outcome>,
    /// Whether it refuses a request or takes a lease over. Neither may rest on an old reading.
    pub needs_refresh: bool,
    /// The content of the znodes that it replaces and that others may write. A znode that was deleted
    /// and created again has its old version, so the content must be compared before the commit.
    pub expected: BTreeMap<Key, StampedId>,
    /// The leases that it ends, for the history.
    pub ended: Vec<Tenure>,
}

/// Builds one transaction. The ledger shows each step at once, so later requests see earlier ones.
pub struct Planner<'a> {
    ledger: &'a mut Ledger,
    fence: Option<&'a Fence>,
    overhead: Overhead,
    now: Millis,
    transaction: Transaction,
    bytes: usize,
    /// The step that writes the counter. A transaction moves it once.
    counter_step: Option<usize>,
    /// The shared znodes that an earlier step wrote, which the server does not show yet.
    written: BTreeSet<Key>,
}

impl<'a> Planner<'a> {
    pub fn new(ledger: &'a mut Ledger, fence: Option<&'a Fence>, overhead: Overhead, now: Millis) -> Self {
        Self {
            ledger,
            fence,
            overhead,
            now,
            transaction: Transaction::default(),
            bytes: 0,
            counter_step: None,
            written: BTreeSet::new(),
        }
    }

    /// Plans as many of `requests` as fit in a transaction, at least one.
    pub fn plan(mut self, requests: &[Request]) -> Transaction {
        if let Some(fence) = self.fence {
            self.push(Op::Check { path: fence.epoch.clone(), version: None });
            // Deleting the pool's znodes does not end the session, so the epoch alone would miss it.
            self.check(fence.cluster_record());
        }
        let fence_steps = self.transaction.ops.len();
        let step_bytes = STEP_BYTES + self.overhead.chroot + self.overhead.acl;
        for (index, request) in requests.iter().enumerate() {
            let may_take = EXTRA_BYTES + request.leases() * STEPS_PER_LEASE * step_bytes;
            if index > 0 && self.bytes + may_take > MAX_REQUEST_BYTES {
                break;
            }
            let outcome = self.meet(request);
            self.transaction.needs_refresh |= outcome.is_none();
            self.transaction.outcomes.push(outcome);
        }
        if self.transaction.ops.len() == fence_steps {
            self.transaction.ops.clear();
        }
        self.transaction
    }

    /// Each of these looks before it writes, so a request that cannot be met adds no step.
    fn meet(&mut self, request: &Request) -> Outcome {
        let one = |lease| vec![lease];
        let none = |()| Vec::new();
        match request {
            Request::Claim(claim) => self.claim(claim),
            Request::Renew { lease, record } => self.renew(lease, record.as_ref()).map(one),
            Request::Release(proof) => self.release(proof).map(one),
            Request::Transfer { proof, to, record } => self.transfer(proof, to, record).map(one),
            Request::Restore(restore) => self.restore(restore).map(one),
            Request::Reserve { id } => self.reserve(*id).map(one),
            Request::Skip { id } => self.skip(*id).map(none),
            Request::Recover { id } => self.recover(*id).map(none),
            Request::DeleteOrphan { instance } => self.delete_orphan(instance).map(none),
            Request::Register { cluster, record, issued } => {
                self.register(cluster, record, *issued).map(none)
            }
            Request::Unregister { cluster } => self.unregister(cluster).map(none),
        }
    }
}

/// `Some` if the condition holds, for use with `?`.
fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}
