//! The pool's own chores: reserved ids, and ids that are in no node.

use std::ops::Range;

use super::facts::Facts;
use super::verdict::{Change, Happening};
use crate::lease::{Holding, Millis, Request};

/// CosId hands out whatever the counter says, so the counter is moved past a reserved id that is
/// this near. Moving it from afar would cost a node for every id in between.
const REACH: u32 = 4096;
/// Lost ids are released only until this many are in stock, so a wide pool costs what it uses.
const STOCK: usize = 1024;

/// Puts placeholders on the reserved ids, and takes them off those that nobody reserves any more.
pub(super) fn reservations(facts: &Facts) -> Vec<Change> {
    let ledger = facts.ledger;
    let Some(mut next) = ledger.issued() else { return Vec::new() };
    let release =
        |lease: Holding| Request::Release { lease: lease.lease(), watermark: facts.now, keep: false };
    let mut changes: Vec<Change> = Vec::new();
    for id in facts.rules.reserved.iter().flat_map(|(from, to)| *from..=*to) {
        if id > next && id - next <= REACH {
            changes.extend((next..id).map(|id| Request::Skip { id }.into()));
            next = id;
        }
        match ledger.holders(id).next() {
            None => changes.push(Change::of_pool(Request::Reserve { id }, Happening::Reserved)),
            Some(_) if id == next => changes.push(Request::Skip { id }.into()),
            Some(lease) if lease.has_lapsed(facts.rules.cutoff(facts.now)) => {
                changes.push(Change::of_pool(release(lease), Happening::Reserved));
            }
            Some(_) => {}
        }
        next += u32::from(id == next);
    }
    for lease in ledger.held().filter(|lease| lease.is_placeholder() && lease.stamp < facts.now) {
        if !ledger.is_reserved(lease.id) && ledger.distrusted_until().is_none() {
            changes.push(Change::of_pool(release(lease), Happening::Released));
        } else if facts.renewing && lease.stamp < facts.now - facts.rules.renew_every() / 2 {
            // CosId before 3.3 ignores the stable mark when the pool is full.
            changes.push(Request::Renew { lease: lease.lease(), note: None }.into());
        }
    }
    changes
}

/// Deletes this cluster's notes whose lease somebody else deleted.
pub(super) fn leftovers(facts: &Facts) -> impl Iterator<Item = Change> {
    let own = facts.ledger.stray_notes().filter(|(_, note)| *note.cluster == **facts.cluster);
    own.map(|(instance, _)| Request::Tidy { instance: instance.clone() }.into())
}

/// The ids that are in no node, and since when. A CosId client that dies between its two writes
/// leaves one; a live one is between them for a moment only.
#[derive(Debug, Default)]
pub(super) struct Missing(Vec<(Range<u32>, Millis)>);

impl Missing {
    /// Looks at a complete ledger, and releases the ids that have stayed missing long enough.
    pub fn review(&mut self, facts: &Facts, wanted: usize) -> Vec<Change> {
        let (ledger, rules) = (facts.ledger, facts.rules);
        self.update(&ledger.missing(rules.max()), facts.now);
        if !ledger.can_recover() {
            return Vec::new();
        }
        let overdue = self.0.iter().filter(|(_, since)| *since <= rules.cutoff(facts.now).stamped);
        let ids = overdue.flat_map(|(ids, _)| ids.clone()).filter(|id| ledger.is_unused(*id));
        let in_stock = ledger.released().range(..=rules.max()).count();
        let recover = |id| Change::of_pool(Request::Recover { id }, Happening::Found { id });
        ids.take((STOCK + wanted).saturating_sub(in_stock)).map(recover).collect()
    }

    fn update(&mut self, gaps: &[Range<u32>], now: Millis) {
        let known = std::mem::take(&mut self.0);
        for gap in gaps {
            let mut from = gap.start;
            let overlapping = known[known.partition_point(|(ids, _)| ids.end <= gap.start)..].iter();
            for (ids, since) in overlapping.take_while(|(ids, _)| ids.start < gap.end) {
                let common = ids.start.max(gap.start)..ids.end.min(gap.end);
                self.0.extend([(from..common.start, now), (common.clone(), *since)]);
                from = common.end;
            }
            self.0.push((from..gap.end, now));
        }
        self.0.retain(|(ids, _)| !ids.is_empty());
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn each_id_is_missing_since_it_was_last_found() {
        let mut random = fastrand::Rng::with_seed(7);
        let (mut missing, mut model) = (Missing::default(), BTreeMap::new());
        for now in 0..2000 {
            let ids: Vec<u32> = (0..24).filter(|_| random.u8(..8) > 0).collect();
            let gaps: Vec<_> =
                ids.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..run[0] + run.len() as u32).collect();
            missing.update(&gaps, now);
            model = ids.iter().map(|id| (*id, model.get(id).copied().unwrap_or(now))).collect();
            let tracked = missing.0.iter().flat_map(|(ids, since)| ids.clone().map(|id| (id, *since)));
            assert_eq!(tracked.collect::<BTreeMap<_, _>>(), model);
        }
    }
}
