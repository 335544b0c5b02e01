//! Single writes, each added to the transaction and mirrored in the ledger.

use serde::Serialize;

use super::Planner;
use crate::lease::{
    Dir, HISTORY_NODE_BYTES, HolderRecord, Instance, Key, Lease, Name, StampedId, Tenure, encode_counter,
};
use crate::zk::{Node, Op};

impl Planner<'_> {
    pub(super) fn push(&mut self, op: Op) {
        self.bytes += self.overhead.size_of(&op);
        self.transaction.ops.push(op);
    }

    /// Fails the transaction if a known znode has changed.
    pub(super) fn check(&mut self, key: Key) {
        if let Some(version) = self.ledger.version(&key) {
            self.push(Op::Check { path: self.ledger.layout().path(&key), version: Some(version) });
            self.transaction.keys.push(key);
        }
    }

    /// Fails the transaction if the znode exists. ZooKeeper has no step for that.
    pub(super) fn check_absent(&mut self, key: Key) {
        let path = self.ledger.layout().path(&key);
        self.push(Op::Create { path: path.clone(), data: Vec::new() });
        self.push(Op::Delete { path, version: None });
        self.transaction.keys.push(key);
    }

    pub(super) fn write(&mut self, key: Key, data: Vec<u8>) {
        self.expect_unchanged(&key);
        let path = self.ledger.layout().path(&key);
        let version = self.ledger.version(&key);
        let next_version = version.map_or(0, |version| version.wrapping_add(1));
        let node = Node { data, version: next_version, mtime: self.now, mzxid: 0 };
        self.ledger.put(&key, Some(&node));
        self.transaction.keys.push(key);
        self.push(match version {
            Some(_) => Op::Set { path, data: node.data, version },
            None => Op::Create { path, data: node.data },
        });
    }

    pub(super) fn write_json(&mut self, key: Key, record: &impl Serialize) {
        self.write(key, serde_json::to_vec(record).expect("records have string keys only"));
    }

    /// Deletes a znode if it is known and well-formed.
    pub(super) fn delete(&mut self, key: Key) {
        let Some(version) = self.ledger.version(&key) else { return };
        self.expect_unchanged(&key);
        let version = (key.dir != Dir::Stable).then_some(version);
        self.push(Op::Delete { path: self.ledger.layout().path(&key), version });
        self.ledger.put(&key, None);
        self.transaction.keys.push(key);
    }

    fn expect_unchanged(&mut self, key: &Key) {
        let is_shared = matches!(key.dir, Dir::Held | Dir::Released)
            && !self.fence.is_some_and(|fence| fence.covers(key, self.ledger));
        if is_shared
            && self.written.insert(key.clone())
            && let Some(stored) = self.ledger.stamped_id(key)
        {
            self.transaction.expected.insert(key.clone(), stored.value);
        }
    }

    /// Writes the counter, raised to at least `issued`. Its version also orders the writers that
    /// give a znode to an id that has none.
    pub(super) fn raise_counter(&mut self, issued: u32) {
        let bytes = encode_counter(issued.max(self.ledger.issued().unwrap_or(0)));
        let earlier_step = self.counter_step.and_then(|index| self.transaction.ops.get_mut(index));
        if let Some(Op::Create { data, .. } | Op::Set { data, .. }) = earlier_step {
            data.clone_from(&bytes);
            let version = self.ledger.version(&Key::counter()).unwrap_or(0);
            self.ledger.put(&Key::counter(), Some(&Node { data: bytes, version, mtime: self.now, mzxid: 0 }));
        } else {
            self.counter_step = Some(self.transaction.ops.len());
            self.write(Key::counter(), bytes);
        }
    }

    /// Writes a lease with its stable mark and its holder record.
    pub(super) fn write_lease(
        &mut self,
        instance: &Instance,
        held: StampedId,
        record: Option<&HolderRecord>,
    ) -> Lease {
        let name = instance.name();
        self.write(Dir::Held.key(name.clone()), held.encode());
        let mark = Dir::Stable.key(name.clone());
        if !instance.is_stable() {
            self.delete(mark);
        } else if self.ledger.version(&mark).is_none() {
            self.write(mark, Vec::new());
        }
        if let Some(record) = record {
            self.write_json(Dir::Holders.key(name.clone()), record);
        }
        Lease { instance: instance.clone(), id: held.id, watermark: held.stamp, stamp: held.stamp }
    }

    /// Deletes a lease with its stable mark and its holder record.
    pub(super) fn delete_lease(&mut self, instance: &Name) {
        if let Some(holder) = self.ledger.holder(instance)
            && self.ledger.holder_record(instance).is_some()
        {
            let tenure = Tenure::of(&holder);
            self.transaction.ended.push(Tenure { until: tenure.until.or(Some(self.now)), ..tenure });
            let path = self.ledger.layout().history(holder.id);
            self.bytes += self.overhead.size_of(&Op::Create { path, data: Vec::new() }) + HISTORY_NODE_BYTES;
        }
        for dir in [Dir::Held, Dir::Stable, Dir::Holders] {
            self.delete(dir.key(instance.clone()));
        }
    }

    /// What the lease's znode holds, if `lease` is its current version.
    pub(super) fn current(&self, lease: &Lease) -> Option<StampedId> {
        let stored = self.held(lease.instance.name())?;
        (stored == StampedId { id: lease.id, stamp: lease.stamp }).then_some(stored)
    }

    pub(super) fn held(&self, instance: &Name) -> Option<StampedId> {
        self.ledger.stamped_id(&Dir::Held.key(instance.clone())).map(|stored| stored.value)
    }
}
