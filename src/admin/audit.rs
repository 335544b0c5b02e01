//! Compares ZooKeeper with the pods.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use super::Admin;
use super::facts::Facts;
use crate::api::MachineIdNamespace;
use crate::lease::{Dir, Holding};
use crate::zk::Session;

/// A finding must show in this many looks, so that a change under way is not taken for one.
const LOOKS: usize = 5;
const BETWEEN_LOOKS: Duration = Duration::from_secs(1);
const PARALLEL_POOLS: usize = 8;

/// The result of a check.
#[derive(Debug, Serialize, Deserialize)]
pub struct Audit {
    /// The pools that were checked.
    pub pools: Vec<String>,
    /// What is wrong.
    pub findings: Vec<Finding>,
}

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
struct Suspicions {
    findings: BTreeSet<Finding>,
    /// Kept as ranges, because an id in transit may widen a gap for one look.
    lost: Vec<Range<u32>>,
}

impl Suspicions {
    fn of(facts: &Facts) -> Self {
        let ledger = &facts.ledger;
        let mut findings = BTreeSet::new();
        let mut report =
            |problem, message| findings.insert(Finding { pool: facts.pool.clone(), problem, message });
        let mut users: BTreeMap<u32, Vec<String>> = BTreeMap::new();
        for holding in ledger.held() {
            let (id, holder) = (holding.id, holder(&holding, facts));
            if ledger.is_reserved(id) && !holding.is_placeholder() {
                report(
                    Problem::ReservedIdInUse,
                    format!("id {id} is reserved, but {holder} has it; restart that"),
                );
            }
            if facts
                .own_note(&holding)
                .is_some_and(|note| note.end.is_none() && !facts.pods.contains_key(&note.uid))
            {
                report(
                    Problem::OrphanedLease,
                    format!("id {id} is leased to {holder}, which is gone; {IS_ACTIVE}"),
                );
            }
            users.entry(id).or_default().push(holder);
        }
        for pod in facts.live_pods() {
            let user = format!("pod {}/{}", pod.namespace, pod.name);
            let is_own = |holding: Holding| holding.note.is_some_and(|note| note.uid == *pod.uid);
            for id in pod.ids.iter().filter(|id| !ledger.holders(**id).any(is_own)) {
                report(Problem::UnrecordedId, format!("{user} has id {id} without a lease; {IS_ACTIVE}"));
                users.entry(*id).or_default().push(user.clone());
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
        Self { findings, lost: ledger.missing(facts.max_id) }
    }

    fn is_empty(&self) -> bool {
        self.findings.is_empty() && self.lost.is_empty()
    }

    fn confirm(&mut self, later: &Self) {
        self.findings.retain(|finding| later.findings.contains(finding));
        let overlaps = self.lost.iter().flat_map(|gap| {
            let from = later.lost.partition_point(|other| other.end <= gap.start);
            let touching = later.lost[from..].iter().take_while(|other| other.start < gap.end);
            touching.map(|other| gap.start.max(other.start)..gap.end.min(other.end))
        });
        self.lost = overlaps.collect();
    }

    fn into_findings(self, pool: &str) -> Vec<Finding> {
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

const IS_ACTIVE: &str = "an active replica mends this, see `machineid status`";

fn holder(holding: &Holding, facts: &Facts) -> String {
    match holding.note {
        Some(note) if note.cluster == facts.cluster => format!("pod {}", note.pod_name()),
        Some(note) => format!("pod {} of cluster {}", note.pod_name(), note.cluster),
        None if holding.is_placeholder() => "a reservation".into(),
        None => format!("instance {}", holding.instance),
    }
}

impl Admin {
    pub(super) async fn audit(&self, session: &Session, pool: Option<&str>) -> Result<Audit> {
        let pools = match pool {
            Some(name) => vec![self.pool(name).await?],
            None => self.pools().await?,
        };
        let audits = stream::iter(&pools).map(|pool| self.audit_pool(session, pool));
        let findings = audits.buffered(PARALLEL_POOLS).try_concat().await?;
        Ok(Audit { pools: pools.iter().map(ResourceExt::name_any).collect(), findings })
    }

    async fn audit_pool(&self, session: &Session, pool: &MachineIdNamespace) -> Result<Vec<Finding>> {
        let look = async || self.gather(session, pool).await.map(|(facts, _)| Suspicions::of(&facts));
        let mut suspicions = look().await?;
        for _ in 1..LOOKS {
            if suspicions.is_empty() {
                break;
            }
            tokio::time::sleep(BETWEEN_LOOKS).await;
            suspicions.confirm(&look().await?);
        }
        Ok(suspicions.into_findings(&pool.name_any()))
    }
}

#[cfg(test)]
mod tests {
    use super::super::facts::example::*;
    use super::*;
    use crate::lease::{Key, Member};

    fn problems(facts: &Facts) -> Vec<Problem> {
        Suspicions::of(facts).into_findings("orders").iter().map(|finding| finding.problem).collect()
    }

    fn healthy() -> Facts {
        Facts::example()
            .node(Key::counter(), [0, 0, 0, 4], 0)
            .lease("a", 0, NOW)
            .note("a", "here", None)
            .pod("a", &[0], true)
            .lease("gone", 1, NOW)
            .note("gone", "here", unproven())
            .lease("far", 2, NOW)
            .note("far", "there", None)
            .node(Key::released(3), "3|1", 1)
            .pod("finished", &[0, 3], false)
    }

    #[test]
    fn each_kind_of_damage_is_found() {
        use Problem::*;
        let reserves = Member { reserved: vec![(0, 0)], ..Member::default() };
        assert_eq!(problems(&healthy()), []);
        for (facts, expected) in [
            (healthy().lease("client", 2, NOW), &[DuplicateId][..]),
            (healthy().node(Key::released(0), "0|1", 1), &[DuplicateId]),
            (healthy().pod("copy", &[0], true), &[DuplicateId, UnrecordedId]),
            (healthy().pod("b", &[9], true), &[UnrecordedId]),
            (healthy().member("here", reserves, 0), &[ReservedIdInUse]),
            (healthy().node(Dir::Held.key("junk"), "junk", 0), &[MalformedNode]),
            (healthy().note("gone", "here", None), &[OrphanedLease]),
            (healthy().node(Key::counter(), [0, 1, 0, 0], 0), &[LostIds]),
        ] {
            assert_eq!(problems(&facts), expected);
        }
    }

    #[test]
    fn only_what_a_later_look_confirms_is_reported() {
        let issued = || healthy().node(Key::counter(), [0, 0, 0, 9], 0);
        let mut suspicions = Suspicions::of(&issued().pod("b", &[12], true).lease("x", 8, NOW));
        suspicions.confirm(&Suspicions::of(&issued().lease("x", 5, NOW)));
        assert_eq!((suspicions.findings.len(), suspicions.lost), (0, vec![4..5, 6..8]));
    }
}
