//! A copy of one pool's znodes, parsed and indexed.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use super::format::{StampedId, leading_id, parse_counter};
use super::holder::{Holder, HolderKind};
use super::instance::{SPARE_PREFIX, cluster_of_spare, is_reservation};
use super::layout::{Dir, Key, Layout, Name};
use super::records::{ClusterRecord, HolderRecord};
use crate::api::IdRange;
use crate::clock::Millis;
use crate::zk::Node;

/// A znode's parsed content.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stored<T> {
    /// The content.
    pub value: T,
    /// The znode's version.
    pub version: i32,
    /// When it was last written.
    pub mtime: Millis,
    /// The transaction that last wrote it, or 0 if that is not known.
    pub mzxid: i64,
}

/// A znode that cannot be parsed. It is never written, and its ids are never handed out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Malformed {
    /// The ids that its name or content suggest.
    pub ids: Vec<u32>,
}

/// One pool's znodes, as last read and since written.
#[derive(Clone, Debug)]
pub struct Ledger {
    layout: Layout,
    counter: Option<Stored<u32>>,
    held: BTreeMap<Name, Stored<StampedId>>,
    released: BTreeMap<u32, Stored<StampedId>>,
    stable: BTreeSet<Name>,
    holder_records: BTreeMap<Name, Stored<HolderRecord>>,
    clusters: BTreeMap<Name, Stored<ClusterRecord>>,
    malformed: BTreeMap<Key, Malformed>,
    held_by_id: BTreeSet<(u32, Name)>,
    released_by_stamp: BTreeSet<(Millis, u32)>,
    /// By id, the stamp of a release that was written after the reuse delay had passed.
    rested: BTreeMap<u32, Millis>,
    complete: bool,
    holder_changes: u64,
}

/// Taking in what was read or written.
impl Ledger {
    /// A ledger that has read nothing yet.
    pub fn new(layout: Layout) -> Self {
        Self {
            layout,
            counter: None,
            held: BTreeMap::new(),
            released: BTreeMap::new(),
            stable: BTreeSet::new(),
            holder_records: BTreeMap::new(),
            clusters: BTreeMap::new(),
            malformed: BTreeMap::new(),
            held_by_id: BTreeSet::new(),
            released_by_stamp: BTreeSet::new(),
            rested: BTreeMap::new(),
            complete: false,
            holder_changes: 0,
        }
    }

    /// Takes in a znode, or its absence.
    pub fn put(&mut self, key: &Key, node: Option<&Node>) {
        let id_before = self.held_id(key);
        if let Some(node) = node
            && let Some(held) = self.held.get_mut(&key.name).filter(|_| key.dir == Dir::Held)
            && let Some(renewed) = StampedId::parse(&node.data).filter(|new| new.id == held.value.id)
        {
            // A renewal, by far the commonest write, changes no index.
            *held = stored(renewed, node);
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
        if id_before != self.held_id(key) {
            self.holder_changes += 1;
        }
    }

    /// Says whether the ledger shows all of the pool's znodes as they were at one moment.
    pub fn set_complete(&mut self, complete: bool) {
        self.complete = complete;
    }

    /// Notes the transaction that wrote a cluster's record, unless it was read since.
    pub fn set_cluster_zxid(&mut self, cluster: &str, zxid: i64) {
        if let Some(record) = self.clusters.get_mut(cluster).filter(|record| record.mzxid == 0) {
            record.mzxid = zxid;
        }
    }

    /// Notes that the reuse delay passed before `release` was written. The znode has no room for that.
    pub fn mark_rested(&mut self, release: StampedId) {
        self.rested.insert(release.id, release.stamp);
    }

    fn held_id(&self, key: &Key) -> Option<u32> {
        self.held.get(&key.name).filter(|_| key.dir == Dir::Held).map(|held| held.value.id)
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
                    self.held_by_id.remove(&(held.value.id, name.clone()));
                }
            }
            Dir::Released => {
                if let Some(released) = released_id(name).and_then(|id| self.released.remove(&id)) {
                    self.released_by_stamp.remove(&(released.value.stamp, released.value.id));
                }
            }
            Dir::Stable => _ = self.stable.remove(name),
            Dir::Holders => _ = self.holder_records.remove(name),
            Dir::Clusters => _ = self.clusters.remove(name),
        }
    }

    /// Returns `None` if the node cannot be parsed.
    fn insert(&mut self, key: &Key, node: &Node) -> Option<()> {
        let name = key.name.clone();
        match key.dir {
            Dir::Counter => self.counter = Some(stored(parse_counter(&node.data)?, node)),
            Dir::Held => {
                let held = StampedId::parse(&node.data)?;
                self.held_by_id.insert((held.id, name.clone()));
                self.held.insert(name, stored(held, node));
            }
            Dir::Released => {
                let released = StampedId::parse(&node.data).filter(|it| Some(it.id) == released_id(&name))?;
                self.released_by_stamp.insert((released.stamp, released.id));
                self.released.insert(released.id, stored(released, node));
            }
            Dir::Stable => _ = self.stable.insert(name),
            Dir::Holders => {
                let record = serde_json::from_slice(&node.data).ok()?;
                self.holder_records.insert(name, stored(record, node));
            }
            Dir::Clusters => {
                let record = serde_json::from_slice(&node.data).ok()?;
                self.clusters.insert(name, stored(record, node));
            }
        }
        Some(())
    }
}

