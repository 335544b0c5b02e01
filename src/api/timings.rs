//! A pool's durations. The API server's rules are built from the same grammar and limits.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;

use super::MachineIdNamespaceSpec;

/// What both CEL's `duration()` and `humantime` read, with equal results, once spaces are dropped.
pub(super) const GRAMMAR: &str = "^ *([0-9]{1,8}([.][0-9]{1,2})? *(ms|s|m|h) *)+$";

/// A duration field and the values that it may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Field {
    pub name: &'static str,
    pub min_seconds: u64,
    pub max_hours: u64,
}

pub(super) const EXPIRE_AFTER: Field = Field { name: "expireAfter", min_seconds: 5, max_hours: 168 };
pub(super) const QUARANTINE: Field = Field { name: "quarantine", min_seconds: 5, max_hours: 168 };
pub(super) const REUSE_DELAY: Field = Field { name: "reuseDelay", min_seconds: 0, max_hours: 1 };

impl Field {
    pub fn requirement(self) -> String {
        format!(
            "must be a duration from {}s to {}h, in the units ms, s, m and h, such as 90s or 2m30s",
            self.min_seconds, self.max_hours
        )
    }

    fn parse(self, text: &str) -> Result<Duration, InvalidDuration> {
        static PATTERN: LazyLock<Regex> = LazyLock::new(|| Regex::new(GRAMMAR).expect("a valid pattern"));
        let allowed = Duration::from_secs(self.min_seconds)..=Duration::from_hours(self.max_hours);
        humantime::parse_duration(&text.replace(' ', ""))
            .ok()
            .filter(|duration| PATTERN.is_match(text) && allowed.contains(duration))
            .ok_or_else(|| InvalidDuration { field: self, text: text.into() })
    }
}

/// A duration field that is malformed or out of range.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("spec.{} is {text:?}; it {}", field.name, field.requirement())]
pub struct InvalidDuration {
    field: Field,
    text: String,
}

/// The durations of a pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timings {
    /// How long an unrenewed CosId lease is left alone.
    pub expire_after: Duration,
    /// How long an id rests when its holder's end is unproven.
    pub quarantine: Duration,
    /// The pause between one holder's end and the next one's start.
    pub reuse_delay: Duration,
}

impl MachineIdNamespaceSpec {
    /// Parses the durations.
    pub fn timings(&self) -> Result<Timings, InvalidDuration> {
        Ok(Timings {
            expire_after: EXPIRE_AFTER.parse(&self.expire_after)?,
            quarantine: QUARANTINE.parse(&self.quarantine)?,
            reuse_delay: REUSE_DELAY.parse(&self.reuse_delay)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_durations_as_people_type_them() {
        for text in ["90m", "1h30m", "1h 30m", " 1.5 h ", "5400s", "30m1h", "5400000ms"] {
            assert_eq!(QUARANTINE.parse(text), Ok(Duration::from_mins(90)), "{text:?}");
        }
        assert_eq!(REUSE_DELAY.parse("0s"), Ok(Duration::ZERO));
    }

    #[test]
    fn names_the_field_that_it_refuses() {
        for text in ["", "5", "5M", "1d", "-5s", "1 5s", "4999ms", "168h1s", "99999999h"] {
            let spec = MachineIdNamespaceSpec { quarantine: text.into(), ..Default::default() };
            let message = spec.timings().unwrap_err().to_string();
            assert!(message.starts_with("spec.quarantine is"), "{message}");
        }
    }
}
