//! The bytes of CosId's nodes. CosId parses them strictly, so nothing may be added.

use crate::clock::Millis;

/// CosId's ids are Java `int`s.
const MAX_ID: u32 = i32::MAX as u32;

/// The content of a held or a released id's node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StampedId {
    /// The machine id.
    pub id: u32,
    /// The time of the last write. It also serves as the lease's version.
    pub stamp: Millis,
}

impl StampedId {
    /// Reads `id|stamp`.
    pub fn parse(data: &[u8]) -> Option<Self> {
        let (id, stamp) = str::from_utf8(data).ok()?.split_once('|')?;
        Some(Self { id: id.parse().ok().filter(|id| *id <= MAX_ID)?, stamp: stamp.parse().ok()? })
    }

    /// Writes `id|stamp`.
    pub fn encode(self) -> Vec<u8> {
        format!("{}|{}", self.id, self.stamp).into_bytes()
    }

    /// The record after a write at `target`. The stamp rises even when the clock does not.
    pub fn raised(self, target: Millis) -> Self {
        Self { stamp: self.stamp.saturating_add(1).max(target), ..self }
    }
}

/// The id that a damaged record or a node's name appears to start with.
pub(super) fn leading_id(data: &[u8]) -> Option<u32> {
    let text = String::from_utf8_lossy(data);
    text.split(|c: char| !c.is_ascii_digit()).find(|digits| !digits.is_empty())?.parse().ok()
}

pub(super) fn parse_counter(data: &[u8]) -> Option<u32> {
    // Curator creates the node before it has a value for it.
    if data.is_empty() {
        return Some(0);
    }
    Some(u32::from_be_bytes(data.try_into().ok()?)).filter(|issued| *issued <= MAX_ID + 1)
}

/// The counter's bytes.
pub fn encode_counter(issued: u32) -> Vec<u8> {
    issued.to_be_bytes().to_vec()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_and_counters_have_cosids_bytes() {
        assert_eq!(StampedId { id: 17, stamp: 1_700_000_000_123 }.encode(), b"17|1700000000123");
        assert_eq!(encode_counter(258), [0, 0, 1, 2]);
        assert_eq!(parse_counter(&[0, 0, 1, 2]), Some(258));
    }

    #[test]
    fn anything_else_is_refused() {
        for data in ["", "7", "7|", "|5", "7|5|1", "7|5\n", " 7|5", "-1|5", "2147483648|5", "7|x"] {
            assert_eq!(StampedId::parse(data.as_bytes()), None, "{data:?}");
        }
        for data in [&b"12"[..], b"12345", &[0xff; 4]] {
            assert_eq!(parse_counter(data), None, "{data:?}");
        }
    }

    #[test]
    fn every_record_reads_back_and_every_write_raises_it() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..10_000 {
            let record = StampedId { id: random.u32(..=MAX_ID), stamp: random.i64(..i64::MAX) };
            assert_eq!(StampedId::parse(&record.encode()), Some(record));
            let target = random.i64(..);
            let raised = record.raised(target).stamp;
            assert!(raised > record.stamp && raised >= target);
        }
    }
}
