//! Noticing that ZooKeeper has lost history, and recovering from it.
//!
//! The pool's status keeps a witness of this cluster's node in the namespace. If the node is
//! missing or older, then pods may run with ids that ZooKeeper believes free. Those that the API
//! server shows are recorded again during a pause. Those that it does not show, such as pods whose
//! quarantine was lost, are outlasted: until every node has been healthy for a quarantine, only
//! ids that were never handed out, or were released since, are used.

use super::facts::Facts;
use super::verdict::{Change, Happening};
use crate::api::Witness;
use crate::controller::gather::Standpoint;
use crate::controller::words::moment;
use crate::lease::{Dir, Member, Millis, Recovery, Request, Stored};

/// The least time between two witnesses.
const WITNESS_EVERY: Millis = 400;

pub(super) struct History {
    /// The newest witness, which the status may not have yet.
    witness: Option<Witness>,
    /// The store id in the status. Nothing is handed out under another.
    persisted: Option<String>,
    /// The store id to enrol with next. Finding it shows that the write was this term's.
    minted: String,
    random: fastrand::Rng,
    witnessed_turnover: u64,
    witnessed_at: Millis,
}

impl History {
    pub fn new(witness: Option<Witness>, seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let persisted = witness.as_ref().map(|witness| witness.store_id.clone());
        Self {
            witness,
            persisted,
            minted: mint(&mut random),
            random,
            witnessed_turnover: 0,
            witnessed_at: Millis::MIN,
        }
    }

    pub fn witness(&self) -> Option<&Witness> {
        self.witness.as_ref()
    }

    pub fn note_persisted(&mut self, witness: &Witness) {
        self.persisted = Some(witness.store_id.clone());
    }

    pub fn is_persisted(&self) -> bool {
        self.witness.as_ref().is_some_and(|witness| self.persisted.as_ref() == Some(&witness.store_id))
    }

    /// Starts the longest grace period anew, before a round that looks at every pod and lease.
    pub fn forget_grace(&mut self) {
        if let Some(witness) = &mut self.witness {
            witness.grace_seconds = 0;
        }
    }

    pub fn note_grace(&mut self, seconds: u32) {
        if let Some(witness) = &mut self.witness {
            witness.grace_seconds = witness.grace_seconds.max(seconds.into());
        }
    }

    /// Checks the ledger against the witness. Returns the cluster's node if it can be believed,
    /// and otherwise the write that must come before all else.
    pub fn check<'a>(&mut self, facts: &Facts<'a>) -> Result<&'a Member, Box<Change>> {
        let found = facts.ledger.members().get(facts.cluster);
        let believed = found.filter(|node| {
            node.value.store_id == self.minted
                || self.witness.as_ref().is_none_or(|witness| bears_out(facts, node, witness))
        });
        let (issued, grace) =
            self.witness.as_ref().map_or((0, 0), |witness| (witness.issued, witness.grace_seconds));
        if let Some(node) = believed {
            if node.value.store_id == self.minted {
                self.minted = mint(&mut self.random);
            }
            self.witness = Some(Witness {
                store_id: node.value.store_id.clone(),
                zxid: format!("{:#x}", node.mzxid),
                issued: issued.max(facts.ledger.issued().unwrap_or(0).into()),
                grace_seconds: grace,
            });
            return Ok(&node.value);
        }
        let recovery = self.witness.as_ref().map(|_| Recovery {
            since: facts.now,
            distrusts_until: facts.now + facts.rules.reuse_delay,
            grace_seconds: grace.clamp(0, u32::MAX.into()) as u32,
            resumed: false,
        });
        let request = enrol(facts, &self.minted, recovery, issued.clamp(0, 1 << 31) as u32);
        let lost = recovery.is_some();
        Err(Box::new(if lost { Change::of_pool(request, Happening::HistoryLost) } else { request.into() }))
    }

    /// Rewrites the cluster's node when its content is outdated or a newer witness is due.
    /// `all_recorded` says that every live pod has its record.
    pub fn advance(&mut self, facts: &Facts, member: &Member, all_recorded: bool) -> Option<Change> {
        let recovery = member.recovery.and_then(|recovery| progress(facts, recovery, all_recorded));
        let request = enrol(facts, &member.store_id, recovery, 0);
        let outdated = !matches!(&request, Request::Enrol { member: wanted, .. } if wanted == member);
        let moved = facts.ledger.turnover() != self.witnessed_turnover
            && facts.now >= self.witnessed_at.saturating_add(WITNESS_EVERY);
        if !(outdated || moved || facts.renewing) || facts.ledger.issued().is_none() {
            return None;
        }
        (self.witnessed_turnover, self.witnessed_at) = (facts.ledger.turnover(), facts.now);
        let recovered = member.recovery.is_some() && recovery.is_none();
        Some(if recovered { Change::of_pool(request, Happening::Recovered) } else { request.into() })
    }
}

