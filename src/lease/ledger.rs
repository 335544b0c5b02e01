//! A copy of one namespace's znodes, parsed and indexed.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use super::format::{leading_id, parse_counter};
use super::request::is_placeholder;
use super::{Cutoff, Dir, Instance, Key, Layout, Lease, Member, Millis, Name, Note, Record};
use crate::zk::{Node, Overhead};

/// A znode's parsed content.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stored<T> {
    /// The content.
    pub value: T,
    /// The znode's version.
    pub version: i32,
    /// When it was last written.
    pub mtime: Millis,
    /// The transaction that last wrote it. Of this store's own writes, only members have it.
    pub mzxid: i64,
}

/// A znode that cannot be parsed. It is never written, and its ids are never handed out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Malformed {
    /// The ids that its name or content suggest.
    pub ids: Vec<u32>,
}

/// A held lease and all that is known of it.
#[derive(Clone, Copy, Debug)]
pub struct Holding<'a> {
    /// The holder's name.
    pub instance: &'a Name,
    /// The machine id.
    pub id: u32,
    /// The stored stamp.
    pub stamp: Millis,
    /// When it was last written.
    pub mtime: Millis,
    /// Whether it has the stable mark.
    pub stable: bool,
    /// The pod behind it, if an operator holds it.
    pub note: Option<&'a Note>,
}

impl Holding<'_> {
    /// The lease at this version.
    pub fn lease(&self) -> Lease {
        let instance = Instance { name: self.instance.clone(), stable: self.stable };
        Lease { instance, id: self.id, watermark: self.stamp, stamp: self.stamp }
    }

    /// Whether its holder must have given it up by now. No clock ends a pod's lease.
    pub fn has_lapsed(&self, cutoff: Cutoff) -> bool {
        !self.stable && self.note.is_none() && self.stamp <= cutoff.stamped && self.mtime <= cutoff.written
    }

    /// Whether it stands for a reserved id.
    pub fn is_placeholder(&self) -> bool {
        is_placeholder(self.instance)
    }
}

/// One namespace, as last read and since written.
#[derive(Clone, Debug)]
pub struct Ledger {
    pub(super) layout: Layout,
    /// What the session adds to the planned steps.
    pub(super) overhead: Overhead,
    pub(super) counter: Option<Stored<u32>>,
    pub(super) held: BTreeMap<Name, Stored<Record>>,
    pub(super) released: BTreeMap<u32, Stored<Record>>,
    pub(super) stable: BTreeSet<Name>,
    pub(super) notes: BTreeMap<Name, Stored<Note>>,
    pub(super) members: BTreeMap<Name, Stored<Member>>,
    pub(super) malformed: BTreeMap<Key, Malformed>,
    pub(super) by_id: BTreeSet<(u32, Name)>,
    pub(super) by_release: BTreeSet<(Millis, u32)>,
    /// The stamps of releases made here, whose wait was over before they were written.
    pub(super) rested: BTreeMap<u32, Millis>,
    /// Nodes that show a planned write of unknown outcome.
    pub(super) unconfirmed: Vec<Key>,
    pub(super) complete: bool,
    turnover: u64,
    readings: u64,
}

impl Ledger {
    /// A ledger that has read nothing yet.
    pub fn new(layout: Layout) -> Self {
        Self {
            layout,
            overhead: Overhead::default(),
            counter: None,
            held: BTreeMap::new(),
            released: BTreeMap::new(),
            stable: BTreeSet::new(),
            notes: BTreeMap::new(),
            members: BTreeMap::new(),
            malformed: BTreeMap::new(),
            by_id: BTreeSet::new(),
            by_release: BTreeSet::new(),
            rested: BTreeMap::new(),
            unconfirmed: Vec::new(),
            complete: false,
            turnover: 0,
            readings: 0,
        }
    }

    /// Takes in nodes as they were just read, which must include all [`Self::unconfirmed`] ones.
    /// `complete` says that the ledger now shows the whole namespace as it was at one moment.
    pub fn absorb(&mut self, nodes: impl IntoIterator<Item = (Key, Option<Node>)>, complete: bool) {
        for (key, node) in nodes {
            self.put(&key, node.as_ref());
        }
        self.unconfirmed.clear();
        self.complete = complete;
        self.readings += 1;
    }

