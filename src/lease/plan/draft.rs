//! Single writes, each added to the transaction and mirrored in the ledger.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{Fence, Transaction};
use crate::lease::format::encode_counter;
use crate::lease::{Dir, Instance, Key, Lease, Ledger, Millis, Name, Note, Record};
use crate::zk::{Node, Op};

pub(super) struct Draft<'a> {
    pub ledger: &'a mut Ledger,
    pub transaction: Transaction,
    pub bytes: usize,
    pub now: Millis,
    fence: Option<&'a Fence>,
    /// The step that writes the counter. A batch moves it once.
    counter_step: Option<usize>,
    /// Shared records that an earlier step wrote, and that the server does not show yet.
    touched: BTreeSet<Key>,
}

impl<'a> Draft<'a> {
    pub fn new(ledger: &'a mut Ledger, fence: Option<&'a Fence>, now: Millis) -> Self {
        Self {
            ledger,
            transaction: Transaction::default(),
            bytes: 0,
            now,
            fence,
            counter_step: None,
            touched: BTreeSet::new(),
        }
    }

    pub fn push(&mut self, op: Op) {
        self.bytes += self.ledger.overhead.size_of(&op);
        self.transaction.ops.push(op);
    }

    /// Fails the transaction if a known node has changed.
    pub fn check(&mut self, key: Key) {
        if let version @ Some(_) = self.ledger.version(&key) {
            self.push(Op::Check { path: self.ledger.layout.path(&key), version });
            self.ledger.unconfirmed.push(key);
        }
    }

    /// Fails the transaction if the node exists. ZooKeeper has no step for that.
    pub fn check_absent(&mut self, key: Key) {
        let path = self.ledger.layout.path(&key);
        self.push(Op::Create { path: path.clone(), data: Vec::new() });
        self.push(Op::Delete { path, version: None });
        self.ledger.unconfirmed.push(key);
    }

    pub fn write(&mut self, key: Key, data: Vec<u8>) {
        self.assume(&key);
        let (path, version) = (self.ledger.layout.path(&key), self.ledger.version(&key));
        let node = Node {
            data,
            version: version.map_or(0, |version| version.wrapping_add(1)),
            mtime: self.now,
            mzxid: 0,
        };
        self.ledger.put(&key, Some(&node));
        self.ledger.unconfirmed.push(key);
        self.push(match version {
            Some(_) => Op::Set { path, data: node.data, version },
            None => Op::Create { path, data: node.data },
        });
    }

    pub fn write_json(&mut self, key: Key, value: &impl Serialize) {
        self.write(key, serde_json::to_vec(value).expect("notes and members have string keys only"));
    }

    /// Deletes a node if it is known and well-formed.
    pub fn delete(&mut self, key: Key) {
        let Some(version) = self.ledger.version(&key) else { return };
        self.assume(&key);
        let version = (key.dir != Dir::Stable).then_some(version);
        self.push(Op::Delete { path: self.ledger.layout.path(&key), version });
        self.ledger.put(&key, None);
        self.ledger.unconfirmed.push(key);
    }

    fn assume(&mut self, key: &Key) {
        let shared = matches!(key.dir, Dir::Held | Dir::Released) && !self.ledger.is_own(key, self.fence);
        if shared
            && self.touched.insert(key.clone())
            && let Some(stored) = self.ledger.record(key)
        {
            self.transaction.assumes.push((key.clone(), stored.value));
        }
    }

    /// Writes the counter, raised to at least `issued`. Its version also orders the writers that
    /// give a node to an id that has none.
    pub fn raise_counter(&mut self, issued: u32) {
        let issued = issued.max(self.ledger.issued().unwrap_or(0));
        let step = self.counter_step.and_then(|index| self.transaction.ops.get_mut(index));
        if let (Some(Op::Create { data, .. } | Op::Set { data, .. }), Some(counter)) =
            (step, &mut self.ledger.counter)
        {
            *data = encode_counter(issued);
            counter.value = issued;
        } else {
            self.counter_step = Some(self.transaction.ops.len());
            self.write(Key::counter(), encode_counter(issued));
        }
    }

    /// Writes a lease with its stable mark and its note.
    pub fn hold(&mut self, instance: &Instance, record: Record, note: Option<&Note>) -> Lease {
        let name = &instance.name;
        self.write(Dir::Held.key(name.clone()), record.encode());
        match (instance.stable, self.ledger.stable.contains(name)) {
            (true, false) => self.write(Dir::Stable.key(name.clone()), Vec::new()),
            (false, true) => self.delete(Dir::Stable.key(name.clone())),
            _ => {}
        }
        if let Some(note) = note {
            self.write_json(Dir::Notes.key(name.clone()), note);
        }
        Lease { instance: instance.clone(), id: record.id, watermark: record.stamp, stamp: record.stamp }
    }

    /// Deletes a lease with its stable mark and its note.
    pub fn erase(&mut self, instance: &Name) {
        for dir in [Dir::Held, Dir::Stable, Dir::Notes] {
            self.delete(dir.key(instance.clone()));
        }
    }

    /// The stored record, if `lease` is its current version.
    pub fn current(&self, lease: &Lease) -> Option<Record> {
        let stored = self.ledger.held.get(&lease.instance.name)?.value;
        (stored == Record { id: lease.id, stamp: lease.stamp }).then_some(stored)
    }

    /// `Some` unless a write for `instance` would land on a malformed node.
    pub fn writable(&self, instance: &Instance) -> Option<()> {
        self.ledger.is_writable(&instance.name).then_some(())
    }
}

impl Ledger {
    /// Whether a node is one of the fenced cluster's leases, which nobody else creates.
    pub(in crate::lease) fn is_own(&self, key: &Key, fence: Option<&Fence>) -> bool {
        let of_a_lease = matches!(key.dir, Dir::Held | Dir::Stable | Dir::Notes);
        let note = self.notes.get(&key.name).filter(|_| of_a_lease);
        fence.zip(note).is_some_and(|(fence, note)| *fence.cluster == *note.value.cluster)
    }
}