fn mint(random: &mut fastrand::Rng) -> String {
    format!("{:016x}", random.u64(..))
}

fn bears_out(facts: &Facts, node: &Stored<Member>, witness: &Witness) -> bool {
    let zxid = u64::from_str_radix(witness.zxid.trim_start_matches("0x"), 16);
    node.value.store_id == witness.store_id
        && zxid.is_ok_and(|zxid| node.mzxid as u64 >= zxid)
        && facts.ledger.issued().is_none_or(|issued| i64::from(issued) >= witness.issued)
}

fn enrol(facts: &Facts, store_id: &str, recovery: Option<Recovery>, issued: u32) -> Request {
    let rules = facts.rules;
    let member = Member {
        store_id: store_id.to_owned(),
        machine_bits: rules.machine_bits,
        reserved: rules.reserved.clone(),
        recovery,
    };
    Request::Enrol { cluster: facts.cluster.clone(), member, issued }
}

/// The recovery's next state, or `None` once it is over.
fn progress(facts: &Facts, recovery: Recovery, all_recorded: bool) -> Option<Recovery> {
    if recovery.resumed {
        return awaits(facts, recovery).map(|_| recovery);
    }
    // A deposed replica's patch from before the loss fails once the pod has been written to.
    let out_of_reach = || {
        let told = pause(facts, recovery);
        let mut older = facts.roster.waiting().filter(|entry| entry.pod.created <= recovery.distrusts_until);
        older.all(|entry| entry.pod.told.as_ref() == Some(&told))
    };
    let resumed = facts.now >= pause_end(facts, recovery) && all_recorded && out_of_reach();
    Some(Recovery { resumed, ..recovery })
}

/// A CosId client that lost its record stops within `expire_after`, by its own clock.
fn pause_end(facts: &Facts, recovery: Recovery) -> Millis {
    recovery.distrusts_until.saturating_add(facts.rules.expire_after)
}

/// What must still happen before no forgotten pod can be running.
pub(super) fn awaits(facts: &Facts, recovery: Recovery) -> Option<String> {
    let since = recovery.distrusts_until.max(facts.findings.forgotten_at + facts.rules.reuse_delay);
    facts.findings.nodes.awaits(None, since, recovery.grace_seconds, facts.rules)
}

/// What the pool and its waiting pods say during the pause.
pub(super) fn pause(facts: &Facts, recovery: Recovery) -> Standpoint {
    let (pool, until) = (&facts.rules.pool, moment(pause_end(facts, recovery)));
    let message = format!(
        "ZooKeeper has lost history of pool {pool}. Running pods keep their ids; none is handed out or released before {until}."
    );
    Standpoint::no("Recovering", message)
}

/// What the ids from before a loss wait for, while they are not reused.
pub(super) fn caution(facts: &Facts) -> Option<String> {
    let mut members = facts.ledger.members().iter();
    let waits_for = members.find_map(|(cluster, member)| {
        let own_wait = awaits(facts, member.value.recovery?).filter(|_| cluster == facts.cluster);
        Some(own_wait.unwrap_or_else(|| format!("cluster {cluster} to recover")))
    })?;
    Some(format!("Ids from before ZooKeeper lost history are not reused yet; they wait for {waits_for}."))
}

/// Why the pool cannot be written at all, if it cannot.
pub(super) fn damage(facts: &Facts) -> Option<Standpoint> {
    let (key, reason) = facts.ledger.malformed().keys().find_map(|key| match key.dir {
        Dir::Counter => Some((key, "MalformedCounter")),
        Dir::Members if key.name == *facts.cluster => Some((key, "MalformedNode")),
        _ => None,
    })?;
    let path = facts.ledger.layout().path(key);
    Some(Standpoint::no(
        reason,
        format!(
            "The znode {path:?} is malformed, so no id is handed out. Repair it, or delete it, which counts as lost history."
        ),
    ))
}
