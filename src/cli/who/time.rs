//! Moments as people type and read them.

use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

use crate::clock::Millis;

/// Smaller numbers are seconds. In milliseconds they would be before March 1973.
const LEAST_MILLIS: i64 = 100_000_000_000;
const FORMS: &str =
    "write it like 2026-03-01T14:30:00Z, \"2026-03-01 14:30\", 14:30, 1772375400000 or \"2h ago\"";

/// Reads a moment. One without an offset is in the zone of `now`.
pub fn parse(text: &str, now: &ZonedDateTime) -> Result<Millis, String> {
    let text = text.trim().to_lowercase();
    if text == "now" {
        return Ok(now.timestamp().as_millisecond());
    }
    if let Some(span) = text.strip_suffix("ago") {
        let span = humantime::parse_duration(&span.replace(' ', "")).map_err(|error| error.to_string())?;
        let moment = now.timestamp().checked_sub(span).map_err(|_| "that is too long ago")?;
        return Ok(moment.as_millisecond());
    }
    if let Ok(number) = text.parse::<u64>() {
        return match i64::try_from(number) {
            Ok(0) => Ok(0),
            Ok(millis @ LEAST_MILLIS..) if Timestamp::from_millisecond(millis).is_ok() => Ok(millis),
            Ok(seconds @ 100_000_000..LEAST_MILLIS) => Ok(seconds * 1000),
            _ => Err(format!("that is no time in epoch seconds or milliseconds; {FORMS}")),
        };
    }
    let text =
        text.replace('/', "-").replace("utc", "z").replace(" z", "z").replace(" +", "+").replace(" -", "-");
    if let Ok(moment) = text.parse::<Timestamp>() {
        return Ok(moment.as_millisecond());
    }
    // A time of day would be read with any offset dropped.
    let today = || {
        text.parse::<Time>().ok().filter(|_| !text.contains(['+', '-'])).map(|it| now.date().to_datetime(it))
    };
    let local = text.parse::<DateTime>().ok().or_else(today).ok_or(FORMS)?;
    let moment = now.time_zone().to_ambiguous_timestamp(local).unambiguous();
    Ok(moment
        .map_err(|_| "the clocks were changed at that time; add an offset, such as +01:00")?
        .as_millisecond())
}

/// A moment in RFC 3339, in this machine's zone.
pub fn show(moment: Millis) -> String {
    let local = |it: Timestamp| {
        it.to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%dT%H:%M:%S%.3f%:z").to_string()
    };
    Timestamp::from_millisecond(moment).map_or_else(|_| moment.to_string(), local)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_as_people_type_them() {
        const MOMENT: Millis = 1_772_375_400_000;
        let berlin = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let now = Timestamp::from_millisecond(MOMENT + 7_200_000).unwrap().to_zoned_datetime(berlin);
        for text in [
            "2026-03-01T14:30:00Z",
            "2026-03-01T22:30:00.000+08:00",
            "2026-03-01 09:30:00 -0500",
            "2026-03-01 14:30:00 UTC",
            " 2026-03-01 15:30\n",
            "2026/03/01 15:30:00",
            "15:30",
            "1772375400000",
            "1772375400",
            "2h ago",
            "1 Hour 60 minutes ago",
            &show(MOMENT),
        ] {
            assert_eq!(parse(text, &now), Ok(MOMENT), "{text}");
        }
        for text in
            ["", "soon", "2026", "2h", "ago", "15:30+08:00", "2026-10-25 02:30", "7544429424649719812"]
        {
            assert!(parse(text, &now).is_err(), "{text}");
        }
    }
}
