//! Every id of a pool, and who has it.

use anyhow::Result;
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};

use super::Admin;
use super::facts::{Facts, renewed};
use crate::lease::{Dir, End, Holding, Key, Millis};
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
    pub items: Vec<Entry>,
}

/// What is going on with an id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    /// Its holder may be using it.
    Leased,
    /// Its pod is gone, but may still run.
    Quarantined,
    /// Its pod has stopped, and it waits out the reuse delay.
    Resting,
    /// Its pod has stopped, and it waits for a StatefulSet's next pod of that name.
    Kept,
    /// Its CosId client has not renewed it for `expireAfter`.
    Lapsed,
    /// It is set aside for a hand-configured machine.
    Reserved,
    /// It can be handed out.
    Released,
    /// A znode about it cannot be read.
    Malformed,
}

/// What kind of holder an id has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// A pod of this cluster.
    Pod,
    /// A pod of another cluster.
    OtherCluster,
    /// A program that uses CosId.
    CosId,
    /// The placeholder of a reserved id.
    Reserved,
}

/// One id in one znode. Times are in epoch milliseconds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    /// The id.
    pub id: u32,
    /// What is going on with it.
    pub state: State,
    /// What kind of holder it has.
    pub kind: Option<Kind>,
    /// A pod as `namespace/name`, or a CosId client's instance.
    pub holder: Option<String>,
    /// The pod's UID.
    pub uid: Option<String>,
    /// The pod's cluster.
    pub cluster: Option<String>,
    /// The pod's node.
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

impl Entry {
    fn unheld(id: u32, state: State, since: Option<Millis>, path: String) -> Self {
        let (holder, uid, cluster, node, waits_for) = Default::default();
        Self { id, state, kind: None, holder, uid, cluster, node, since, renewed: None, waits_for, path }
    }

    /// Describes a lease. Where its state began with its znode, `since` is left for the caller.
    pub(super) fn of(holding: &Holding, facts: &Facts) -> Self {
        let path = facts.ledger.layout().path(&Dir::Held.key(holding.instance.clone()));
        let renewed = Some(renewed(holding));
        let lease = Self { renewed, ..Self::unheld(holding.id, State::Leased, None, path) };
        let Some(note) = holding.note else {
            let holder = Some(holding.instance.to_string());
            let client = Self { kind: Some(Kind::CosId), holder, ..lease.clone() };
            return match renewed {
                _ if holding.is_placeholder() => {
                    Self { state: State::Reserved, kind: Some(Kind::Reserved), ..lease }
                }
                _ if facts.has_damaged_note(holding) => {
                    Self { state: State::Malformed, kind: None, ..client }
                }
                Some(time) if facts.is_recent(time) => client,
                since => Self { state: State::Lapsed, since, ..client },
            };
        };
        let own = facts.own_note(holding).is_some();
        let (state, since, waits_for) = match &note.end {
            None => (State::Leased, None, None),
            Some(End::Unproven { since, waits_for }) => {
                (State::Quarantined, Some(*since), Some(waits_for.clone()))
            }
            Some(End::Stopped { at }) => {
                let state = if note.stateful_set.is_some() { State::Kept } else { State::Resting };
                (state, Some(*at).filter(|at| *at > 0), None)
            }
        };
        let bound = facts.pods.get(&note.uid).filter(|_| own).and_then(|pod| pod.node.clone());
        Self {
            state,
            kind: Some(if own { Kind::Pod } else { Kind::OtherCluster }),
            holder: Some(note.pod_name()),
            uid: Some(note.uid.clone()),
            cluster: Some(note.cluster.clone()),
            node: bound.or_else(|| note.node.clone()),
            since,
            waits_for,
            ..lease
        }
    }
}

fn entries(facts: &Facts, all: bool) -> Vec<Entry> {
    let (ledger, layout) = (&facts.ledger, facts.ledger.layout());
    let mut entries: Vec<_> = ledger.held().map(|holding| Entry::of(&holding, facts)).collect();
    for (key, node) in ledger.malformed() {
        entries
            .extend(node.ids.iter().map(|id| Entry::unheld(*id, State::Malformed, None, layout.path(key))));
    }
    for (id, node) in ledger.released().iter().filter(|_| all) {
        let path = layout.path(&Key::released(*id));
        entries.push(Entry::unheld(*id, State::Released, Some(node.mtime), path));
    }
    entries.sort_by_key(|entry| entry.id);
    entries.dedup();
    entries
}

impl Admin {
    pub(super) async fn leases(&self, session: &Session, pool: &str, all: bool) -> Result<Leases> {
        let (facts, _) = self.gather(session, &self.pool(pool).await?).await?;
        let mut items = entries(&facts, all);
        let mut undated: Vec<_> = items.iter_mut().filter(|entry| entry.since.is_none()).collect();
        for chunk in undated.chunks_mut(PARALLEL_READS) {
            let stats = try_join_all(chunk.iter().map(|entry| session.stat(&entry.path))).await?;
            for (entry, stat) in chunk.iter_mut().zip(stats) {
                entry.since = stat.map(|stat| stat.ctime);
            }
        }
        Ok(Leases { pool: facts.pool, read_at: facts.now, items })
    }
}

#[cfg(test)]
mod tests {
    use super::super::facts::example::*;
    use super::*;

    #[test]
    fn every_kind_of_znode_gets_its_state() {
        let facts = Facts::example()
            .lease("machineid-reserved-0", 0, LONG_AGO)
            .lease("running", 1, NOW)
            .note("running", "here", None)
            .lease("gone", 2, NOW)
            .note("gone", "there", unproven())
            .lease("done", 3, NOW)
            .note("done", "here", Some(End::Stopped { at: NOW }))
            .lease("10.0.0.1:80", 4, LONG_AGO + 1)
            .lease("10.0.0.2:80", 5, LONG_AGO)
            .node(Dir::Released.key("6"), "6|1", 1)
            .node(Dir::Released.key("7"), "7|x", 1)
            .lease("damaged", 8, LONG_AGO)
            .node(Dir::Notes.key("damaged"), "{", 1);
        let seen: Vec<_> = entries(&facts, true).iter().map(|entry| (entry.state, entry.kind)).collect();
        let expected = [
            (State::Reserved, Some(Kind::Reserved)),
            (State::Leased, Some(Kind::Pod)),
            (State::Quarantined, Some(Kind::OtherCluster)),
            (State::Resting, Some(Kind::Pod)),
            (State::Leased, Some(Kind::CosId)),
            (State::Lapsed, Some(Kind::CosId)),
            (State::Released, None),
            (State::Malformed, None),
            (State::Malformed, None),
        ];
        assert_eq!(seen, expected);
        assert!(entries(&facts, false).iter().all(|entry| entry.state != State::Released));
    }
}