/// Looking up znodes.
impl Ledger {
    /// The pool's paths.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Whether an id that the ledger lacks was really in no znode.
    pub fn is_complete(&self) -> bool {
        self.complete
    }

    /// A number that rises whenever an id changes hands.
    pub fn holder_changes(&self) -> u64 {
        self.holder_changes
    }

    /// The version of a well-formed znode. Nothing writes into a stable mark, so its is 0.
    pub fn version(&self, key: &Key) -> Option<i32> {
        match key.dir {
            Dir::Counter => self.counter.as_ref().map(|node| node.version),
            Dir::Held | Dir::Released => self.stamped_id(key).map(|node| node.version),
            Dir::Stable => self.stable.contains(&key.name).then_some(0),
            Dir::Holders => self.holder_records.get(&key.name).map(|node| node.version),
            Dir::Clusters => self.clusters.get(&key.name).map(|node| node.version),
        }
    }

    /// The content of a held or a released id's znode.
    pub fn stamped_id(&self, key: &Key) -> Option<&Stored<StampedId>> {
        match key.dir {
            Dir::Held => self.held.get(&key.name),
            Dir::Released => self.released.get(&released_id(&key.name)?),
            _ => None,
        }
    }

    /// The names of the known znodes of a kind, malformed ones too.
    pub fn names(&self, dir: Dir) -> Vec<Name> {
        let mut names: Vec<Name> = match dir {
            Dir::Counter => self.counter.iter().map(|_| Key::counter().name).collect(),
            Dir::Held => self.held.keys().cloned().collect(),
            Dir::Released => self.released.keys().map(|id| Key::released(*id).name).collect(),
            Dir::Stable => self.stable.iter().cloned().collect(),
            Dir::Holders => self.holder_records.keys().cloned().collect(),
            Dir::Clusters => self.clusters.keys().cloned().collect(),
        };
        names.extend(self.malformed.keys().filter(|key| key.dir == dir).map(|key| key.name.clone()));
        names
    }

    /// The znodes that cannot be parsed.
    pub fn malformed(&self) -> &BTreeMap<Key, Malformed> {
        &self.malformed
    }

    /// How many ids were ever handed out, unless the counter is malformed.
    pub fn issued(&self) -> Option<u32> {
        match &self.counter {
            Some(counter) => Some(counter.value),
            None if self.malformed.contains_key(&Key::counter()) => None,
            None => Some(0),
        }
    }

