//! Turns requests into one transaction, without I/O.

mod draft;
mod leases;
mod upkeep;

use self::draft::Draft;
use super::{Dir, Key, Ledger, Millis, Name, Outcome, Record, Request};
use crate::zk::{MAX_REQUEST_BYTES, Node, Op};

/// Room for what every request may write besides leases: the counter, or a cluster's node.
const SPARE_BYTES: usize = 32 * 1024;
/// The most steps about one lease: a takeover checks a mark, deletes a lease and writes three nodes.
const STEPS_PER_LEASE: usize = 6;
/// The most that one of them takes on average, with the longest names and note.
const STEP_BYTES: usize = 800;

/// What makes a store the only writer of one cluster's leases.
#[derive(Clone, Debug)]
pub struct Fence {
    /// The znode that every transaction checks. The next active replica deletes it.
    pub epoch: String,
    /// The cluster's UID.
    pub cluster: Name,
}

/// The writes for the first few of some requests.
#[derive(Debug, Default)]
pub struct Transaction {
    /// The steps; none if no request could be met. With a fence, its check comes first.
    pub ops: Vec<Op>,
    /// What the requests that it covers yield once it is committed.
    pub outcomes: Vec<Outcome>,
    /// Whether it refuses a request or takes a lease over. Neither may rest on an old reading.
    pub needs_refresh: bool,
    /// Records that it replaces and that others may write. A node that was deleted and created
    /// again has its old version, so the content must be compared before the commit.
    pub assumes: Vec<(Key, Record)>,
}

impl Transaction {
    /// Whether `nodes`, a reading of [`Self::assumes`], show what was assumed.
    pub fn holds_for(&self, nodes: &[Option<Node>]) -> bool {
        let read = nodes.iter().map(|node| Record::parse(&node.as_ref()?.data));
        read.eq(self.assumes.iter().map(|(_, record)| Some(*record)))
    }
}

impl Ledger {
    /// Plans as many of `requests` as fit in a transaction, at least one. The ledger shows the
    /// result at once, and stays unconfirmed until [`Self::confirm`] or [`Self::absorb`].
    pub fn plan(&mut self, requests: &[Request], fence: Option<&Fence>, now: Millis) -> Transaction {
        let mut draft = Draft::new(self, fence, now);
        if let Some(fence) = fence {
            draft.push(Op::Check { path: fence.epoch.clone(), version: None });
            // Deleting the namespace does not end the session, so the epoch alone would miss it.
            draft.check(Dir::Members.key(fence.cluster.clone()));
        }
        let guards = draft.transaction.ops.len();
        let step_bytes = STEP_BYTES + draft.ledger.overhead.chroot + draft.ledger.overhead.acl;
        for (index, request) in requests.iter().enumerate() {
            let may_take = SPARE_BYTES + request.leases() * STEPS_PER_LEASE * step_bytes;
            if index > 0 && draft.bytes + may_take > MAX_REQUEST_BYTES {
                break;
            }
            let outcome = draft.meet(request);
            draft.transaction.needs_refresh |= outcome.is_none();
            draft.transaction.outcomes.push(outcome);
        }
        if draft.transaction.ops.len() == guards {
            draft.transaction.ops.clear();
        }
        draft.transaction
    }

    /// Notes that the planned transaction was committed as `zxid`.
    pub fn confirm(&mut self, zxid: Option<i64>) {
        for key in self.unconfirmed.drain(..).filter(|key| key.dir == Dir::Members) {
            if let Some(member) = self.members.get_mut(&key.name).filter(|member| member.mzxid == 0) {
                member.mzxid = zxid.unwrap_or_default();
            }
        }
    }
}

impl Draft<'_> {
    /// Each of these looks before it writes, so a request that cannot be met adds no step.
    fn meet(&mut self, request: &Request) -> Outcome {
        let one = |lease| vec![lease];
        let none = |()| Vec::new();
        match request {
            Request::Claim(claim) => self.claim(claim),
            Request::Renew { lease, note } => self.renew(lease, note.as_ref()).map(one),
            Request::Release { lease, watermark, keep } => self.release(lease, *watermark, *keep).map(one),
            Request::Transfer { lease, to, note } => self.transfer(lease, to, note).map(one),
            Request::Restore { instance, id, note, displace, beside } => {
                self.restore(instance, *id, note, displace, beside).map(one)
            }
            Request::Reserve { id } => self.reserve(*id).map(one),
            Request::Skip { id } => self.skip(*id).map(none),
            Request::Recover { id } => self.recover(*id).map(none),
            Request::Tidy { instance } => self.tidy(instance).map(none),
            Request::Enrol { cluster, member, issued } => self.enrol(cluster, member, *issued).map(none),
            Request::Dismiss { cluster } => self.dismiss(cluster).map(none),
        }
    }
}
