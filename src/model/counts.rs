//! What a pool's ids are doing. Each id is counted once, so the counts add up to the capacity.

use std::collections::BTreeSet;
use std::fmt;

use super::allocation;
use super::observations::Observations;
use super::release::GonePod;
use super::spares::{self, SpareState};
use crate::clock::Millis;
use crate::lease::{HolderKind, PodEnd};
use crate::text::{joined, timestamp};

/// The fields of a pool's status with these names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Counts {
    pub capacity: i64,
    pub leased: i64,
    pub quarantined: i64,
    pub external: i64,
    pub available: i64,
    pub spare: i64,
    /// When the first quarantined id comes back, if its node says.
    pub first_return: Option<Millis>,
}

impl Counts {
    /// Counts the ids. What is neither held nor free is held back, and so counts as quarantined.
    pub fn of(seen: &Observations) -> Self {
        let max = seen.config.max_id();
        let list = seen.reads.spares.list();
        let mut leased: BTreeSet<u32> =
            spares::ids(list.iter().flat_map(|list| &list.taken).map(|it| it.id)).collect();
        let mut external = BTreeSet::new();
        let mut at_hand = BTreeSet::new();
        let mut first_return = None;
        for holder in seen.ledger.holders().filter(|holder| holder.id <= max) {
            match holder.kind {
                HolderKind::Pod(record) if *record.cluster == **seen.cluster => match record.end {
                    Some(PodEnd::Unproven { since, progress, .. }) => {
                        leased.remove(&holder.id);
                        let returns_at = progress.map(|_| GonePod::of(record, since).returns_at(seen.config));
                        first_return = returns_at.into_iter().chain(first_return).min();
                    }
                    _ => _ = leased.insert(holder.id),
                },
                HolderKind::Spare { .. } => {
                    let is_in_doubt =
                        matches!(seen.reads.spares.state(&holder), Some(SpareState::Unaccounted { .. }));
                    at_hand.extend((!is_in_doubt).then_some(holder.id));
                }
                _ => _ = external.insert(holder.id),
            }
        }
        let external = external.difference(&leased).count() as i64;
        let at_hand =
            at_hand.iter().filter(|id| !leased.contains(id) && !seen.ledger.is_contested(**id)).count()
                as i64;
        let free =
            allocation::available(seen.ledger, max).saturating_sub(released_ahead(seen).count() as u64);
        let (capacity, leased) = (i64::from(max) + 1, leased.len() as i64);
        let available = (free as i64 + at_hand).min(capacity - leased - external);
        Self {
            capacity,
            leased,
            quarantined: capacity - leased - external - available,
            external,
            available,
            spare: list.map_or(0, |list| list.free.len() as i64).min(available),
            first_return,
        }
    }
}

/// The released ids whose stamps only a broken clock can have written.
pub fn released_ahead(seen: &Observations) -> impl Iterator<Item = u32> {
    let released = seen.ledger.released().range(..=seen.config.max_id());
    released.filter(|(_, node)| seen.is_far_ahead(node.value.stamp)).map(|(id, _)| *id)
}

/// For example, "3 leased, 5 quarantined until 2026-01-01T16:04:00Z".
impl fmt::Display for Counts {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let until = self.first_return.map(|at| format!(" until {}", timestamp(at))).unwrap_or_default();
        let parts = [
            (self.leased, "leased".to_owned()),
            (self.quarantined, format!("quarantined{until}")),
            (self.external, "reserved or held outside this cluster".into()),
            (self.available, "free or about to be".into()),
        ];
        let parts =
            parts.iter().filter(|(count, _)| *count > 0).map(|(count, state)| format!("{count} {state}"));
        formatter.write_str(&joined(parts, ", "))
    }
}
