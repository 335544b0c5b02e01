//! Ready-made ZooKeeper transactions that write the same znodes as the store, with nothing to decide.

use machineid::clock;
use machineid::lease::{Dir, Key, Layout, StampedId};
use machineid::zk::{Op, Session};

use crate::store::{EPOCH, pod};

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

    /// A pod's lease, stable mark and note.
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

    /// A claim of the released id 0, and its release.
    pub fn cycle(&self) -> [Vec<Op>; 2] {
        let delete = |op: &Op| Op::Delete { path: op.path().into(), version: Some(0) };
        let (released, lease) = (self.released(0), self.lease(0));
        [
            fenced(lease.iter().cloned().chain([delete(&released)])),
            fenced(lease.iter().map(delete).chain([released])),
        ]
    }

    /// The least that any claim and release can cost.
    pub fn two_writes(&self) -> [Vec<Op>; 2] {
        let path = self.0.path(&Key::counter());
        [(); 2].map(|()| vec![Op::Set { path: path.clone(), data: vec![0; 4], version: None }])
    }
}
