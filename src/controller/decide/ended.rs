//! A pod that has ended or is gone: when its ids come back, and to whom.

use super::facts::{Facts, Fate};
use super::verdict::{Action, Change, Happening, Standing, Verdict};
use crate::controller::gather::{Life, Pod, Standpoint};
use crate::lease::{End, Holding, Millis, Name, Note, Request};

pub(super) fn judge(facts: &Facts, uid: &Name, fate: &Fate, leases: &[Holding]) -> Verdict {
    let leases: Vec<Holding> =
        leases.iter().filter(|lease| facts.ledger.is_writable(lease.instance)).copied().collect();
    let stored = leases.iter().find_map(|lease| lease.note).cloned();
    let note = facts.sightings(uid).fold(stored, |note, pod| {
        Some(Note {
            end: note.as_ref().and_then(|note| note.end.clone()),
            ..facts.note_for(pod, note.as_ref())
        })
    });
    let Some(note) = note.filter(|_| !leases.is_empty()) else {
        return Verdict { action: farewell(facts, uid), ..Verdict::default() };
    };
    // Lost history may have given the id of any other record to a pod that nobody remembers.
    let trusted = facts.ledger.distrusted_until().is_none() || facts.findings.vouched.contains(uid);
    let estate = Estate { facts, leases, note, trusted };
    match *fate {
        Fate::Stopped { at } => estate.stopped(at),
        Fate::Unproven { since } => estate.quarantined(since),
        Fate::Unconfirmed | Fate::Alive { .. } => Verdict {
            action: Some(Action::read(&estate.note)),
            standing: Some(estate.ended(false)),
            ..Verdict::default()
        },
    }
}

/// A finished pod that still exists keeps its annotations, so its condition tells the truth.
fn farewell(facts: &Facts, uid: &str) -> Option<Action> {
    let entry = facts.roster.get(uid).filter(|entry| entry.gone.is_none() && !entry.pod.deleting)?;
    let standpoint =
        Standpoint::no("Released", "The pod has ended, and its machine id is no longer its own.");
    Action::tell(&entry.pod, &standpoint)
        .filter(|_| entry.pod.life != Life::Alive && !entry.pod.ids.is_empty())
}

/// The leases that a pod left behind.
struct Estate<'a> {
    facts: &'a Facts<'a>,
    leases: Vec<Holding<'a>>,
    note: Note,
    trusted: bool,
}

impl Estate<'_> {
    fn stopped(&self, at: Millis) -> Verdict {
        let rested = at == 0 || self.facts.now >= at.saturating_add(self.facts.rules.reuse_delay);
        if rested && self.may_change_hands() {
            self.settle(at)
        } else {
            self.hold(End::Stopped { at }, self.ended(false))
        }
    }

    fn quarantined(&self, since: Millis) -> Verdict {
        let (facts, note) = (self.facts, &self.note);
        let standing = Standing::Quarantined { node: note.node.clone() };
        let waits_for =
            facts.findings.nodes.awaits(note.node.as_deref(), since, note.grace_seconds, facts.rules);
        let recovering = || {
            (!self.trusted || !facts.may_release).then(|| "the pool to recover from lost history".to_owned())
        };
        if let Some(waits_for) = waits_for.or_else(recovering) {
            let mut verdict = self.hold(End::Unproven { since, waits_for: waits_for.clone() }, standing);
            if !matches!(note.end, Some(End::Unproven { .. })) {
                for change in &mut verdict.changes {
                    let happening = Happening::Quarantined { waits_for: waits_for.clone() };
                    *change = Change::about(change.request.clone(), happening, note);
                }
            }
            return verdict;
        }
        // It has surely stopped by now, and the pause between holders starts here.
        if facts.just_read(&note.uid) {
            return self.hold(End::Stopped { at: facts.now }, self.ended(false));
        }
        Verdict { action: Some(Action::read(note)), standing: Some(standing), ..Verdict::default() }
    }

    fn may_change_hands(&self) -> bool {
        // A stamp from a clock that ran ahead would post-date the release, which CosId refuses.
        self.trusted && self.facts.may_release && self.leases.iter().all(|lease| lease.stamp < self.facts.now)
    }

    fn ended(&self, kept: bool) -> Standing {
        let note = &self.note;
        let stopped_ahead = matches!(note.end, Some(End::Stopped { at }) if self.facts.is_far_ahead(at));
        let in_sight =
            !stopped_ahead && !self.leases.iter().any(|lease| self.facts.is_far_ahead(lease.stamp));
        let set = note.stateful_set.as_ref().filter(|_| self.trusted && in_sight);
        Standing::Ended {
            bequeaths: set.map(|_| (note.namespace.clone(), note.pod.clone())),
            kept_for: set.filter(|_| kept).map(|set| (note.namespace.clone(), set.clone())),
        }
    }

    fn hold(&self, end: End, standing: Standing) -> Verdict {
        let note = Note { end: Some(end), ..self.note.clone() };
        let mut verdict = Verdict { standing: Some(standing), ..Verdict::default() };
        for lease in &self.leases {
            verdict.keep(self.facts.ledger, lease, &note, self.facts.renewing);
        }
        verdict
    }

    /// Passes the ids to a StatefulSet's next pod of the name, keeps them for it, or releases them.
    fn settle(&self, stopped_at: Millis) -> Verdict {
        let (facts, note) = (self.facts, &self.note);
        let usable =
            |lease: &Holding| !facts.ledger.is_reserved(lease.id) && !facts.ledger.is_contested(lease.id);
        let successor =
            note.stateful_set.as_ref().and_then(|_| facts.roster.stateful(&note.namespace, &note.pod));
        let successor = successor.filter(|pod| *pod.uid != *note.uid && pod.life == Life::Alive);
        if successor.is_none() && self.name_is_wanted() && self.leases.iter().all(usable) {
            return self.hold(End::Stopped { at: stopped_at }, self.ended(true));
        }
        let heir = successor.filter(|pod| pod.gated);
        let lacks = |heir: &Pod| (heir.count as usize).saturating_sub(facts.leases_of(&heir.uid).len());
        let mut places =
            heir.into_iter().flat_map(|heir| facts.vacant_instances(&heir.uid).take(lacks(heir)));
        let change = |lease: &Holding| {
            let heir = heir.filter(|heir| usable(lease) && lease.id <= heir.highest_id(facts.rules.max()));
            if let Some((heir, to)) = heir.and_then(|heir| Some((heir, places.next()?))) {
                let note = facts.note_for(heir, None);
                let request = Request::Transfer { lease: lease.lease(), to, note: note.clone() };
                return Change::about(request, Happening::Leased, &note);
            }
            let request = Request::Release { lease: lease.lease(), watermark: facts.now, keep: false };
            Change::about(request, Happening::Released, note)
        };
        Verdict {
            changes: self.leases.iter().map(change).collect(),
            standing: Some(self.ended(false)),
            ..Verdict::default()
        }
    }

    /// Whether the pod's StatefulSet wants its ordinal, or has yet to be asked.
    fn name_is_wanted(&self) -> bool {
        let (facts, note) = (self.facts, &self.note);
        let Some(set) = note.stateful_set.as_ref().filter(|_| !facts.rules.terminating) else { return false };
        let ordinal = note.pod.rsplit_once('-').and_then(|(_, ordinal)| ordinal.parse::<i64>().ok());
        facts.findings.sets.get(&(note.namespace.clone(), set.clone())).is_none_or(|wants| {
            wants.pool.as_ref() == Some(&facts.rules.pool)
                && ordinal.is_some_and(|each| wants.ordinals.contains(&each))
        })
    }
}
