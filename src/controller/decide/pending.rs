//! What carries over from one round of decisions to the next, and the parts of a round.

use std::collections::BTreeSet;

use super::facts::{Facts, Fate, Lessons};
use super::history::History;
use super::outbox::Outbox;
use super::standings::Standings;
use super::upkeep::Missing;
use super::verdict::{Action, Change, Standing};
use super::{ended, living, not_ready, queue};
use crate::controller::gather::Standpoint;
use crate::lease::{Millis, Name};

/// A new term serves waiting pods before it renews.
const FIRST_RENEWAL_AFTER: Millis = 1000;

const EXPLAIN_AFTER: Millis = 5000;

pub(super) struct Pending {
    pub history: History,
    pub standings: Standings,
    pub outbox: Outbox,
    pub missing: Missing,
    /// The pods to look at in the next round.
    pub dirty: BTreeSet<Name>,
    /// Whether the next round looks at every pod and lease.
    pub sweep: bool,
    /// Whether the pool's chores are due.
    pub chores: bool,
    pub renew_at: Millis,
    /// Why no id is handed out.
    pub halt: Option<Standpoint>,
    /// Whether the first in line could not be served.
    pub held_up: bool,
    pub recovering: bool,
    delayed_since: Option<Millis>,
}

impl Pending {
    pub fn new(history: History, now: Millis) -> Self {
        Self {
            history,
            standings: Standings::default(),
            outbox: Outbox::default(),
            missing: Missing::default(),
            dirty: BTreeSet::new(),
            sweep: true,
            chores: true,
            renew_at: now + FIRST_RENEWAL_AFTER,
            halt: None,
            held_up: false,
            recovering: false,
            delayed_since: None,
        }
    }

    /// Why no id is handed out, once one of two states that usually pass in a moment has lasted.
    pub fn delay(&mut self, now: Millis) -> Option<Standpoint> {
        let (reason, message) = if !self.standings.unrecorded.is_empty() {
            (
                "RestoringRecords",
                "A running pod's id is not on record. See the Consistent condition and the operator's log.",
            )
        } else if !self.history.is_persisted() {
            ("WitnessNotStored", "The operator has not been able to write the pool's status. See its log.")
        } else {
            self.delayed_since = None;
            return None;
        };
        (now >= *self.delayed_since.get_or_insert(now) + EXPLAIN_AFTER)
            .then(|| Standpoint::no(reason, message))
    }

    /// The pods that this round looks at.
    pub fn scope(&mut self, facts: &Facts) -> BTreeSet<Name> {
        let mut uids = std::mem::take(&mut self.dirty);
        if std::mem::take(&mut self.sweep) {
            uids.extend(
                facts.roster.present().map(|entry| entry.pod.uid.clone()).chain(self.standings.uids()),
            );
            for (_, note) in facts.own_leases() {
                if !uids.contains(note.uid.as_str()) {
                    uids.insert(note.uid.as_str().into());
                }
            }
        }
        uids
    }

    pub fn judge(&mut self, facts: &Facts, uids: &BTreeSet<Name>) -> (Vec<Change>, Lessons) {
        let (mut changes, mut lessons) = (Vec::new(), Lessons::default());
        for uid in uids {
            let (leases, vouched) = (facts.leases_of(uid), facts.findings.vouched.contains(uid));
            let fate = facts.fate(uid, leases.iter().find_map(|lease| lease.note));
            leases
                .iter()
                .filter_map(|lease| lease.note)
                .for_each(|note| self.history.note_grace(note.grace_seconds));
            let alive = matches!(fate, Fate::Alive { .. });
            let verdict = match fate {
                Fate::Alive { pod, watched } => {
                    self.history.note_grace(pod.grace_seconds);
                    lessons.newly_alive.extend((!vouched).then(|| uid.clone()));
                    living::judge(facts, pod, watched, &leases)
                }
                _ => {
                    let unrecorded = vouched && leases.is_empty() && !facts.may_release;
                    lessons.forgot_a_pod |= unrecorded && !matches!(fate, Fate::Stopped { .. });
                    ended::judge(facts, uid, &fate, &leases)
                }
            };
            if verdict.standing.is_none() {
                lessons.ended.extend((vouched && !alive).then(|| uid.clone()));
                // While the cache shows a pod that has ended, the reading is all that says so.
                let needed = !alive && facts.roster.get(uid).is_some_and(|entry| entry.gone.is_none());
                lessons
                    .readings_to_drop
                    .extend((!needed && facts.findings.pods.contains_key(uid)).then(|| uid.clone()));
            }
            if !matches!(verdict.standing, Some(Standing::Waiting { .. })) {
                self.outbox.want(uid, verdict.action, facts.now);
            }
            if verdict.standing.is_some() && !verdict.changes.is_empty() {
                self.dirty.insert(uid.clone());
            }
            self.standings.set(uid, verdict.standing, facts.roster.get(uid).map(queue::place));
            changes.extend(verdict.changes);
        }
        (changes, lessons)
    }

    /// Claims for the pods in line, and decides the call for each gated pod among `uids`.
    pub fn serve(&mut self, facts: &Facts, uids: &BTreeSet<Name>, open: bool) -> Vec<Change> {
        let mut service = queue::Service::default();
        if !open {
            self.outbox.withdraw_grants();
        } else if !self.standings.line.is_empty() {
            service = queue::serve(facts, &self.standings.line, &self.standings.bequeathed());
        }
        self.held_up = service.stuck.is_some();
        let exhausted = service.stuck.as_ref().map(|place| {
            (place, queue::exhausted(facts, facts.roster.get(&place.2).map(|entry| &entry.pod)))
        });
        let halted = self.halt.as_ref().map(|halt| not_ready(&facts.rules.pool, halt));
        for uid in uids {
            let (Some(Standing::Waiting { lacks }), Some(entry)) =
                (self.standings.get(uid), facts.roster.get(uid))
            else {
                continue;
            };
            let action = if open && *lacks == 0 {
                queue::grant(facts, entry)
            } else {
                let behind = exhausted.as_ref().filter(|(first, _)| **first <= queue::place(entry));
                let standpoint =
                    halted.as_ref().or(service.passed.get(uid)).or(behind.map(|(_, standpoint)| standpoint));
                standpoint.and_then(|standpoint| Action::tell(&entry.pod, standpoint))
            };
            self.outbox.want(uid, action, facts.now);
        }
        service.claims
    }
}
