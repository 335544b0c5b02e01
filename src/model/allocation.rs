//! Which ids are free, and in which order they are handed out.

use std::collections::BTreeSet;
use std::ops::{Range, RangeInclusive};

use super::config::{PoolConfig, join_ranges};
use crate::clock::Millis;
use crate::lease::{Dir, Holder, HolderKind, Ledger, Name};

/// A stamp further ahead than this is no matter of clock skew, but of a broken clock.
pub const FAR_AHEAD: Millis = 2 * 60 * 60 * 1000;

const ANY_TIME: RangeInclusive<Millis> = Millis::MIN..=Millis::MAX;
/// An id that has rested this long is safe on a node whose clock is far behind, too.
const LONG_REST: Millis = 10 * 60 * 1000;

/// Where a claim may find an id. It tries them in this order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sources {
    /// The instance's own lease.
    pub own: bool,
    /// Ids released at or before this moment, and those that had rested when they were released.
    pub released_before: Option<Millis>,
    /// Ids never handed out.
    pub new: bool,
    /// Ids released after this moment come after the new ones, not before.
    pub recent_after: Option<Millis>,
    /// Leases that are not stable and have expired.
    pub expired: Option<Cutoff>,
}

impl Sources {
    /// Where an id of the pool may come from at `now`.
    pub fn of(config: &PoolConfig, now: Millis) -> Self {
        Self {
            own: true,
            released_before: Some(now - config.reuse_delay),
            new: true,
            recent_after: Some(now - LONG_REST),
            // A CosId client whose guarder is off never renews, and never stops.
            expired: config.reclaim_expired.then(|| Cutoff::of(config, now)),
        }
    }
}

/// When a CosId client's lease counts as expired.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cutoff {
    /// Its stamp is at or before this moment.
    pub stamped: Millis,
    /// The server last wrote it at or before this moment.
    pub written: Millis,
}

impl Cutoff {
    /// A client may use its id until `expireAfter` past its last write, and `reuseDelay` comes on top.
    pub fn of(config: &PoolConfig, now: Millis) -> Self {
        let moment = now - config.expire_after - config.reuse_delay;
        Self { stamped: moment, written: moment }
    }

    /// Whether `holder` is a CosId client that has not renewed since. No clock ends any other lease.
    pub fn has_passed(self, holder: &Holder) -> bool {
        holder.kind == HolderKind::CosIdClient && holder.stamp <= self.stamped && holder.mtime <= self.written
    }
}

/// An id that a claim can take.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// A released id.
    Released(u32),
    /// An id never handed out.
    New(u32),
    /// The expired lease of an instance.
    Expired(Name),
}

/// The ids up to `max` that `sources` allow, in the order in which claims take them.
pub fn candidates(ledger: &Ledger, sources: Sources, max: u32) -> impl Iterator<Item = Source> {
    let released = move |stamps: RangeInclusive<Millis>| {
        let rested = move |before| {
            free_released(ledger, stamps.clone(), max).filter(move |id| has_rested(ledger, *id, before))
        };
        sources.released_before.into_iter().flat_map(rested).map(Source::Released)
    };
    let long_rested = released(Millis::MIN..=sources.recent_after.unwrap_or(Millis::MAX));
    let recent = sources.recent_after.into_iter().flat_map(move |after| released(after + 1..=Millis::MAX));
    let next = ledger.issued().filter(|_| sources.new);
    let new = next.into_iter().flat_map(move |next| next..=max).filter(|id| is_unused(ledger, *id));
    let expired = sources.expired.into_iter().flat_map(move |cutoff| expired(ledger, sources, cutoff, max));
    long_rested.chain(new.map(Source::New)).chain(recent).chain(expired)
}

fn expired(ledger: &Ledger, sources: Sources, cutoff: Cutoff, max: u32) -> impl Iterator<Item = Source> {
    // An id that only has to rest is better than one whose holder might wake up.
    let one_is_resting = sources.released_before.is_some_and(|before| {
        let soon = before.saturating_add(FAR_AHEAD);
        free_released(ledger, ANY_TIME, max)
            .any(|id| !has_rested(ledger, id, before) && has_rested(ledger, id, soon))
    });
    let allowed = distrusted_until(ledger).is_none() && !one_is_resting;
    let ids = ledger.held_ids().take_while(move |id| allowed && *id <= max);
    ids.filter(|id| !ledger.is_contested(*id) && !is_withheld(ledger, *id))
        .flat_map(|id| ledger.holders_of(id))
        .filter(move |holder| !holder.stable && cutoff.has_passed(holder))
        .map(|holder| Source::Expired(holder.instance.clone()))
}

