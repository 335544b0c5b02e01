//! Who held an id at a moment, as far as the history tells.

use serde::{Deserialize, Serialize};

use crate::clock::Millis;
use crate::lease::Tenure;

/// Why the history is no full answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Doubt {
    /// The moment has not come yet.
    InTheFuture,
    /// The history begins after the moment, or is empty.
    BeforeHistory,
    /// The moment is in no holder's time. CosId clients and release 0.1.0 leave no history.
    Gap,
    /// The moment is outside the holder's time, but by no more than clocks may differ.
    NearTheEdge,
    /// The holder's start is not on record.
    StartUnknown,
    /// More than one holder fits.
    SeveralHolders,
}

/// Those of an id's `tenures`, oldest first, that may include `at`. Clocks differ by up to `skew`.
pub fn holders_at(tenures: &[Tenure], at: Millis, skew: Millis, now: Millis) -> (Vec<Tenure>, Option<Doubt>) {
    if at > now.saturating_add(skew) {
        return (Vec::new(), Some(Doubt::InTheFuture));
    }
    let fits = |index: usize, margin: Millis| {
        let previous_end = || tenures[..index].last().and_then(|previous| previous.until);
        let from = tenures[index].from.or_else(previous_end);
        from.is_none_or(|from| from.saturating_sub(margin) <= at)
            && tenures[index].until.is_none_or(|until| at <= until.saturating_add(margin))
    };
    let found: Vec<usize> = (0..tenures.len()).filter(|index| fits(*index, skew)).collect();
    let doubt = match found[..] {
        [] if tenures.iter().all(|tenure| tenure.from.or(tenure.until) > Some(at)) => {
            Some(Doubt::BeforeHistory)
        }
        [] => Some(Doubt::Gap),
        [only] if tenures[only].from.is_none() => Some(Doubt::StartUnknown),
        [only] => (!fits(only, 0)).then_some(Doubt::NearTheEdge),
        _ => Some(Doubt::SeveralHolders),
    };
    (found.into_iter().map(|index| tenures[index].clone()).collect(), doubt)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_holder_is_named_without_doubt_only_inside_its_own_time() {
        let spans = [(Some(100), Some(200)), (Some(205), Some(300)), (None, Some(400)), (Some(500), None)];
        let tenures: Vec<Tenure> = (0..)
            .zip(spans)
            .map(|(id, (from, until))| Tenure { id, from, until, ..Tenure::default() })
            .collect();
        for (at, holders, doubt) in [
            (50, &[][..], Some(Doubt::BeforeHistory)),
            (95, &[0], Some(Doubt::NearTheEdge)),
            (150, &[0], None),
            (199, &[0, 1], Some(Doubt::SeveralHolders)),
            (350, &[2], Some(Doubt::StartUnknown)),
            (450, &[], Some(Doubt::Gap)),
            (1000, &[3], None),
            (1011, &[], Some(Doubt::InTheFuture)),
        ] {
            let (found, found_doubt) = holders_at(&tenures, at, 10, 1000);
            let found: Vec<u32> = found.iter().map(|tenure| tenure.id).collect();
            assert_eq!((found.as_slice(), found_doubt), (holders, doubt), "at {at}");
        }
        assert_eq!(holders_at(&[], 5, 10, 1000).1, Some(Doubt::BeforeHistory));
    }
}