    pub(super) fn put(&mut self, key: &Key, node: Option<&Node>) {
        let lease = if key.dir == Dir::Held { self.held.get_mut(&key.name) } else { None };
        let holder_before = lease.as_ref().map(|held| held.value.id);
        // A renewal, by far the commonest write, changes no index.
        if let (Some(held), Some(node)) = (lease, node)
            && let Some(record) = Record::parse(&node.data).filter(|record| record.id == held.value.id)
        {
            *held = stored(record, node);
            return;
        }
        self.remove(key);
        if let Some(node) = node
            && self.insert(key, node).is_none()
        {
            let ids = match key.dir {
                Dir::Held => vec![leading_id(&node.data)],
                Dir::Released => vec![leading_id(&node.data), leading_id(key.name.as_bytes())],
                _ => Vec::new(),
            };
            self.malformed.insert(key.clone(), Malformed { ids: ids.into_iter().flatten().collect() });
        }
        if key.dir == Dir::Held && holder_before != self.held.get(&key.name).map(|held| held.value.id) {
            self.turnover += 1;
        }
    }

    fn remove(&mut self, key: &Key) {
        let name = &key.name;
        if self.malformed.remove(key).is_some() {
            return;
        }
        match key.dir {
            Dir::Counter => self.counter = None,
            Dir::Held => {
                if let Some(held) = self.held.remove(name) {
                    self.by_id.remove(&(held.value.id, name.clone()));
                }
            }
            Dir::Released => {
                if let Some(released) = released_id(name).and_then(|id| self.released.remove(&id)) {
                    self.by_release.remove(&(released.value.stamp, released.value.id));
                }
            }
            Dir::Stable => drop(self.stable.remove(name)),
            Dir::Notes => drop(self.notes.remove(name)),
            Dir::Members => drop(self.members.remove(name)),
        }
    }

    fn insert(&mut self, key: &Key, node: &Node) -> Option<()> {
        let name = key.name.clone();
        match key.dir {
            Dir::Counter => self.counter = Some(stored(parse_counter(&node.data)?, node)),
            Dir::Held => {
                let record = Record::parse(&node.data)?;
                self.by_id.insert((record.id, name.clone()));
                self.held.insert(name, stored(record, node));
            }
            Dir::Released => {
                let record =
                    Record::parse(&node.data).filter(|record| Some(record.id) == released_id(&name))?;
                self.by_release.insert((record.stamp, record.id));
                self.released.insert(record.id, stored(record, node));
            }
            Dir::Stable => drop(self.stable.insert(name)),
            Dir::Notes => {
                drop(self.notes.insert(name, stored(serde_json::from_slice(&node.data).ok()?, node)))
            }
            Dir::Members => {
                drop(self.members.insert(name, stored(serde_json::from_slice(&node.data).ok()?, node)))
            }
        }
        Some(())
    }

    /// The version of a well-formed node. Nothing writes into a stable mark, so its is 0.
    pub(super) fn version(&self, key: &Key) -> Option<i32> {
        match key.dir {
            Dir::Counter => self.counter.as_ref().map(|node| node.version),
            Dir::Held | Dir::Released => self.record(key).map(|node| node.version),
            Dir::Stable => self.stable.contains(&key.name).then_some(0),
            Dir::Notes => self.notes.get(&key.name).map(|node| node.version),
            Dir::Members => self.members.get(&key.name).map(|node| node.version),
        }
    }

    pub(super) fn record(&self, key: &Key) -> Option<&Stored<Record>> {
        match key.dir {
            Dir::Held => self.held.get(&key.name),
            Dir::Released => self.released.get(&released_id(&key.name)?),
            _ => None,
        }
    }

    /// The names of the known nodes of a kind, malformed ones too.
    pub fn names(&self, dir: Dir) -> Vec<Name> {
        let mut names: Vec<Name> = match dir {
            Dir::Counter => self.counter.iter().map(|_| Key::counter().name).collect(),
            Dir::Held => self.held.keys().cloned().collect(),
            Dir::Released => self.released.keys().map(|id| Key::released(*id).name).collect(),
            Dir::Stable => self.stable.iter().cloned().collect(),
            Dir::Notes => self.notes.keys().cloned().collect(),
            Dir::Members => self.members.keys().cloned().collect(),
        };
        names.extend(self.malformed.keys().filter(|key| key.dir == dir).map(|key| key.name.clone()));
        names
    }