    /// The holder of the lease called `instance`.
    pub fn holder(&self, instance: &str) -> Option<Holder<'_>> {
        self.held.get_key_value(instance).map(|(name, held)| self.describe(name, held))
    }

    /// The holders of all leases, by instance.
    pub fn holders(&self) -> impl Iterator<Item = Holder<'_>> {
        self.held.iter().map(|(name, held)| self.describe(name, held))
    }

    /// The holders of the leases whose instance starts with `prefix`.
    pub fn holders_under(&self, prefix: String) -> impl Iterator<Item = Holder<'_>> {
        let from = self.held.range::<str, _>((Bound::Included(prefix.as_str()), Bound::Unbounded));
        let matching = from.take_while(move |(name, _)| name.starts_with(&prefix));
        matching.map(|(name, held)| self.describe(name, held))
    }

    /// The holders of `id`: one at most, unless something has gone wrong.
    pub fn holders_of(&self, id: u32) -> impl Iterator<Item = Holder<'_>> {
        let from = self.held_by_id.range((id, Name::default())..);
        from.take_while(move |(held, _)| *held == id).filter_map(|(_, name)| self.holder(name))
    }

    /// How many leases there are, other than those of any cluster's spare ids.
    pub fn in_use_count(&self) -> usize {
        let from = self.held.range::<str, _>((Bound::Included(SPARE_PREFIX), Bound::Unbounded));
        self.held.len() - from.take_while(|(name, _)| name.starts_with(SPARE_PREFIX)).count()
    }

    /// The id of every lease, in order. An id with two leases comes twice.
    pub fn held_ids(&self) -> impl Iterator<Item = u32> {
        self.held_by_id.iter().map(|(id, _)| *id)
    }

    /// Whether `id` is in more than one znode.
    pub fn is_contested(&self, id: u32) -> bool {
        self.holders_of(id).count() + usize::from(self.released.contains_key(&id)) > 1
    }

    /// The released ids.
    pub fn released(&self) -> &BTreeMap<u32, Stored<StampedId>> {
        &self.released
    }

    /// The ids released at `from` or later, the longest released first.
    pub fn released_since(&self, from: Millis) -> impl Iterator<Item = StampedId> {
        self.released_by_stamp.range((from, 0)..).map(|&(stamp, id)| StampedId { id, stamp })
    }

    /// Whether `release` is one that [`Self::mark_rested`] was told of.
    pub fn is_marked_rested(&self, release: StampedId) -> bool {
        self.rested.get(&release.id) == Some(&release.stamp)
    }

    /// The holder record of `instance`, whether or not that has a lease.
    pub fn holder_record(&self, instance: &str) -> Option<&HolderRecord> {
        self.holder_records.get(instance).map(|record| &record.value)
    }

    /// The holder records whose lease is gone.
    pub fn orphaned_records(&self) -> impl Iterator<Item = (&Name, &HolderRecord)> {
        let orphaned = self.holder_records.iter().filter(|(name, _)| !self.has_lease_node(name));
        orphaned.map(|(name, record)| (name, &record.value))
    }

    /// Whether `instance` has a lease's znode, even a malformed one.
    pub fn has_lease_node(&self, instance: &Name) -> bool {
        self.held.contains_key(instance) || self.is_malformed(Dir::Held, instance)
    }

    /// Whether no write for `instance` would land on a malformed znode.
    pub fn is_writable(&self, instance: &Name) -> bool {
        !self.is_malformed(Dir::Held, instance) && !self.is_malformed(Dir::Holders, instance)
    }

    /// Whether `instance` has no lease and can be given one.
    pub fn is_vacant(&self, instance: &Name) -> bool {
        !self.held.contains_key(instance) && self.is_writable(instance)
    }

    /// The clusters that draw from the pool.
    pub fn clusters(&self) -> &BTreeMap<Name, Stored<ClusterRecord>> {
        &self.clusters
    }

    /// Every range that some cluster reserves.
    pub fn reserved(&self) -> impl Iterator<Item = IdRange> {
        self.clusters.values().flat_map(|cluster| cluster.value.reserved.iter().copied())
    }

    /// Whether any cluster reserves `id`.
    pub fn is_reserved(&self, id: u32) -> bool {
        self.reserved().any(|range| range.ids().contains(&id))
    }

    fn is_malformed(&self, dir: Dir, name: &Name) -> bool {
        !self.malformed.is_empty() && self.malformed.contains_key(&dir.key(name.clone()))
    }

    fn describe<'a>(&'a self, instance: &'a Name, held: &Stored<StampedId>) -> Holder<'a> {
        let kind = match self.holder_record(instance) {
            Some(record @ HolderRecord { process: Some(process), .. }) => {
                HolderKind::Process(record, process)
            }
            Some(record) => HolderKind::Pod(record),
            None if is_reservation(instance) => HolderKind::Reservation,
            None if self.is_malformed(Dir::Holders, instance) => HolderKind::Unknown,
            None => cluster_of_spare(instance)
                .map_or(HolderKind::CosIdClient, |cluster| HolderKind::Spare { cluster }),
        };
        Holder {
            instance,
            id: held.value.id,
            stamp: held.value.stamp,
            mtime: held.mtime,
            stable: self.stable.contains(instance),
            kind,
        }
    }
}

fn stored<T>(value: T, node: &Node) -> Stored<T> {
    Stored { value, version: node.version, mtime: node.mtime, mzxid: node.mzxid }
}

/// Only the plain spelling counts: `07` beside `7` would be a second znode for one id.
fn released_id(name: &str) -> Option<u32> {
    let plain = name == "0" || !name.starts_with(['0', '+']);
    name.parse().ok().filter(|_| plain)
}
