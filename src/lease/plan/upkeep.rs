//! Putting records right, reserving ids, and keeping the list of clusters.

use super::draft::Draft;
use crate::lease::{Dir, Instance, Key, Lease, Member, Name, Note, Record};

fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}

impl Draft<'_> {
    pub(super) fn restore(
        &mut self,
        instance: &Instance,
        id: u32,
        note: &Note,
        displace: &[Lease],
        beside: &[Name],
    ) -> Option<Lease> {
        require(self.ledger.complete && self.ledger.issued().is_some())?;
        self.writable(instance)?;
        require(self.ledger.holding(&instance.name).is_none_or(|own| own.id == id))?;
        require(displace.iter().all(|lease| self.current(lease).is_some()))?;
        let expected = |name: &Name| {
            *name == instance.name
                || beside.contains(name)
                || displace.iter().any(|lease| lease.instance.name == *name)
        };
        require(self.ledger.holders(id).all(|holder| expected(holder.instance)))?;

        let record = self.next_record(id);
        for lease in displace {
            self.erase(&lease.instance.name);
        }
        self.delete(Key::released(id));
        self.raise_counter(id.saturating_add(1));
        Some(self.hold(instance, record, Some(note)))
    }

    pub(super) fn reserve(&mut self, id: u32) -> Option<Lease> {
        let (issued, placeholder) = (self.ledger.issued()?, Instance::placeholder(id));
        require(self.ledger.complete && self.ledger.holders(id).next().is_none())?;
        self.vacant(&placeholder)?;

        let record = self.next_record(id);
        self.delete(Key::released(id));
        self.raise_counter(issued + u32::from(id == issued));
        Some(self.hold(&placeholder, record, None))
    }

    /// A record for `id` that is later than all it has.
    fn next_record(&self, id: u32) -> Record {
        let released = self.ledger.released.get(&id).map(|node| node.value.stamp);
        let latest = self.ledger.holders(id).map(|holder| holder.stamp).chain(released).max();
        latest.map_or(Record { id, stamp: self.now }, |stamp| Record { id, stamp }.raised(self.now))
    }

    pub(super) fn skip(&mut self, id: u32) -> Option<()> {
        require(self.ledger.issued() == Some(id))?;
        self.raise_counter(id + 1);
        self.stock(id);
        Some(())
    }

    pub(super) fn recover(&mut self, id: u32) -> Option<()> {
        require(self.ledger.can_recover() && id < self.ledger.issued()? && self.ledger.is_unused(id))?;
        self.raise_counter(0);
        self.stock(id);
        Some(())
    }

    /// Releases an id that has had no recent holder, so it need not rest.
    fn stock(&mut self, id: u32) {
        self.ledger.rested.insert(id, self.now);
        self.shelve(Record { id, stamp: self.now });
    }

    pub(super) fn tidy(&mut self, instance: &Name) -> Option<()> {
        require(!self.ledger.has_lease_node(instance))?;
        self.check_absent(Dir::Held.key(instance.clone()));
        self.erase(instance);
        Some(())
    }

    pub(super) fn enrol(&mut self, cluster: &Name, member: &Member, issued: u32) -> Option<()> {
        let key = Dir::Members.key(cluster.clone());
        require(!self.ledger.malformed.contains_key(&key))?;
        if issued > self.ledger.issued()? {
            self.raise_counter(issued);
        }
        self.write_json(key, member);
        Some(())
    }

    pub(super) fn dismiss(&mut self, cluster: &Name) -> Option<()> {
        require(self.ledger.members.contains_key(cluster))?;
        self.delete(Dir::Members.key(cluster.clone()));
        Some(())
    }
}
