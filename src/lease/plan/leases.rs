//! Claiming, renewing and releasing.

use super::draft::Draft;
use crate::lease::{Claim, Dir, Instance, Key, Lease, Millis, Note, Record, Source};

impl Draft<'_> {
    pub(super) fn claim(&mut self, claim: &Claim) -> Option<Vec<Lease>> {
        let mut wanted = 0;
        for instance in &claim.instances {
            self.writable(instance)?;
            match self.ledger.held.contains_key(&instance.name) {
                // A second id would overwrite the first, which would then be in no node.
                true if !claim.sources.own => return None,
                true => {}
                false => wanted += 1,
            }
        }
        let others = |source: &Source| match source {
            Source::Expired(name) => claim.instances.iter().all(|instance| instance.name != *name),
            _ => true,
        };
        let found: Vec<Source> =
            self.ledger.supply(claim.sources, claim.max).filter(others).take(wanted).collect();
        if found.len() < wanted {
            return None;
        }
        let mut found = found.into_iter();
        let take = |instance: &Instance| {
            let record = match self.ledger.held.get(&instance.name) {
                Some(own) => own.value.raised(self.now),
                None => self.take(found.next()?)?,
            };
            Some(self.hold(instance, record, claim.note.as_ref()))
        };
        claim.instances.iter().map(take).collect()
    }

    /// Takes an id from where it is, and returns its next record.
    fn take(&mut self, source: Source) -> Option<Record> {
        let key = match source {
            Source::New(id) => {
                self.raise_counter(id + 1);
                return Some(Record { id, stamp: self.now });
            }
            Source::Released(id) => Key::released(id),
            Source::Expired(name) => {
                self.transaction.needs_refresh = true;
                self.check_absent(Dir::Stable.key(name.clone()));
                Dir::Held.key(name)
            }
        };
        let record = self.ledger.record(&key)?.value.raised(self.now);
        self.delete(key);
        Some(record)
    }

    pub(super) fn renew(&mut self, lease: &Lease, note: Option<&Note>) -> Option<Lease> {
        let record = self.current(lease)?.raised(self.now.max(lease.watermark));
        self.writable(&lease.instance)?;
        let renewed = self.hold(&lease.instance, record, note);
        Some(Lease { watermark: lease.watermark, ..renewed })
    }

    pub(super) fn release(&mut self, lease: &Lease, watermark: Millis, keep: bool) -> Option<Lease> {
        let record = self.current(lease)?.raised(watermark.max(lease.watermark));
        let name = &lease.instance.name;
        if keep {
            self.write(Dir::Held.key(name.clone()), record.encode());
        } else {
            // An operator has waited for its pod's end before it releases.
            if self.ledger.notes.contains_key(name) {
                self.ledger.rested.insert(record.id, record.stamp);
            }
            self.erase(name);
            self.shelve(record);
        }
        Some(Lease { stamp: record.stamp, ..lease.clone() })
    }

    /// Puts an id that has lost its node where it belongs, unless it has another.
    pub(super) fn shelve(&mut self, record: Record) {
        let (key, placeholder) = (Key::released(record.id), Instance::placeholder(record.id));
        let has_a_node = self.ledger.holders(record.id).next().is_some()
            || self.ledger.released.contains_key(&record.id)
            || self.ledger.malformed.contains_key(&key);
        // A reserved id that the counter has yet to reach is simply new again.
        let ahead = self.ledger.issued().is_some_and(|issued| record.id >= issued);
        if has_a_node || (ahead && !self.ledger.is_reserved(record.id)) {
            return;
        }
        if !self.ledger.is_reserved(record.id) {
            self.write(key, record.encode());
        } else if self.vacant(&placeholder).is_some() {
            self.hold(&placeholder, record, None);
        }
    }

    pub(super) fn transfer(&mut self, lease: &Lease, to: &Instance, note: &Note) -> Option<Lease> {
        let record = self.current(lease)?.raised(self.now);
        self.vacant(to)?;
        self.erase(&lease.instance.name);
        Some(self.hold(to, record, Some(note)))
    }

    /// `Some` if `instance` holds nothing and can be written.
    pub(super) fn vacant(&self, instance: &Instance) -> Option<()> {
        self.writable(instance).filter(|()| !self.ledger.held.contains_key(&instance.name))
    }
}
