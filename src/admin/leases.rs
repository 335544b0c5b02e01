//! Every id of a pool, and who has it.

use anyhow::Result;
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};

use super::Admin;
use crate::clock::Millis;
use crate::lease::{Dir, Holder, HolderKind, Key, PodEnd};
use crate::model::lease_state::LeaseState;
use crate::model::observations::Observations;
use crate::model::process::waits_for;
use crate::zk::Session;

const PARALLEL_READS: usize = 256;

/// The ids of one pool.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Leases {
    /// The pool's name.
    pub pool: String,
    /// When it was read, in epoch milliseconds.
    pub read_at: Millis,
    /// By id.
    pub items: Vec<LeaseRow>,
}

/// What kind of holder an id has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// A pod of this cluster.
    Pod,
    /// A pod of another cluster.
    OtherCluster,
    /// A command under `machineid exec`.
    Process,
    /// A program that uses CosId.
    CosId,
    /// A cluster that keeps the id at hand for an outage.
    Spare,
    /// The placeholder of a reserved id.
    Reserved,
}

/// One id in one znode. Times are in epoch milliseconds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LeaseRow {
    /// The id.
    pub id: u32,
    /// What is going on with it.
    pub state: String,
    /// What kind of holder it has.
    pub kind: Option<Kind>,
    /// A pod as `namespace/name`, a command as `program[pid]`, or a CosId client's instance.
    pub holder: Option<String>,
    /// The pod's UID.
    pub uid: Option<String>,
    /// The pod's cluster.
    pub cluster: Option<String>,
    /// The pod's node, or the command's host.
    pub node: Option<String>,
    /// Since when it is in this state.
    pub since: Option<Millis>,
    /// When its lease was last written.
    pub renewed: Option<Millis>,
    /// What has to happen before it leaves quarantine.
    pub waits_for: Option<String>,
    /// The znode.
    pub path: String,
}

/// The word for a state. Users need not tell apart the three in which a pod may use its id.
fn state_name(state: LeaseState) -> &'static str {
    match state {
        LeaseState::Claimed | LeaseState::Active | LeaseState::Unconfirmed => "Leased",
        LeaseState::Quarantined { .. } => "Quarantined",
        LeaseState::Resting { .. } => "Resting",
        LeaseState::Kept { .. } => "Kept",
        LeaseState::Lapsed => "Lapsed",
        LeaseState::Spare => "Spare",
        LeaseState::Silent { .. } => "Silent",
        LeaseState::Reserved => "Reserved",
        LeaseState::Malformed => "Malformed",
    }
}

impl LeaseRow {
    /// Describes a lease. Where its state began with its znode, `since` is left for the caller.
    pub(super) fn of(holder: &Holder, seen: &Observations) -> Self {
        let state = LeaseState::of(holder, seen);
        let lease = Self {
            id: holder.id,
            state: state_name(state).into(),
            since: match state {
                LeaseState::Quarantined { since } => Some(since),
                LeaseState::Resting { stopped_at } | LeaseState::Kept { stopped_at } => {
                    Some(stopped_at).filter(|at| *at > 0)
                }
                LeaseState::Lapsed | LeaseState::Silent { .. } => Some(holder.renewed_at()),
                _ => None,
            },
            renewed: Some(holder.renewed_at()),
            path: seen.ledger.layout().path(&Dir::Held.key(holder.instance.clone())),
            ..Self::default()
        };
        match holder.kind {
            HolderKind::Reservation => Self { kind: Some(Kind::Reserved), ..lease },
            HolderKind::Spare { cluster } => {
                let list = seen.reads.spares.list().filter(|_| *cluster == **seen.cluster);
                let taken =
                    list.and_then(|list| list.taken.iter().find(|taken| taken.id == i64::from(holder.id)));
                let is_leaving = *cluster == **seen.cluster && !seen.reads.spares.is_listed(holder.id);
                Self {
                    kind: Some(Kind::Spare),
                    cluster: Some(cluster.to_owned()),
                    holder: taken.map(|taken| format!("{}/{}", taken.namespace, taken.pod)),
                    uid: taken.map(|taken| taken.uid.clone()),
                    waits_for: is_leaving.then(|| "the operator to be sure that no pod has taken it".into()),
                    ..lease
                }
            }
            HolderKind::CosIdClient => {
                Self { kind: Some(Kind::CosId), holder: Some(holder.instance.to_string()), ..lease }
            }
            HolderKind::Process(_, process) => Self {
                kind: Some(Kind::Process),
                holder: Some(process.name()),
                node: Some(process.host.name.clone()),
                waits_for: waits_for(holder).filter(|_| state != LeaseState::Active),
                ..lease
            },
            HolderKind::Unknown => Self { holder: Some(holder.instance.to_string()), ..lease },
            HolderKind::Pod(record) => {
                let is_own = *record.cluster == **seen.cluster;
                Self {
                    kind: Some(if is_own { Kind::Pod } else { Kind::OtherCluster }),
                    holder: Some(record.pod_name()),
                    uid: Some(record.uid.clone()),
                    cluster: Some(record.cluster.clone()),
                    node: if is_own { seen.updated_record(record).node } else { record.node.clone() },
                    waits_for: match (&record.end, state) {
                        (Some(PodEnd::Unproven { waits_for, .. }), _) => Some(waits_for.clone()),
                        (_, LeaseState::Quarantined { .. }) => Some("an active replica to notice".into()),
                        _ => None,
                    },
                    ..lease
                }
            }
        }
    }
}

