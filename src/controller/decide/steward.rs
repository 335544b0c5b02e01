//! One pool during one term as the active replica: what was found out, and what to do next.

use std::collections::{BTreeMap, BTreeSet};

use super::facts::{Findings, Reading};
use super::history::{self, History};
use super::outbox::Lane;
use super::pending::Pending;
use super::report::{Report, report};
use super::upkeep;
use super::verdict::{Action, Change};
use crate::api::Witness;
use crate::controller::gather::{Census, Roster, Rules, Scope, SetName, SetReading, Standpoint};
use crate::lease::{Ledger, Millis, Name};

/// Decides for one pool. Its caller does the I/O and tells it the results.
pub struct Steward {
    cluster: Name,
    rules: Rules,
    /// A reason from outside the ledger not to hand out ids.
    obstacle: Option<Standpoint>,
    findings: Findings,
    pending: Pending,
}

impl Steward {
    /// A steward for the pool whose status has `witness`. The roster that it is given must have
    /// caught up with a consistent list.
    pub fn new(cluster: Name, rules: Rules, witness: Option<Witness>, seed: u64, now: Millis) -> Self {
        let pending = Pending::new(History::new(witness, seed), now);
        Self { cluster, rules, obstacle: None, findings: Findings::default(), pending }
    }

    /// The pool's rules.
    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    /// Takes in the pool's current spec.
    pub fn set_rules(&mut self, rules: Rules, now: Millis) {
        if rules != self.rules {
            self.pending.renew_at = self.pending.renew_at.min(now + rules.renew_every());
            self.rules = rules;
            self.ledger_was_read();
        }
    }

    /// Stops handing out ids for a reason that the ledger does not show, or starts again.
    pub fn set_obstacle(&mut self, obstacle: Option<Standpoint>) {
        self.obstacle = obstacle;
    }

    /// Notes that the ledger may have changed in ways that no decision asked for.
    pub fn ledger_was_read(&mut self) {
        self.pending.outbox.withdraw_grants();
        (self.pending.sweep, self.pending.chores) = (true, true);
    }

    /// Notes that time has passed.
    pub fn tick(&mut self, now: Millis) {
        let pending = &mut self.pending;
        pending.dirty.extend(pending.standings.uids().chain(pending.outbox.due(now)));
    }

    /// The next call to make in a lane. Report its end with [`Self::finished`].
    pub fn next_action(&mut self, lane: Lane) -> Option<Action> {
        self.pending.outbox.next(lane)
    }

    /// Notes the end of a call about a pod, and what it read, if it was a read.
    pub fn finished(&mut self, uid: &Name, succeeded: bool, reading: Option<Reading>, now: Millis) {
        self.pending.outbox.finished(uid, succeeded, now);
        self.findings.pods.extend(reading.map(|reading| (uid.clone(), reading)));
        self.pending.dirty.insert(uid.clone());
    }

    /// The nodes and StatefulSets to read.
    pub fn survey(&self) -> (Scope, BTreeSet<SetName>) {
        let standings = &self.pending.standings;
        (if self.pending.recovering { Scope::All } else { standings.nodes() }, standings.sets())
    }

    /// Takes in a reading of nodes.
    pub fn saw_nodes(&mut self, census: Census) {
        self.findings.nodes.record(census, &self.rules);
    }

    /// Takes in a reading of all the StatefulSets of a survey.
    pub fn saw_sets(&mut self, sets: BTreeMap<SetName, SetReading>) {
        self.findings.sets = sets;
    }

    /// The witness that the pool's status should have.
    pub fn witness(&self) -> Option<&Witness> {
        self.pending.history.witness()
    }

    /// Notes that the pool's status now has `witness`.
    pub fn witnessed(&mut self, witness: &Witness) {
        if !self.pending.history.is_persisted() {
            self.pending.sweep = true;
        }
        self.pending.history.note_persisted(witness);
    }

    /// Whether pods wait for ids that others might release, so that the ledger should be read often.
    pub fn is_eager(&self) -> bool {
        self.pending.held_up || !self.pending.standings.unrecorded.is_empty()
    }

    /// Whether a deleted pool may go.
    pub fn is_finished(&self, roster: &Roster, ledger: &Ledger) -> bool {
        let facts = self.findings.facts(&self.cluster, &self.rules, roster, ledger, 0);
        let idle =
            !self.pending.sweep && !self.pending.recovering && self.pending.standings.uids().next().is_none();
        self.rules.terminating && idle && roster.waiting().next().is_none() && facts.own_leases().is_empty()
    }

    /// The pool's figures and conditions.
    pub fn report(&self, roster: &Roster, ledger: &Ledger, now: Millis) -> Report {
        let (facts, pending) =
            (self.findings.facts(&self.cluster, &self.rules, roster, ledger, now), &self.pending);
        report(&facts, pending.halt.as_ref(), pending.held_up, pending.history.witness().cloned())
    }

    /// Decides what to write to ZooKeeper, in order, and fills the lanes. The ledger must have no
    /// unconfirmed write. Call again once the changes are made.
    pub fn decide(&mut self, roster: &mut Roster, ledger: &Ledger, now: Millis) -> Vec<Change> {
        let pending = &mut self.pending;
        pending.dirty.append(&mut roster.take_changed());
        let mut facts = self.findings.facts(&self.cluster, &self.rules, roster, ledger, now);

        let damage = history::damage(&facts);
        let member = match pending.history.check(&facts) {
            Ok(member) => Some(member),
            Err(_) if damage.is_some() => None,
            Err(enrolment) => {
                self.ledger_was_read();
                return vec![*enrolment];
            }
        };
        let recovery = member.and_then(|member| member.recovery);
        let pause =
            recovery.filter(|recovery| !recovery.resumed).map(|recovery| history::pause(&facts, recovery));
        facts.may_release = member.is_some() && pause.is_none();
        facts.renewing = now >= pending.renew_at;
        if facts.renewing {
            (pending.renew_at, pending.sweep, pending.chores) = (now + self.rules.renew_every(), true, true);
        }
        if facts.renewing && recovery.is_none() {
            pending.history.forget_grace();
        }
        let halt = damage.or(pause).or_else(|| self.obstacle.clone()).or_else(|| pending.delay(now));
        if halt != pending.halt {
            (pending.sweep, pending.chores) = (true, true);
        }
        (pending.halt, pending.recovering) = (halt, recovery.is_some());

        let uids = pending.scope(&facts);
        let (mut changes, lessons) = pending.judge(&facts, &uids);
        let all_recorded = pending.standings.unrecorded.is_empty() && !lessons.forgot_a_pod;
        // The cluster's node comes first: claims must see what it reserves.
        let enrolment = member.and_then(|member| pending.history.advance(&facts, member, all_recorded));
        let sound = pending.halt.is_none() && all_recorded;
        changes.extend(pending.serve(&facts, &uids, sound && pending.history.is_persisted()));
        if pending.chores && ledger.is_complete() {
            pending.chores = false;
            let found = pending.missing.review(&facts, pending.standings.line.values().sum::<u32>() as usize);
            if sound {
                changes.extend(
                    upkeep::reservations(&facts).into_iter().chain(found).chain(upkeep::leftovers(&facts)),
                );
            }
        }
        changes.splice(..0, enrolment);
        pending.dirty.extend(
            changes.iter().filter_map(|change| Some(change.news.as_ref()?.pod.as_ref()?.uid.clone())),
        );

        self.findings.learn(lessons, now);
        changes
    }
}
