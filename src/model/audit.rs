//! Compares ZooKeeper with the pods, without trusting any bookkeeping.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::allocation;
use super::lease_state::LeaseState;
use super::observations::Observations;
use crate::lease::{Dir, Holder, HolderKind};

const ACTIVE_MENDS: &str = "an active replica mends this, see `machineid status`";

/// Something that is wrong.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Finding {
    /// The pool.
    pub pool: String,
    /// What kind of thing.
    pub problem: Problem,
    /// The particulars, and what to do.
    pub message: String,
}

/// A kind of finding, the gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Problem {
    /// An id has two holders, or is both held and released.
    DuplicateId,
    /// A live pod has an id that no lease gives it.
    UnrecordedId,
    /// A reserved id has a holder.
    ReservedIdInUse,
    /// A znode cannot be read.
    MalformedNode,
    /// A lease names a pod that is gone, and the operator has not noticed.
    OrphanedLease,
    /// Ids that were handed out are in no znode.
    LostIds,
}

/// What one or more looks have in common.
#[derive(Clone, Debug, Default)]
pub struct Suspicions {
    findings: BTreeSet<Finding>,
    /// Kept as ranges, because an id in transit may widen a gap for one look.
    lost: Vec<Range<u32>>,
}

impl Suspicions {
    /// What one look shows. The pods must have been listed before the ledger was read.
    pub fn of(seen: &Observations) -> Self {
        let ledger = seen.ledger;
        let mut findings = BTreeSet::new();
        let mut report =
            |problem, message| findings.insert(Finding { pool: seen.config.name.clone(), problem, message });
        let mut users: BTreeMap<u32, Vec<String>> = BTreeMap::new();
        for holder in ledger.holders() {
            let id = holder.id;
            let name = describe(&holder, seen);
            let makes_way = matches!(holder.kind, HolderKind::Reservation | HolderKind::Spare { .. });
            if ledger.is_reserved(id) && !makes_way {
                report(
                    Problem::ReservedIdInUse,
                    format!("id {id} is reserved, but {name} has it; restart that"),
                );
            }
            let is_unnoticed = holder.record_in(seen.cluster).is_some_and(|record| record.end.is_none());
            if is_unnoticed && matches!(LeaseState::of(&holder, seen), LeaseState::Quarantined { .. }) {
                report(
                    Problem::OrphanedLease,
                    format!("id {id} is leased to {name}, which is gone; {ACTIVE_MENDS}"),
                );
            }
            users.entry(id).or_default().push(name);
        }
        for pod in seen.live_pods() {
            let name = format!("pod {}/{}", pod.namespace, pod.name);
            let is_the_pods = |holder: Holder| holder.record().is_some_and(|record| record.uid == *pod.uid);
            for id in pod.ids.iter().filter(|id| !ledger.holders_of(**id).any(is_the_pods)) {
                report(Problem::UnrecordedId, format!("{name} has id {id} without a lease; {ACTIVE_MENDS}"));
                users.entry(*id).or_default().push(name.clone());
            }
        }
        for (id, mut users) in users {
            users.extend(ledger.released().contains_key(&id).then(|| "the released ids".into()));
            if users.len() > 1 {
                let users = users.join(" and ");
                report(Problem::DuplicateId, format!("id {id} is with {users}; stop all holders but one"));
            }
        }
        for key in ledger.malformed().keys() {
            let form = match key.dir {
                Dir::Counter => "a 4-byte count",
                Dir::Held | Dir::Released => "id|millis",
                _ => "the operator's JSON",
            };
            let path = ledger.layout().path(key);
            report(Problem::MalformedNode, format!("znode {path} does not hold {form}; mend or delete it"));
        }
        Self { findings, lost: allocation::missing(ledger, seen.config.max_id()) }
    }

    /// Only what takes the pods to see. The pool's status shows the rest from the znodes alone.
    pub fn about_pods(mut self) -> Self {
        self.findings
            .retain(|finding| matches!(finding.problem, Problem::UnrecordedId | Problem::OrphanedLease));
        Self { findings: self.findings, lost: Vec::new() }
    }

    /// Whether all is well.
    pub fn is_empty(&self) -> bool {
        self.findings.is_empty() && self.lost.is_empty()
    }

