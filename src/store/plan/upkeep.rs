//! Putting records right, reserving ids, and keeping the list of clusters.

use super::{Planner, require};
use crate::lease::{ClusterRecord, Dir, Instance, Key, Lease, Name, StampedId};
use crate::model::allocation;
use crate::model::request::Restore;

/// More ids than a cluster hands out between two witnesses.
const LONGEST_COUNTER_JUMP: u32 = 65_536;

impl Planner<'_> {
    pub(super) fn restore(&mut self, restore: &Restore) -> Option<Lease> {
        let Restore { instance, id, record, displace, beside } = restore;
        require(self.ledger.is_complete() && self.ledger.issued().is_some())?;
        require(self.ledger.is_writable(instance.name()))?;
        require(self.held(instance.name()).is_none_or(|own| own.id == *id))?;
        require(displace.iter().all(|lease| self.current(lease).is_some()))?;
        let is_expected = |name: &Name| {
            name == instance.name()
                || beside.contains(name)
                || displace.iter().any(|lease| lease.instance.name() == name)
        };
        require(self.ledger.holders_of(*id).all(|holder| is_expected(holder.instance)))?;

        let held = self.next_stamp(*id);
        for lease in displace {
            self.delete_lease(lease.instance.name());
        }
        self.delete(Key::released(*id));
        // The counter never goes back, so an id that cannot have come from it must not move it.
        let is_plausible = id.saturating_sub(self.ledger.issued()?) <= LONGEST_COUNTER_JUMP;
        self.raise_counter(if is_plausible { id.saturating_add(1) } else { 0 });
        Some(self.write_lease(instance, held, record.as_ref()))
    }

    pub(super) fn reserve(&mut self, id: u32) -> Option<Lease> {
        let issued = self.ledger.issued()?;
        let reservation = Instance::reservation(id);
        require(self.ledger.is_complete() && self.ledger.holders_of(id).next().is_none())?;
        require(self.ledger.is_vacant(reservation.name()))?;

        let held = self.next_stamp(id);
        self.delete(Key::released(id));
        self.raise_counter(if id == issued { id + 1 } else { issued });
        Some(self.write_lease(&reservation, held, None))
    }

    /// `id` with a stamp that is later than all it has.
    fn next_stamp(&self, id: u32) -> StampedId {
        let released = self.ledger.released().get(&id).map(|node| node.value.stamp);
        match self.ledger.holders_of(id).map(|holder| holder.stamp).chain(released).max() {
            Some(stamp) => StampedId { id, stamp }.raised(self.now),
            None => StampedId { id, stamp: self.now },
        }
    }

    pub(super) fn skip(&mut self, id: u32) -> Option<()> {
        require(self.ledger.issued() == Some(id))?;
        self.raise_counter(id + 1);
        self.put_back_unused(id);
        Some(())
    }

    pub(super) fn recover(&mut self, id: u32) -> Option<()> {
        require(allocation::may_recover_missing(self.ledger))?;
        require(id < self.ledger.issued()? && allocation::is_unused(self.ledger, id))?;
        self.raise_counter(0);
        self.put_back_unused(id);
        Some(())
    }

    /// Releases an id that has had no recent holder, so it need not rest.
    fn put_back_unused(&mut self, id: u32) {
        let released = StampedId { id, stamp: self.now };
        self.ledger.mark_rested(released);
        self.put_back(released);
    }

    pub(super) fn delete_orphan(&mut self, instance: &Name) -> Option<()> {
        require(!self.ledger.has_lease_node(instance))?;
        self.check_absent(Dir::Held.key(instance.clone()));
        self.delete_lease(instance);
        Some(())
    }

    pub(super) fn register(&mut self, cluster: &Name, record: &ClusterRecord, issued: u32) -> Option<()> {
        let key = Dir::Clusters.key(cluster.clone());
        require(!self.ledger.malformed().contains_key(&key))?;
        if issued > self.ledger.issued()? {
            self.raise_counter(issued);
        }
        self.write_json(key, record);
        Some(())
    }

    pub(super) fn unregister(&mut self, cluster: &Name) -> Option<()> {
        require(self.ledger.clusters().contains_key(cluster))?;
        self.delete(Dir::Clusters.key(cluster.clone()));
        Some(())
    }
}