    /// The namespace's paths.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The nodes that must be read again before the ledger can be believed.
    pub fn unconfirmed(&self) -> &[Key] {
        &self.unconfirmed
    }

    /// Whether an id that the ledger lacks was really in no node.
    pub fn is_complete(&self) -> bool {
        self.complete
    }

    /// A number that rises whenever nodes are read, which may show what others wrote.
    pub fn readings(&self) -> u64 {
        self.readings
    }

    /// A number that rises whenever an id changes hands.
    pub fn turnover(&self) -> u64 {
        self.turnover
    }

    /// How many ids were ever handed out, unless the counter is malformed.
    pub fn issued(&self) -> Option<u32> {
        match &self.counter {
            Some(counter) => Some(counter.value),
            None => (!self.malformed.contains_key(&Key::counter())).then_some(0),
        }
    }

    /// The lease of `instance`.
    pub fn holding(&self, instance: &str) -> Option<Holding<'_>> {
        self.held.get_key_value(instance).map(|entry| self.describe(entry))
    }

    /// All leases, by instance.
    pub fn held(&self) -> impl Iterator<Item = Holding<'_>> {
        self.held.iter().map(|entry| self.describe(entry))
    }

    /// The leases whose instance starts with `prefix`.
    pub fn held_under<'a>(&'a self, prefix: &str) -> impl Iterator<Item = Holding<'a>> {
        let from = self.held.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        from.take_while(move |(name, _)| name.starts_with(prefix)).map(|entry| self.describe(entry))
    }

    /// The leases on `id`: one, unless something has gone wrong.
    pub fn holders(&self, id: u32) -> impl Iterator<Item = Holding<'_>> {
        let from = self.by_id.range((id, Name::default())..);
        from.take_while(move |(held, _)| *held == id).filter_map(|(_, name)| self.holding(name))
    }

    fn describe<'a>(&'a self, (instance, held): (&'a Name, &'a Stored<Record>)) -> Holding<'a> {
        Holding {
            instance,
            id: held.value.id,
            stamp: held.value.stamp,
            mtime: held.mtime,
            stable: self.stable.contains(instance),
            note: self.notes.get(instance).map(|note| &note.value),
        }
    }

    /// The released ids.
    pub fn released(&self) -> &BTreeMap<u32, Stored<Record>> {
        &self.released
    }

    /// The notes whose lease is gone.
    pub fn stray_notes(&self) -> impl Iterator<Item = (&Name, &Note)> {
        let stray = self.notes.iter().filter(|(name, _)| !self.has_lease_node(name));
        stray.map(|(name, note)| (name, &note.value))
    }

    /// Whether `instance` has a lease node, even a malformed one.
    pub fn has_lease_node(&self, instance: &Name) -> bool {
        self.held.contains_key(instance) || self.malformed.contains_key(&Dir::Held.key(instance.clone()))
    }

    /// Whether no write for `instance` would land on a malformed node.
    pub fn is_writable(&self, instance: &Name) -> bool {
        [Dir::Held, Dir::Notes].iter().all(|dir| !self.malformed.contains_key(&dir.key(instance.clone())))
    }

    /// The clusters that draw from the pool.
    pub fn members(&self) -> &BTreeMap<Name, Stored<Member>> {
        &self.members
    }

    /// The nodes that cannot be parsed.
    pub fn malformed(&self) -> &BTreeMap<Key, Malformed> {
        &self.malformed
    }
}

fn stored<T>(value: T, node: &Node) -> Stored<T> {
    Stored { value, version: node.version, mtime: node.mtime, mzxid: node.mzxid }
}

/// Only the plain spelling counts: `07` beside `7` would be a second node for one id.
fn released_id(name: &str) -> Option<u32> {
    let plain = name == "0" || !name.starts_with(['0', '+']);
    name.parse().ok().filter(|_| plain)
}