/// How many ids up to `max` are released or were never handed out, and may be claimed.
pub fn available(ledger: &Ledger, max: u32) -> u64 {
    let released = free_released(ledger, ANY_TIME, max).count() as u64;
    let Some(next) = ledger.issued().filter(|next| *next <= max) else { return released };
    let in_malformed = ledger.malformed().values().flat_map(|node| node.ids.iter().copied());
    let in_a_znode = ledger.held_ids().chain(ledger.released().keys().copied()).chain(in_malformed);
    let taken: BTreeSet<u32> = in_a_znode.filter(|id| (next..=max).contains(id)).collect();
    released + u64::from(max - next) + 1 - taken.len() as u64
}

/// How many ids up to `max` no cluster reserves.
pub fn unreserved(ledger: &Ledger, max: u32) -> u64 {
    let ranges = join_ranges(ledger.reserved().filter(|range| range.from <= range.to.min(max)).collect());
    let reserved: u64 = ranges.iter().map(|range| u64::from(range.to.min(max) - range.from) + 1).sum();
    u64::from(max) + 1 - reserved
}

/// The ids up to `max` that were handed out and are in no znode.
pub fn missing(ledger: &Ledger, max: u32) -> Vec<Range<u32>> {
    let end = ledger.issued().unwrap_or(0).min(max.saturating_add(1));
    let mut in_a_znode: Vec<u32> = ledger.held_ids().chain(ledger.released().keys().copied()).collect();
    in_a_znode.sort();
    let mut gaps = Vec::new();
    let mut next = 0;
    for id in in_a_znode.into_iter().take_while(|id| *id < end).chain([end]) {
        if next < id {
            gaps.push(next..id);
        }
        next = id + 1;
    }
    gaps
}

/// While a cluster recovers from lost history, the moment up to which no release is believed.
/// A cluster whose record is malformed may be recovering.
pub fn distrusted_until(ledger: &Ledger) -> Option<Millis> {
    if ledger.malformed().keys().any(|key| key.dir == Dir::Clusters) {
        return Some(Millis::MAX);
    }
    let recoveries = ledger.clusters().values().filter_map(|cluster| cluster.value.recovery);
    recoveries.map(|recovery| recovery.distrusts_until).max()
}

/// Whether an id that is in no znode can have no holder on record. A malformed lease could be any id's.
pub fn may_recover_missing(ledger: &Ledger) -> bool {
    let hides_an_id = ledger.malformed().keys().any(|key| key.dir == Dir::Held);
    ledger.is_complete() && !hides_an_id && distrusted_until(ledger).is_none()
}

/// Whether `id` is in no znode, and nothing else keeps it out of use.
pub fn is_unused(ledger: &Ledger, id: u32) -> bool {
    ledger.holders_of(id).next().is_none() && !ledger.released().contains_key(&id) && !is_withheld(ledger, id)
}

fn is_withheld(ledger: &Ledger, id: u32) -> bool {
    ledger.is_reserved(id) || ledger.malformed().values().any(|node| node.ids.contains(&id))
}

fn free_released(ledger: &Ledger, stamps: RangeInclusive<Millis>, max: u32) -> impl Iterator<Item = u32> {
    let trusted_from = distrusted_until(ledger).map_or(Millis::MIN, |until| until.saturating_add(1));
    ledger
        .released_since(trusted_from.max(*stamps.start()))
        .take_while(move |released| released.stamp <= *stamps.end())
        .map(|released| released.id)
        .filter(move |id| *id <= max && ledger.holders_of(*id).next().is_none() && !is_withheld(ledger, *id))
}

fn has_rested(ledger: &Ledger, id: u32, before: Millis) -> bool {
    let Some(node) = ledger.released().get(&id) else { return false };
    ledger.is_marked_rested(node.value) || node.value.stamp.max(node.mtime) <= before
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lease::Key;
    use crate::model::fixture::*;

    #[test]
    fn long_rested_ids_come_first_then_new_ones_then_the_longest_rested() {
        let mut snapshot = pool().znode(Key::counter(), [0, 0, 0, 5], 0).lease("lapsed", 4, LONG_AGO);
        for (id, rest) in [(0, REUSE_DELAY), (1, LONG_REST - 1), (2, LONG_REST), (3, LONG_REST + 1)] {
            snapshot = snapshot.znode(Key::released(id), format!("{id}|{}", NOW - rest), NOW - rest);
        }
        let order = |config: &PoolConfig| {
            candidates(&snapshot.ledger, Sources::of(config, NOW), 5).collect::<Vec<_>>()
        };
        let mut expected = vec![
            Source::Released(3),
            Source::Released(2),
            Source::New(5),
            Source::Released(1),
            Source::Released(0),
        ];
        assert_eq!(order(&snapshot.config), expected);
        expected.push(Source::Expired("lapsed".into()));
        assert_eq!(order(&PoolConfig { reclaim_expired: true, ..snapshot.config.clone() }), expected);
    }
}
