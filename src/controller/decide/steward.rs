//! One pool during one term as the active replica: what was found out, and what to do next.

use std::collections::{BTreeMap, BTreeSet};

use super::facts::{Facts, Fate, Findings, Reading};
use super::history::{self, History};
use super::outbox::{Lane, Outbox};
use super::report::{Report, report};
use super::standings::Standings;
use super::upkeep::{self, Missing};
use super::verdict::{Action, Change, Standing};
use super::{ended, living, not_ready, queue};
use crate::api::Witness;
use crate::controller::gather::{Census, Roster, Rules, Scope, SetName, SetReading, Standpoint};
use crate::lease::{Ledger, Millis, Name};

/// A new term serves waiting pods before it renews.
const FIRST_RENEWAL_AFTER: Millis = 1000;

/// Decides for one pool. Its caller does the I/O and tells it the results.
pub struct Steward {
    cluster: Name,
    rules: Rules,
    /// A reason from outside the ledger not to hand out ids.
    obstacle: Option<Standpoint>,
    findings: Findings,
    pending: Pending,
}

/// What carries over from one round to the next, besides the findings.
struct Pending {
    history: History,
    standings: Standings,
    outbox: Outbox,
    missing: Missing,
    /// The pods to look at in the next round.
    dirty: BTreeSet<Name>,
    /// Whether the next round looks at every pod and lease.
    sweep: bool,
    /// Whether the pool's chores are due.
    chores: bool,
    renew_at: Millis,
    /// Why no id is handed out.
    halt: Option<Standpoint>,
    /// Whether the first in line could not be served.
    held_up: bool,
    recovering: bool,
}

impl Steward {
    /// A steward for the pool whose status has `witness`. The roster that it is given must have
    /// caught up with a consistent list.
    pub fn new(cluster: Name, rules: Rules, witness: Option<Witness>, seed: u64, now: Millis) -> Self {
        let pending = Pending {
            history: History::new(witness, seed),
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
        };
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
        let halt = damage.or(pause).or_else(|| self.obstacle.clone());
        pending.sweep |= halt != pending.halt;
        (pending.halt, pending.recovering) = (halt, recovery.is_some());

        let uids = pending.scope(&facts);
        let (mut changes, lessons) = pending.judge(&facts, &uids);
        let all_recorded = pending.standings.unrecorded.is_empty() && !lessons.forgot_a_pod;
        // The cluster's node comes first: claims must see what it reserves.
        let enrolment = member.and_then(|member| pending.history.advance(&facts, member, all_recorded));
        let sound = pending.halt.is_none() && all_recorded;
        changes.extend(pending.serve(&facts, &uids, sound && pending.history.is_persisted()));
        if sound && pending.chores && ledger.is_complete() {
            pending.chores = false;
            changes.extend(upkeep::reservations(&facts));
            changes.extend(
                pending.missing.review(&facts, pending.standings.line.values().sum::<u32>() as usize),
            );
            changes.extend(upkeep::leftovers(&facts));
        }
        changes.splice(..0, enrolment);
        pending.dirty.extend(
            changes.iter().filter_map(|change| Some(change.news.as_ref()?.pod.as_ref()?.uid.clone())),
        );

        self.findings.learn(lessons, now);
        changes
    }
}

/// How a round changes the findings.
#[derive(Default)]
struct Lessons {
    newly_alive: Vec<Name>,
    ended: Vec<Name>,
    readings_to_drop: Vec<Name>,
    forgot_a_pod: bool,
}

impl Findings {
    fn learn(&mut self, lessons: Lessons, now: Millis) {
        self.vouched.extend(lessons.newly_alive);
        lessons.ended.iter().for_each(|uid| _ = self.vouched.remove(uid));
        lessons.readings_to_drop.iter().for_each(|uid| _ = self.pods.remove(uid));
        if lessons.forgot_a_pod {
            self.forgotten_at = now;
        }
    }

    fn facts<'a>(
        &'a self,
        cluster: &'a Name,
        rules: &'a Rules,
        roster: &'a Roster,
        ledger: &'a Ledger,
        now: Millis,
    ) -> Facts<'a> {
        Facts { cluster, rules, roster, ledger, findings: self, may_release: false, renewing: false, now }
    }
}

impl Pending {
    /// The pods that this round looks at.
    fn scope(&mut self, facts: &Facts) -> BTreeSet<Name> {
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

    fn judge(&mut self, facts: &Facts, uids: &BTreeSet<Name>) -> (Vec<Change>, Lessons) {
        let (mut changes, mut lessons) = (Vec::new(), Lessons::default());
        for uid in uids {
            let (leases, vouched) = (facts.leases_of(uid), facts.findings.vouched.contains(uid));
            let fate = facts.fate(uid, leases.iter().find_map(|lease| lease.note));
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
    fn serve(&mut self, facts: &Facts, uids: &BTreeSet<Name>, open: bool) -> Vec<Change> {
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
