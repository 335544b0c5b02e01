//! Ready-made ZooKeeper transactions that write the same znodes as the store, with nothing to decide.

use machineid::clock;
use machineid::lease::{Dir, HolderRecord, Key, Layout, StampedId};
use machineid::zk::{Op, Session};

pub const EPOCH: &str = "/epoch-6f1c2ab07d9e4c35";
pub const CLUSTER: &str = "5d0a7c52-3c0e-4f0b-9f59-0c1f6f2b7a11";

/// A pod's instance name and holder record, of the usual length.
pub fn pod(number: usize) -> (String, HolderRecord) {
    let uid = format!("{number:08x}-77aa-4c1e-8d3b-52e0c9a4f6d8");
    let record = HolderRecord {
        cluster: CLUSTER.into(),
        namespace: "shop".into(),
        pod: format!("orders-7d9c6b5f48-{number:05}"),
        uid: uid.clone(),
        grace_seconds: 30,
        ..HolderRecord::default()
    };
    (format!("{uid}-0"), record)
}

/// One namespace.
pub struct Floor(Layout);

fn record(id: usize) -> Vec<u8> {
    StampedId { id: id as u32, stamp: clock::now() }.encode()
}

fn fenced(ops: impl IntoIterator<Item = Op>) -> Vec<Op> {
    [Op::Check { path: EPOCH.into(), version: None }].into_iter().chain(ops).collect()
}

impl Floor {
    pub fn of(layout: Layout) -> Self {
        Self(layout)
    }

    pub async fn create(session: &Session, namespace: &str) -> Self {
        let layout = Layout::new(namespace).unwrap();
        for dir in Dir::PARENTS {
            session.ensure(&layout.dir(dir)).await.unwrap();
        }
        Self(layout)
    }

    /// Deletes all that is under the parents.
    pub async fn clear(&self, session: &Session) {
        let parents = Dir::PARENTS.map(|dir| self.0.dir(dir));
        for (parent, names) in parents.iter().zip(session.children(&parents).await.unwrap()) {
            let delete = |name| Op::Delete { path: format!("{parent}/{name}"), version: None };
            session.commit(&names.into_iter().map(delete).collect::<Vec<_>>()).await.unwrap();
        }
    }

    /// The lease node of the CosId client that has `id` in [`Self::cosid_pool`].
    pub fn client(&self, id: usize) -> String {
        self.0.path(&Dir::Held.key(format!("10.0.{}.{}:8080", id / 256, id % 256)))
    }

    fn counter(&self, issued: usize) -> Op {
        Op::Create { path: self.0.path(&Key::counter()), data: (issued as u32).to_be_bytes().into() }
    }

    fn released(&self, id: usize) -> Op {
        Op::Create { path: self.0.path(&Key::released(id as u32)), data: record(id) }
    }

    /// A pod's lease, stable mark and holder record.
    fn lease(&self, id: usize) -> [Op; 3] {
        let (name, note) = pod(id);
        [
            (Dir::Held, record(id)),
            (Dir::Stable, Vec::new()),
            (Dir::Holders, serde_json::to_vec(&note).unwrap()),
        ]
        .map(|(dir, data)| Op::Create { path: self.0.path(&dir.key(name.as_str())), data })
    }

    pub fn cosid_pool(&self, held: usize, released: usize) -> Vec<Op> {
        let clients = (0..held).map(|id| Op::Create { path: self.client(id), data: record(id) });
        let released_ids = (held..held + released).map(|id| self.released(id));
        clients.chain(released_ids).chain([self.counter(held + released)]).collect()
    }

    pub fn fill(&self, size: usize) -> Vec<Op> {
        fenced((0..size).flat_map(|id| self.lease(id)).chain([self.counter(size)]))
    }

    pub fn renew(&self, size: usize) -> Vec<Op> {
        let path = |id| self.0.path(&Dir::Held.key(pod(id).0));
        fenced((0..size).map(|id| Op::Set { path: path(id), data: record(id), version: Some(0) }))
    }

    pub fn history(&self) -> String {
        self.0.history(0)
    }

    /// A claim of the released id 0, and its release with a line of history.
    pub fn cycle(&self) -> [Vec<Op>; 2] {
        let delete = |op: &Op| Op::Delete { path: op.path().into(), version: Some(0) };
        let (released, lease) = (self.released(0), self.lease(0));
        let history = Op::Set { path: self.history(), data: vec![b'x'; 200], version: None };
        [
            fenced(lease.iter().cloned().chain([delete(&released)])),
            fenced(lease.iter().map(delete).chain([released, history])),
        ]
    }
}