    /// Keeps only what a later look shows too, so that a change under way is not taken for a finding.
    pub fn confirm(&mut self, later: &Self) {
        self.findings.retain(|finding| later.findings.contains(finding));
        let overlaps = self.lost.iter().flat_map(|gap| {
            let from = later.lost.partition_point(|other| other.end <= gap.start);
            let touching = later.lost[from..].iter().take_while(|other| other.start < gap.end);
            touching.map(|other| gap.start.max(other.start)..gap.end.min(other.end))
        });
        self.lost = overlaps.collect();
    }

    /// The findings, the gravest first.
    pub fn into_findings(self, pool: &str) -> Vec<Finding> {
        let lost = self.lost.into_iter().map(|gap| {
            let ids = match gap.len() {
                1 => format!("id {} is", gap.start),
                _ => format!("ids {} to {} are", gap.start, gap.end - 1),
            };
            let message = format!("{ids} in no znode; the operator recovers such ids after expireAfter");
            Finding { pool: pool.into(), problem: Problem::LostIds, message }
        });
        self.findings.into_iter().chain(lost).collect()
    }
}

fn describe(holder: &Holder, seen: &Observations) -> String {
    match holder.kind {
        HolderKind::Pod(record) if *record.cluster == **seen.cluster => format!("pod {}", record.pod_name()),
        HolderKind::Pod(record) => format!("pod {} of cluster {}", record.pod_name(), record.cluster),
        HolderKind::Process(_, process) => format!("{} on {}", process.name(), process.host.name),
        HolderKind::Reservation => "a reservation".into(),
        HolderKind::Spare { cluster } => format!("the spare ids of cluster {cluster}"),
        HolderKind::CosIdClient | HolderKind::Unknown => format!("instance {}", holder.instance),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::IdRange;
    use crate::lease::{ClusterRecord, HolderRecord, Key};
    use crate::model::fixture::*;
    use crate::model::observations::Snapshot;
    use crate::model::pod::Liveness;

    fn problems(snapshot: &Snapshot) -> Vec<Problem> {
        Suspicions::of(&snapshot.observe())
            .into_findings("orders")
            .iter()
            .map(|finding| finding.problem)
            .collect()
    }

    fn healthy() -> Snapshot {
        pool()
            .znode(Key::counter(), [0, 0, 0, 4], 0)
            .held(0, record("a", None))
            .pod(running("a", &[0]))
            .held(1, record("gone", unproven(1)))
            .read("gone", None)
            .held(2, HolderRecord { cluster: "there".into(), ..record("far", None) })
            .znode(Key::released(3), "3|1", 1)
            .pod(ended("finished", 3, Liveness::Stopped { at: 1 }))
    }

    #[test]
    fn each_kind_of_damage_is_found() {
        use Problem::*;
        let reserves =
            ClusterRecord { reserved: vec![IdRange { from: 0, to: 0 }], ..ClusterRecord::default() };
        assert_eq!(problems(&healthy()), []);
        for (snapshot, expected) in [
            (healthy().lease("client", 2, NOW), &[DuplicateId][..]),
            (healthy().znode(Key::released(0), "0|1", 1), &[DuplicateId]),
            (healthy().pod(running("copy", &[0])), &[DuplicateId, UnrecordedId]),
            (healthy().pod(running("b", &[9])), &[UnrecordedId]),
            (healthy().cluster("here", reserves, 0), &[ReservedIdInUse]),
            (healthy().znode(Dir::Held.key("junk"), "junk", 0), &[MalformedNode]),
            (healthy().held(1, record("gone", None)), &[OrphanedLease]),
            (healthy().znode(Key::counter(), [0, 1, 0, 0], 0), &[LostIds]),
        ] {
            assert_eq!(problems(&snapshot), expected);
        }
    }

    #[test]
    fn only_what_a_later_look_confirms_is_reported() {
        let issued = || healthy().znode(Key::counter(), [0, 0, 0, 9], 0);
        let mut suspicions = Suspicions::of(&issued().pod(running("b", &[12])).lease("x", 8, NOW).observe());
        suspicions.confirm(&Suspicions::of(&issued().lease("x", 5, NOW).observe()));
        assert_eq!((suspicions.findings.len(), suspicions.lost), (0, vec![4..5, 6..8]));
    }
}
