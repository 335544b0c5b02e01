//! Which ids are free, which are lost, and which are in two places.

use std::ops::Range;

use super::{Dir, Ledger, Millis, Name, Sources};

/// A stamp further ahead than this is no matter of skew or rest, but of a broken clock.
pub const FAR_AHEAD: Millis = 2 * 60 * 60 * 1000;

/// An id that a claim can take.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// A released id.
    Released(u32),
    /// An id never handed out.
    New(u32),
    /// The lapsed lease of an instance.
    Expired(Name),
}

impl Ledger {
    /// The ids up to `max` that `sources` allow, in the order in which claims take them.
    pub fn supply(&self, sources: Sources, max: u32) -> impl Iterator<Item = Source> {
        let released = sources.released_before.into_iter().flat_map(move |before| {
            self.free_released(max).filter(move |id| self.has_rested(*id, before)).map(Source::Released)
        });
        let next = self.issued().filter(|_| sources.new);
        let new = next.into_iter().flat_map(move |next| next..=max).filter(|id| self.is_unused(*id));
        // An id that only has to rest is better than one whose holder might wake up.
        let lapsed = sources.expired.into_iter().filter(move |_| {
            let resting = |before: Millis| {
                let soon = before.saturating_add(FAR_AHEAD);
                self.free_released(max).any(|id| !self.has_rested(id, before) && self.has_rested(id, soon))
            };
            self.distrusted_until().is_none() && !sources.released_before.is_some_and(resting)
        });
        let expired = lapsed.flat_map(move |cutoff| {
            self.by_id.iter().take_while(move |(id, _)| *id <= max).filter_map(move |(id, name)| {
                let lapsed = self.holding(name)?.has_lapsed(cutoff);
                (lapsed && !self.is_contested(*id) && !self.is_withheld(*id))
                    .then(|| Source::Expired(name.clone()))
            })
        });
        released.chain(new.map(Source::New)).chain(expired)
    }

    /// How many ids up to `max` are released or were never handed out, and may be claimed.
    pub fn available(&self, max: u32) -> u64 {
        let new = self.issued().filter(|next| *next <= max).map_or(0, |next| {
            let suspects = self.malformed.values().flat_map(|node| node.ids.iter().copied());
            let used = self.used_ids().into_iter().chain(suspects);
            let mut taken: Vec<u32> = used.filter(|id| (next..=max).contains(id)).collect();
            taken.sort_unstable();
            taken.dedup();
            u64::from(max - next) + 1 - taken.len() as u64
        });
        new + self.free_released(max).count() as u64
    }

    /// The ids up to `max` that were handed out and are in no node.
    pub fn missing(&self, max: u32) -> Vec<Range<u32>> {
        let end = self.issued().unwrap_or(0).min(max.saturating_add(1));
        let mut gaps = Vec::new();
        let mut next = 0;
        for id in self.used_ids().into_iter().take_while(|id| *id < end).chain([end]) {
            if next < id {
                gaps.push(next..id);
            }
            next = id + 1;
        }
        gaps
    }

    /// The ids that are in more than one node.
    pub fn duplicates(&self) -> Vec<u32> {
        let mut ids: Vec<u32> = self.by_id.iter().map(|(id, _)| *id).collect();
        ids.extend(self.released.keys());
        ids.sort_unstable();
        ids.chunk_by(|a, b| a == b).filter(|run| run.len() > 1).map(|run| run[0]).collect()
    }

    /// Whether `id` is in more than one node.
    pub fn is_contested(&self, id: u32) -> bool {
        self.holders(id).count() + usize::from(self.released.contains_key(&id)) > 1
    }

    /// Whether any cluster reserves `id`.
    pub fn is_reserved(&self, id: u32) -> bool {
        self.reserved().any(|(from, to)| (from..=to).contains(&id))
    }

    /// The first and last id of every range that a cluster reserves.
    pub fn reserved(&self) -> impl Iterator<Item = (u32, u32)> {
        self.members.values().flat_map(|member| member.value.reserved.iter().copied())
    }

    /// How many ids up to `max` no cluster reserves.
    pub fn unreserved(&self, max: u32) -> u64 {
        let mut ranges: Vec<_> =
            self.reserved().map(|(from, to)| (u64::from(from), u64::from(to.min(max)) + 1)).collect();
        ranges.sort_unstable();
        let (mut free, mut counted) = (u64::from(max) + 1, 0);
        for (from, end) in ranges {
            free -= end.saturating_sub(from.max(counted));
            counted = counted.max(end);
        }
        free
    }

    /// While a cluster recovers from lost history, the moment up to which no release is believed.
    /// A cluster whose node is malformed may be doing so.
    pub fn distrusted_until(&self) -> Option<Millis> {
        let unreadable = self.malformed.keys().any(|key| key.dir == Dir::Members).then_some(Millis::MAX);
        let recoveries = self.members.values().filter_map(|member| member.value.recovery);
        recoveries.map(|recovery| recovery.distrusts_until).chain(unreadable).max()
    }

    /// Whether an id in no node can have no holder on record. A malformed lease could be any id's.
    pub fn can_recover(&self) -> bool {
        let hides_an_id = self.malformed.keys().any(|key| key.dir == Dir::Held);
        self.complete && !hides_an_id && self.distrusted_until().is_none()
    }

    /// Whether `id` is in no node, and nothing else keeps it out of use.
    pub fn is_unused(&self, id: u32) -> bool {
        self.holders(id).next().is_none() && !self.released.contains_key(&id) && !self.is_withheld(id)
    }

    pub(super) fn is_withheld(&self, id: u32) -> bool {
        self.is_reserved(id) || self.malformed.values().any(|node| node.ids.contains(&id))
    }

    fn free_released(&self, max: u32) -> impl Iterator<Item = u32> {
        let trusted_from = self.distrusted_until().map_or(Millis::MIN, |until| until.saturating_add(1));
        let ids = self.by_release.range((trusted_from, 0)..).map(|(_, id)| *id);
        ids.filter(move |id| *id <= max && self.holders(*id).next().is_none() && !self.is_withheld(*id))
    }

    fn has_rested(&self, id: u32, before: Millis) -> bool {
        self.released.get(&id).is_some_and(|node| {
            self.rested.get(&id) == Some(&node.value.stamp) || node.value.stamp.max(node.mtime) <= before
        })
    }

    fn used_ids(&self) -> Vec<u32> {
        let mut ids: Vec<u32> =
            self.by_id.iter().map(|(id, _)| *id).chain(self.released.keys().copied()).collect();
        ids.sort();
        ids.dedup();
        ids
    }
}