fn rows(seen: &Observations, all: bool) -> Vec<LeaseRow> {
    let ledger = seen.ledger;
    let mut rows: Vec<_> = ledger.holders().map(|holder| LeaseRow::of(&holder, seen)).collect();
    for (key, node) in ledger.malformed() {
        let state = state_name(LeaseState::Malformed);
        let row = |id: &u32| LeaseRow {
            id: *id,
            state: state.into(),
            path: ledger.layout().path(key),
            ..LeaseRow::default()
        };
        rows.extend(node.ids.iter().map(row));
    }
    for (id, node) in ledger.released().iter().filter(|_| all) {
        let path = ledger.layout().path(&Key::released(*id));
        rows.push(LeaseRow {
            id: *id,
            state: "Released".into(),
            since: Some(node.mtime),
            path,
            ..LeaseRow::default()
        });
    }
    rows.sort_by_key(|row| row.id);
    rows.dedup();
    rows
}

impl Admin {
    pub(super) async fn leases(&self, session: &Session, pool: &str, all: bool) -> Result<Leases> {
        let (snapshot, _) = self.snapshot(session, &self.pool(pool).await?).await?;
        let mut items = rows(&snapshot.observe(), all);
        let mut undated: Vec<_> = items.iter_mut().filter(|row| row.since.is_none()).collect();
        for chunk in undated.chunks_mut(PARALLEL_READS) {
            let stats = try_join_all(chunk.iter().map(|row| session.stat(&row.path))).await?;
            for (row, stat) in chunk.iter_mut().zip(stats) {
                row.since = stat.map(|stat| stat.ctime);
            }
        }
        Ok(Leases { pool: snapshot.config.name, read_at: snapshot.now, items })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lease::HolderRecord;
    use crate::model::fixture::*;

    #[test]
    fn every_kind_of_znode_gets_its_state() {
        let snapshot = pool()
            .lease("machineid-reserved-0", 0, LONG_AGO)
            .held(1, record("running", None))
            .held(2, HolderRecord { cluster: "there".into(), ..record("gone", unproven(1)) })
            .held(3, record("done", Some(PodEnd::Stopped { at: NOW })))
            .lease("10.0.0.1:80", 4, LONG_AGO + 1)
            .lease("10.0.0.2:80", 5, LONG_AGO)
            .znode(Dir::Released.key("6"), "6|1", 1)
            .znode(Dir::Released.key("7"), "7|x", 1)
            .lease("damaged", 8, LONG_AGO)
            .znode(Dir::Holders.key("damaged"), "{", 1);
        let all = rows(&snapshot.observe(), true);
        let shown: Vec<_> = all.iter().map(|row| (row.state.as_str(), row.kind)).collect();
        let expected = [
            ("Reserved", Some(Kind::Reserved)),
            ("Leased", Some(Kind::Pod)),
            ("Quarantined", Some(Kind::OtherCluster)),
            ("Resting", Some(Kind::Pod)),
            ("Leased", Some(Kind::CosId)),
            ("Lapsed", Some(Kind::CosId)),
            ("Released", None),
            ("Malformed", None),
            ("Malformed", None),
        ];
        assert_eq!(shown, expected);
        assert!(rows(&snapshot.observe(), false).iter().all(|row| row.state != "Released"));
    }
}
