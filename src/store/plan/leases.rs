//! CosId's six operations (four ways to claim, renew and release), and the transfer. Pods and `exec` share them.

use super::{Planner, require};
use crate::lease::{Dir, HolderRecord, Instance, Key, Lease, Name, StampedId};
use crate::model::allocation::{self, Source};
use crate::model::release::Proof;
use crate::model::request::Claim;

impl Planner<'_> {
    pub(super) fn claim(&mut self, claim: &Claim) -> Option<Vec<Lease>> {
        let mut wanted = 0;
        for instance in &claim.instances {
            require(self.ledger.is_writable(instance.name()))?;
            match self.held(instance.name()) {
                // A second id would overwrite the first, which would then be in no znode.
                Some(_) => require(claim.sources.own)?,
                None => wanted += 1,
            }
        }
        let is_anothers = |source: &Source| match source {
            Source::Expired(name) => claim.instances.iter().all(|instance| instance.name() != name),
            _ => true,
        };
        let candidates = allocation::candidates(self.ledger, claim.sources, claim.max);
        let found: Vec<Source> = candidates.filter(is_anothers).take(wanted).collect();
        require(found.len() == wanted)?;

        let mut found = found.into_iter();
        let mut leases = Vec::new();
        for instance in &claim.instances {
            let held = match self.claim_self(instance) {
                Some(own) => own,
                None => match found.next()? {
                    Source::Released(id) => self.claim_released(id)?,
                    Source::New(id) => self.claim_new(id),
                    Source::Expired(holder) => self.claim_expired(holder)?,
                },
            };
            leases.push(self.write_lease(instance, held, claim.record.as_ref()));
        }
        Some(leases)
    }

    fn claim_self(&self, instance: &Instance) -> Option<StampedId> {
        Some(self.held(instance.name())?.raised(self.now))
    }

    fn claim_released(&mut self, id: u32) -> Option<StampedId> {
        self.take(Key::released(id))
    }

    fn claim_new(&mut self, id: u32) -> StampedId {
        self.raise_counter(id + 1);
        StampedId { id, stamp: self.now }
    }

    fn claim_expired(&mut self, holder: Name) -> Option<StampedId> {
        self.transaction.needs_refresh = true;
        self.check_absent(Dir::Stable.key(holder.clone()));
        self.take(Dir::Held.key(holder))
    }

    /// Deletes the znode that has an id, and returns the content of its next one.
    fn take(&mut self, key: Key) -> Option<StampedId> {
        let taken = self.ledger.stamped_id(&key)?.value.raised(self.now);
        self.delete(key);
        Some(taken)
    }

    pub(super) fn renew(&mut self, lease: &Lease, record: Option<&HolderRecord>) -> Option<Lease> {
        let held = self.current(lease)?.raised(self.now.max(lease.watermark));
        require(self.ledger.is_writable(lease.instance.name()))?;
        let renewed = self.write_lease(&lease.instance, held, record);
        Some(Lease { watermark: lease.watermark, ..renewed })
    }

    pub(super) fn release(&mut self, proof: &Proof) -> Option<Lease> {
        let lease = proof.lease();
        let released = self.current(lease)?.raised(proof.unused_after());
        if proof.has_rested() {
            self.ledger.mark_rested(released);
        }
        self.delete_lease(lease.instance.name());
        self.put_back(released);
        Some(Lease { stamp: released.stamp, ..lease.clone() })
    }

    pub(super) fn transfer(&mut self, proof: &Proof, to: &Instance, record: &HolderRecord) -> Option<Lease> {
        let held = self.current(proof.lease())?.raised(self.now);
        require(self.ledger.is_vacant(to.name()))?;
        self.delete_lease(proof.lease().instance.name());
        Some(self.write_lease(to, held, Some(record)))
    }

    /// Puts an id that has lost its znode among the released or the reserved ones, unless it has another.
    pub(super) fn put_back(&mut self, released: StampedId) {
        let id = released.id;
        let has_a_znode = self.ledger.holders_of(id).next().is_some()
            || self.ledger.released().contains_key(&id)
            || self.ledger.malformed().contains_key(&Key::released(id));
        if has_a_znode {
            return;
        }
        if self.ledger.is_reserved(id) {
            let reservation = Instance::reservation(id);
            if self.ledger.is_vacant(reservation.name()) {
                self.write_lease(&reservation, released, None);
            }
        } else if self.ledger.issued().is_none_or(|issued| id < issued) {
            // An id that the counter has yet to reach needs no znode: it is simply new again.
            self.write(Key::released(id), released.encode());
        }
    }
}
