//! How many ids a pod asks for.

use super::names::{COUNT, MAX_COUNT};

/// A count annotation that is no number from 1 to [`MAX_COUNT`]. It holds the start of the value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the annotation {COUNT} is {0:?}; set it to a whole number from 1 to {MAX_COUNT}")]
pub struct InvalidCount(String);

/// Reads the value of the count annotation. A pod without one asks for one id.
pub fn count(annotation: Option<&str>) -> Result<u32, InvalidCount> {
    let Some(text) = annotation else { return Ok(1) };
    match text.trim().parse() {
        Ok(count @ 1..=MAX_COUNT) => Ok(count),
        _ => Err(InvalidCount(text.chars().take(32).collect())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_counts_as_people_type_them() {
        assert_eq!(count(None), Ok(1));
        for text in ["4", " 4", "4\r\n", "04", "+4"] {
            assert_eq!(count(Some(text)), Ok(4), "{text:?}");
        }
        assert_eq!(count(Some("256")), Ok(MAX_COUNT));
    }

    #[test]
    fn refuses_the_rest_in_a_short_message() {
        for text in ["", "0", "-1", "257", "1.5", "four", "4 4", &"9".repeat(100_000)] {
            let message = count(Some(text)).unwrap_err().to_string();
            assert!(message.contains(COUNT) && message.len() < 200, "{message}");
        }
    }
}
