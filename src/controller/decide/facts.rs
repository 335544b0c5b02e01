//! Everything that one round of decisions may look at.

use std::collections::{BTreeMap, BTreeSet};

use crate::controller::gather::{Life, NodeLog, Pod, Roster, Rules, SetName, SetReading};
use crate::lease::{End, FAR_AHEAD, Holding, Instance, Ledger, Millis, Name, Note};

/// How long a direct read of a pod counts as current.
const FRESH_FOR: Millis = 10_000;

/// A direct read of a pod.
#[derive(Clone, Debug)]
pub struct Reading {
    /// When it was sent.
    pub started: Millis,
    /// When it was answered.
    pub finished: Millis,
    /// The pod, if it exists.
    pub pod: Option<Pod>,
}

/// What direct reads have found during this term.
#[derive(Debug, Default)]
pub(super) struct Findings {
    pub pods: BTreeMap<Name, Reading>,
    pub nodes: NodeLog,
    pub sets: BTreeMap<SetName, SetReading>,
    /// Pods seen alive in this term. No lost history can have given their ids to another.
    pub vouched: BTreeSet<Name>,
    /// When a pod last went, without proof of its end, before it could be recorded again.
    pub forgotten_at: Millis,
}

/// How a round changes the findings.
#[derive(Default)]
pub(super) struct Lessons {
    pub newly_alive: Vec<Name>,
    pub ended: Vec<Name>,
    pub readings_to_drop: Vec<Name>,
    pub forgot_a_pod: bool,
}

impl Findings {
    pub fn learn(&mut self, lessons: Lessons, now: Millis) {
        self.vouched.extend(lessons.newly_alive);
        lessons.ended.iter().for_each(|uid| _ = self.vouched.remove(uid));
        lessons.readings_to_drop.iter().for_each(|uid| _ = self.pods.remove(uid));
        if lessons.forgot_a_pod {
            self.forgotten_at = now;
        }
    }

    pub fn facts<'a>(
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

/// What has become of a pod.
pub(super) enum Fate<'a> {
    /// It runs or may yet. One that is not `watched` has lost its label.
    Alive {
        pod: &'a Pod,
        watched: bool,
    },
    Stopped {
        at: Millis,
    },
    /// It is gone, and may still run.
    Unproven {
        since: Millis,
    },
    /// The cache lacks it, which proves nothing.
    Unconfirmed,
}

pub(super) struct Facts<'a> {
    pub cluster: &'a Name,
    pub rules: &'a Rules,
    pub roster: &'a Roster,
    pub ledger: &'a Ledger,
    pub findings: &'a Findings,
    /// Whether ids may change hands at all.
    pub may_release: bool,
    /// Whether this round renews every lease.
    pub renewing: bool,
    pub now: Millis,
}

impl<'a> Facts<'a> {
    /// What the names of all this cluster's instances start with. Names are short because CosId
    /// lists them all in one reply, which its client limits to 1 MB.
    fn cluster_prefix(&self) -> String {
        ["k8s-", self.cluster.get(..8).unwrap_or(self.cluster), "-"].concat()
    }

    fn prefix(&self, uid: &str) -> String {
        self.cluster_prefix() + uid + "-"
    }

    /// This cluster's leases, with their notes.
    pub fn own_leases(&self) -> Vec<(Holding<'a>, &'a Note)> {
        let prefix = self.cluster_prefix();
        self.ledger.held_under(&prefix).filter_map(|lease| Some((lease, self.own_note(&lease)?))).collect()
    }

    pub fn own_note(&self, lease: &Holding<'a>) -> Option<&'a Note> {
        lease.note.filter(|note| *note.cluster == **self.cluster)
    }

    pub fn leases_of(&self, uid: &str) -> Vec<Holding<'a>> {
        self.ledger.held_under(&self.prefix(uid)).collect()
    }

    /// The instances under which a pod can take further ids.
    pub fn vacant_instances(&self, uid: &str) -> impl Iterator<Item = Instance> {
        let (prefix, ledger) = (self.prefix(uid), self.ledger);
        let instances = (0..u32::MAX).map(move |slot| Instance::in_slot(&prefix, slot));
        instances.filter(|each| ledger.holding(each.name()).is_none() && ledger.is_writable(each.name()))
    }

    /// The note for a living pod, keeping what `stored` knows and the pod no longer shows.
    pub fn note_for(&self, pod: &Pod, stored: Option<&Note>) -> Note {
        Note {
            cluster: self.cluster.to_string(),
            namespace: pod.namespace.clone(),
            pod: pod.name.clone(),
            uid: pod.uid.to_string(),
            node: pod.node.clone().or_else(|| stored?.node.clone()),
            grace_seconds: pod.grace_seconds.max(stored.map_or(0, |note| note.grace_seconds)),
            stateful_set: pod.stateful_set.clone(),
            yields: stored.is_some_and(|note| note.yields),
            end: None,
        }
    }

    /// The last sightings of a pod: the cache's and a direct read's.
    pub fn sightings(&self, uid: &str) -> impl Iterator<Item = &'a Pod> + use<'a> {
        let read = self.findings.pods.get(uid).and_then(|reading| reading.pod.as_ref());
        self.roster.get(uid).map(|entry| &entry.pod).into_iter().chain(read)
    }

    pub fn is_far_ahead(&self, moment: Millis) -> bool {
        moment > self.now + FAR_AHEAD
    }

    /// Whether the API server itself has just told what became of a pod.
    pub fn just_read(&self, uid: &str) -> bool {
        self.findings.pods.get(uid).is_some_and(|reading| self.now - reading.started <= FRESH_FOR)
    }

    pub fn fate(&self, uid: &str, note: Option<&Note>) -> Fate<'a> {
        let (noted_stop, noted_since) = match note.and_then(|note| note.end.as_ref()) {
            Some(End::Stopped { at }) => (Some(*at), None),
            Some(End::Unproven { since, .. }) => (None, Some(*since)),
            None => (None, None),
        };
        let seen_stop = self.sightings(uid).find_map(|pod| match pod.life {
            Life::Stopped(at) => Some(at),
            _ => None,
        });
        if let Some(at) = noted_stop.or(seen_stop) {
            return Fate::Stopped { at };
        }
        let (cached, reading) = (self.roster.get(uid), self.findings.pods.get(uid));
        if reading.is_some_and(|reading| reading.pod.is_none())
            || self.sightings(uid).any(|pod| pod.life == Life::Collected)
        {
            return Fate::Unproven { since: noted_since.unwrap_or(self.now) };
        }
        let lost_at = match cached.map(|entry| (entry, entry.gone)) {
            Some((entry, None)) => return Fate::Alive { pod: &entry.pod, watched: true },
            Some((_, Some(at))) => at,
            None => Millis::MIN,
        };
        match reading.filter(|reading| reading.started >= lost_at).and_then(|reading| reading.pod.as_ref()) {
            Some(pod) => Fate::Alive { pod, watched: false },
            None => noted_since.map_or(Fate::Unconfirmed, |since| Fate::Unproven { since }),
        }
    }
}
