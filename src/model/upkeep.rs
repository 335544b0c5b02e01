//! A pool's housekeeping: reserved ids, orphaned records, and ids that are in no znode.

use std::ops::Range;

use super::allocation::{self, Cutoff};
use super::observations::Observations;
use super::pool_state::PoolState;
use super::release::may_release;
use super::request::Request;
use super::write::{Event, Write};
use crate::clock::Millis;
use crate::lease::HolderKind;

/// CosId hands out whatever the counter says, so the counter is moved past a reserved id that is
/// this near. Moving it from afar would cost a znode for every id in between.
const MAX_SKIP: u32 = 4096;
/// Missing ids are released only until this many are, so that a wide pool costs what it uses.
const ENOUGH_RELEASED: usize = 1024;

/// Puts a reservation on each reserved id that has no other holder.
pub fn add_reservations(pool: &PoolState, seen: &Observations) -> Vec<Write> {
    let Some(mut next) = seen.ledger.issued() else { return Vec::new() };
    let mut writes = Vec::new();
    for id in seen.config.reserved.iter().flat_map(|range| range.ids()) {
        if id > next && id - next <= MAX_SKIP {
            writes.extend((next..id).map(|id| Write::quiet(Request::Skip { id })));
            next = id;
        }
        match seen.ledger.holders_of(id).next() {
            None => writes.push(Write::for_pool(Request::Reserve { id }, Event::Reserved)),
            Some(_) if id == next => writes.push(Write::quiet(Request::Skip { id })),
            Some(holder) if holder.kind == HolderKind::CosIdClient => {
                // A reserved id that is released goes to its reservation.
                let proof = may_release(&holder, pool, seen).ok();
                writes.extend(proof.map(|proof| Write::for_pool(Request::Release(proof), Event::Reserved)));
            }
            Some(_) => {}
        }
        if id == next {
            next += 1;
        }
    }
    writes
}

/// Releases the reservations that no cluster wants any more, and renews the others.
pub fn maintain_reservations(pool: &PoolState, seen: &Observations, renewal_due: bool) -> Vec<Write> {
    let renewed_lately = seen.now - seen.config.renew_interval() / 2;
    let mut writes = Vec::new();
    for holder in seen.ledger.holders().filter(|holder| holder.kind == HolderKind::Reservation) {
        if let Ok(proof) = may_release(&holder, pool, seen) {
            writes.push(Write::for_pool(Request::Release(proof), Event::Released));
        } else if renewal_due && holder.stamp < renewed_lately {
            // CosId before 3.3 ignores the stable mark when the pool is full.
            writes.push(Write::quiet(Request::Renew { lease: holder.lease(), record: None }));
        }
    }
    writes
}

/// Releases the ids of commands that have stopped by themselves, under `machineid exec --expire`.
pub fn release_expired_processes(pool: &PoolState, seen: &Observations) -> Vec<Write> {
    let processes = seen.ledger.holders().filter(|holder| holder.process().is_some());
    let proofs = processes.filter_map(|holder| may_release(&holder, pool, seen).ok());
    proofs.map(|proof| Write::for_pool(Request::Release(proof), Event::Released)).collect()
}

/// Deletes this cluster's and processes' holder records whose lease somebody else deleted.
pub fn delete_orphans(seen: &Observations) -> Vec<Write> {
    let own = seen
        .ledger
        .orphaned_records()
        .filter(|(_, record)| *record.cluster == **seen.cluster || record.process.is_some());
    own.map(|(instance, _)| Write::quiet(Request::DeleteOrphan { instance: instance.clone() })).collect()
}

/// The ids that are in no znode, and since when. A CosId client that dies between its two writes
/// leaves one; a live one is between them for a moment only.
#[derive(Debug, Default)]
pub struct MissingIds {
    gaps: Vec<Gap>,
}

#[derive(Debug)]
struct Gap {
    ids: Range<u32>,
    since: Millis,
}

impl MissingIds {
    /// Takes in the ids that a complete ledger lacks at `now`.
    pub fn update(&mut self, missing: &[Range<u32>], now: Millis) {
        let known = std::mem::take(&mut self.gaps);
        for ids in missing {
            let mut from = ids.start;
            let not_before = &known[known.partition_point(|gap| gap.ids.end <= ids.start)..];
            for gap in not_before.iter().take_while(|gap| gap.ids.start < ids.end) {
                let common = gap.ids.start.max(ids.start)..gap.ids.end.min(ids.end);
                self.gaps.push(Gap { ids: from..common.start, since: now });
                from = common.end;
                self.gaps.push(Gap { ids: common, since: gap.since });
            }
            self.gaps.push(Gap { ids: from..ids.end, since: now });
        }
        self.gaps.retain(|gap| !gap.ids.is_empty());
    }

    /// Releases ids that have stayed missing for as long as a CosId lease lasts. Pods wait for `wanted`.
    pub fn recover(&self, seen: &Observations, wanted: usize) -> Vec<Write> {
        if !allocation::may_recover_missing(seen.ledger) {
            return Vec::new();
        }
        let cutoff = Cutoff::of(seen.config, seen.now).stamped;
        let overdue = self.gaps.iter().filter(|gap| gap.since <= cutoff).flat_map(|gap| gap.ids.clone());
        let released = seen.ledger.released().range(..=seen.config.max_id()).count();
        overdue
            .filter(|id| allocation::is_unused(seen.ledger, *id))
            .take((ENOUGH_RELEASED + wanted).saturating_sub(released))
            .map(|id| Write::for_pool(Request::Recover { id }, Event::Found { id }))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn each_id_is_missing_since_it_was_last_found() {
        let mut random = fastrand::Rng::with_seed(7);
        let (mut missing, mut model) = (MissingIds::default(), BTreeMap::new());
        for now in 0..2000 {
            let ids: Vec<u32> = (0..24).filter(|_| random.u8(..8) > 0).collect();
            let gaps: Vec<_> =
                ids.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..run[0] + run.len() as u32).collect();
            missing.update(&gaps, now);
            model = ids.iter().map(|id| (*id, model.get(id).copied().unwrap_or(now))).collect();
            let tracked = missing.gaps.iter().flat_map(|gap| gap.ids.clone().map(|id| (id, gap.since)));
            assert_eq!(tracked.collect::<BTreeMap<_, _>>(), model);
        }
    }
}
