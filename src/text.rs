//! Times and lists as messages show them.

use std::fmt::Display;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use crate::clock::Millis;

/// A span such as `5m 30s`.
pub fn duration(millis: Millis) -> impl Display {
    humantime::format_duration(Duration::from_millis(millis.unsigned_abs()))
}

/// A moment in whole seconds, as Kubernetes stores it.
pub fn timestamp(millis: Millis) -> Timestamp {
    Timestamp::from_second(millis.div_euclid(1000)).unwrap_or_default()
}

pub fn joined(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// The first few items, so that a message stays short however much is wrong.
pub fn some_of(items: &[impl Display]) -> String {
    const SHOWN: usize = 5;
    let shown = joined(items.iter().take(SHOWN), ", ");
    match items.len().saturating_sub(SHOWN) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
