//! The annotations through which containers read their ids.
//!
//! A variable's reference spells out all that it stands for. So a pod's own spec says what the pod
//! must be given, whatever has happened to the pool since its admission.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::names::{self, MAX_COUNT};

/// An annotation such as `machineid.dev/id` or `machineid.dev/bits-0-5.1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct IdAnnotation {
    /// What it holds.
    pub content: IdContent,
    /// Where several containers have ids, the number of the one that it is for. Otherwise it is
    /// about all the ids of the pod.
    pub container: Option<u32>,
}

/// What an annotation shows of some ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum IdContent {
    /// The first.
    First,
    /// All, separated by commas.
    All,
    /// A slice of the first.
    Slice(Bits),
}

/// A run of an id's bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Bits {
    /// The position of the lowest bit, from 0.
    pub offset: u8,
    /// How many bits.
    pub width: u8,
}

impl Bits {
    /// The bits of an id that the slice shows.
    pub fn mask(self) -> u32 {
        (((1_u64 << self.width.min(32)) - 1) << self.offset.min(32)) as u32
    }

    /// The slice's value in `id`.
    pub fn of(self, id: u32) -> u32 {
        (id & self.mask()).checked_shr(self.offset.into()).unwrap_or(0)
    }
}

impl IdAnnotation {
    /// Reads an annotation's name. Only the operator's own spelling counts.
    pub fn parse(name: &str) -> Option<Self> {
        let (stem, container) = match name.strip_prefix(names::PREFIX)?.split_once('.') {
            Some((stem, number)) => (stem, Some(number.parse().ok().filter(|number| *number < MAX_COUNT)?)),
            None => (name.strip_prefix(names::PREFIX)?, None),
        };
        let content = match stem {
            "id" => IdContent::First,
            "ids" => IdContent::All,
            _ => {
                let (offset, width) = stem.strip_prefix("bits-")?.split_once('-')?;
                IdContent::Slice(Bits { offset: offset.parse().ok()?, width: width.parse().ok()? })
            }
        };
        Some(Self { content, container }).filter(|parsed| parsed.to_string() == name)
    }

    /// The annotation that a downward-API path refers to, if it is one of these.
    pub fn of_field_path(path: &str) -> Option<Self> {
        Self::parse(path.strip_prefix("metadata.annotations['")?.strip_suffix("']")?)
    }

    /// Its value on a pod with `ids`, of which each container has `per_container`.
    pub fn value(self, ids: &[u32], per_container: u32) -> Option<String> {
        let ids = match self.container {
            Some(number) => ids.chunks(per_container.max(1) as usize).nth(number as usize)?,
            None => ids,
        };
        self.content.of(ids)
    }
}

impl IdContent {
    /// What it shows of `ids`, if there are any.
    pub fn of(self, ids: &[u32]) -> Option<String> {
        let first = *ids.first()?;
        Some(match self {
            Self::First => first.to_string(),
            Self::All => crate::text::joined(ids, ","),
            Self::Slice(bits) => bits.of(first).to_string(),
        })
    }
}

impl fmt::Display for IdAnnotation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.content {
            IdContent::First => formatter.write_str(names::ID)?,
            IdContent::All => formatter.write_str(names::IDS)?,
            IdContent::Slice(bits) => {
                write!(formatter, "{}{}-{}", names::SLICE_PREFIX, bits.offset, bits.width)?
            }
        }
        self.container.map_or(Ok(()), |number| write!(formatter, ".{number}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_container_sees_its_own_share_of_the_ids() {
        let value =
            |name: &str| IdAnnotation::parse(&format!("machineid.dev/{name}"))?.value(&[3, 4, 37, 38], 2);
        for (name, expected) in
            [("id", "3"), ("ids", "3,4,37,38"), ("ids.0", "3,4"), ("id.1", "37"), ("bits-0-5.1", "5")]
        {
            assert_eq!(value(name).as_deref(), Some(expected), "{name}");
        }
        for name in ["id.2", "id.01", "id.", "id.256", "bits-05-5", "bits-5", "count"] {
            assert_eq!(value(name), None, "{name}");
        }
    }
}
